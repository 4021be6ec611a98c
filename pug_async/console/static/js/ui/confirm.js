// Asking before something that cannot be undone.

import { h } from "../core/dom.js";

const dialog = document.getElementById("question");

/** Resolves to whether the user agreed. Enter and Escape both decline. */
export function confirmed({ title, text, verb, tone }) {
  const answers = h(
    "div.row",
    h("button.button", { autofocus: true }, "Cancel"),
    h(`button.button.primary.${tone}`, { value: "yes" }, verb),
  );
  const question = [h("h2.wrap", { id: "question-title" }, title), h("p.muted", text)];
  dialog.replaceChildren(h("form.stack", { method: "dialog" }, question, answers));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
