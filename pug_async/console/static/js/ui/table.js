// A list in columns, and the links between its pages.

import { h } from "../core/dom.js";
import { linkHere, route } from "../core/route.js";

/** Each column is { title, cell(item), width, class }. `key(item)` tells the rows apart. */
export function table(columns, items, key) {
  const heading = ({ title, width = "", class: kind }) =>
    h("th", { scope: "col", class: kind, style: { width } }, title);
  const row = (item) =>
    h(
      "tr",
      { "data-key": key(item) },
      columns.map((column) => h("td", { class: column.class }, column.cell(item))),
    );
  return h("table", h("thead", h("tr", columns.map(heading))), h("tbody", items.map(row)));
}

/** The link that a click anywhere on its row follows. */
export const rowLink = (href, ...children) => h("a.cover.strong", { href }, children);

/** A row's link to the drawer with its details. */
export const openLink = (id, ...children) => rowLink(linkHere({ open: id }), children);

export function pager(next) {
  const { cursor } = route().params;
  if (!next && !cursor) return null;
  const link = (label, to) => h("a.button", { href: linkHere({ cursor: to, open: null }) }, label);
  return h(
    "div.pager",
    h("span.push"),
    cursor ? link("First page", null) : null,
    next ? link("Next page", next) : h("span.muted", "End of the list"),
  );
}
