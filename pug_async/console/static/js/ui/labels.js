// Small marks: badges, coloured dots and times.

import { h } from "../core/dom.js";
import { fullTime, shortTime } from "../core/format.js";

export const badge = (tone, text) => h(`span.badge.clip.${tone}`, text);
export const dotted = (tone, text) => h("span.row", h(`span.dot.${tone}`), h("span.clip", text));
export const nothing = () => h("span.muted", "–");

export const time = (moment) =>
  moment ? h("time.muted", { title: fullTime(moment) }, shortTime(moment)) : nothing();
