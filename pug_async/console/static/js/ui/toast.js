// A line that says how an action went, then goes away.

import { notice } from "./states.js";

const toasts = document.getElementById("toasts");

export function toast(tone, text) {
  const message = notice(tone, text);
  // An open dialog covers everything outside itself.
  (document.querySelector("dialog[open]") ?? document.body).append(toasts);
  toasts.append(message);
  setTimeout(() => message.remove(), tone === "bad" ? 10000 : 4000);
}
