// Asking for the token. It is kept for this tab only, and never appears in an address.

import { signIn, token } from "../core/api.js";
import { h } from "../core/dom.js";
import { empty, notice } from "./states.js";

export function signInForm() {
  const input = h("input", {
    type: "password",
    placeholder: "Token",
    "aria-label": "Token",
    pattern: " *[!-~]+ *",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
  });
  function onsubmit(event) {
    event.preventDefault();
    signIn(input.value.trim());
  }
  return h(
    "form.card",
    { onsubmit },
    empty(
      "lock",
      "Sign in to the Pug console",
      "Enter the token that it was started with.",
      h("div.row", h("label.field", input), h("button.button.primary", "Sign in")),
      token() && notice("bad", "That is not the token. Check PUG_CONSOLE_TOKEN on the server."),
    ),
  );
}
