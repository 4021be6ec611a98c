// The panel that shows one item beside its list. It is open while the address has ?open=ID.

import { h, render } from "../core/dom.js";
import { change } from "../core/route.js";
import { iconButton } from "./controls.js";

const drawer = document.getElementById("drawer");
const panel = drawer.appendChild(h("div"));
const dismiss = () => change({ open: null });

drawer.addEventListener("cancel", (event) => {
  event.preventDefault();
  dismiss();
});
drawer.addEventListener("mousedown", (event) => {
  if (event.target === drawer && event.offsetX < 0) dismiss();
});

export function showDrawer(title, content) {
  const close = h("span.push", iconButton("close", "Close", dismiss));
  render(panel, h("header.row", h("h2.clip", { id: "drawer-title" }, title), close), content);
  if (!drawer.open) drawer.showModal();
}

export const closeDrawer = () => drawer.close();

export const section = (title, ...children) =>
  h("section.stack", title && h("h3", title), children);
