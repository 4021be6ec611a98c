// The product's name, its pages, and whether updates are arriving.

import { h } from "../core/dom.js";
import { compact } from "../core/format.js";
import { live } from "../core/live.js";
import { linkTo } from "../core/route.js";
import { toggleTheme } from "../core/theme.js";
import { iconButton } from "./controls.js";
import { icon } from "./icons.js";
import { badge } from "./labels.js";

const STATUSES = {
  connecting: ["neutral", "Connecting"],
  live: ["good", "Connected"],
  failing: ["bad", "No data"],
  reconnecting: ["warn", "Reconnecting"],
};

function entry(page, current) {
  const faults = live.snapshot && page.badge?.(live.snapshot);
  const here = page.name === (current.parent ?? current.name);
  return h(
    "a",
    { href: linkTo(page.name), "aria-current": here && "page" },
    icon(page.icon),
    page.title,
    faults > 0 && badge("bad", compact(faults)),
  );
}

export function sidebar({ name, place, pages }, current) {
  const [tone, status] = STATUSES[live.status];
  const skip = () => document.getElementById("page").focus();
  return [
    h("button.button.skip", { onclick: skip }, "Skip to content"),
    h(
      "div.brand",
      h("img", { src: "static/logo.svg", alt: "", width: 34, height: 34 }),
      h("div", h("strong", name), h("span.muted.clip", { title: place }, place)),
    ),
    h(
      "nav",
      pages.filter((page) => !page.parent).map((page) => entry(page, current)),
    ),
    h(
      "div.row.sidebar-foot",
      h("span.row.muted", { role: "status" }, h(`span.dot.glow.${tone}`), status),
      iconButton("theme", "Switch between light and dark", toggleTheme),
    ),
  ];
}
