// A line that says how an action went, then goes away.

import { notice } from "./states.js";

const toasts = document.getElementById("toasts");

export function toast(tone, text) {
  const message = notice(tone, text);
  // Shown anew, it lies above any dialog that has opened since.
  toasts.hidePopover();
  toasts.showPopover();
  toasts.append(message);
  setTimeout(() => message.remove(), tone === "bad" ? 10000 : 4000);
}
