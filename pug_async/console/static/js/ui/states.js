// What stands in for content that is loading, absent or broken.

import { h } from "../core/dom.js";
import { linkTo, route } from "../core/route.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

export const empty = (symbol, title, text, ...more) =>
  h("div.state.accent", icon(symbol), h("h2", title), h("p", text), more);

export function noMatches(things) {
  const clear = h("a.button", { href: linkTo(route().page) }, "Clear filters");
  return empty("search", `No ${things} match`, "New ones that match will appear here.", clear);
}

export function loading() {
  const lines = Array.from({ length: 7 }, () => h("div"));
  return h("div.card.skeleton", { role: "progressbar", "aria-label": "Loading" }, lines);
}

export function failure(error, retry) {
  return h(
    "div.card.state.bad",
    { role: "alert" },
    icon("alert"),
    h("h2", error.status === 404 ? "Not found" : "This could not be loaded"),
    h("p", error.message),
    button("replay", "Try again", retry),
  );
}

export function notice(tone, text) {
  const symbol = icon(tone === "good" ? "check" : "alert");
  return h(`div.notice.${tone}`, { "data-key": "notice" }, symbol, h("span.wrap", text));
}
