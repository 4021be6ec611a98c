// The boxes that a page is made of.

import { h } from "../core/dom.js";

export const card = (...children) => h("section.card", children);
export const toolbar = (...children) => h("div.toolbar", children);

/** Headline numbers, from { label, value, unit, tone }. */
export function figures(...items) {
  const figure = ({ label, value, unit, tone }) =>
    h(
      "div.card.figure",
      { class: tone },
      h("dt", label),
      h("dd.clip", value, unit && h("small", unit)),
    );
  return h("dl.figures", items.map(figure));
}
