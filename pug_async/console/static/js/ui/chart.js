// Values over time: stacked bars, and a sparkline for a table's cell.

import { h } from "../core/dom.js";
import { compact } from "../core/format.js";
import { dotted } from "./labels.js";

const TIME_LABELS = 5;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The least round number that is not below `value`, and whose half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= Math.max(value, 2));
}

function onkeydown(event) {
  const side = { ArrowLeft: "previousSibling", ArrowRight: "nextSibling" }[event.key];
  if (side) event.target[side]?.focus();
}

/**
 * `times` are the buckets' starts; each of `series` is { name, tone, values, note }.
 * `formatTime` and `formatValue` write the labels. The arrow keys walk through the buckets.
 */
export function barChart({ label, times, series, formatTime, formatValue }) {
  const top = ceiling(
    Math.max(...times.map((_, at) => sum(series.map(({ values }) => values[at])))),
  );

  function column(time, at) {
    const parts = series.filter(({ values }) => values[at] > 0);
    const bar = ({ tone, values }) =>
      h(`div.bar.${tone}`, { style: { height: `${(100 * values[at]) / top}%` } });
    const line = ({ name, tone, values }) =>
      h("li.row", dotted(tone, name), h("span.push.strong", formatValue(values[at])));
    return h(
      "div.column",
      { class: at < times.length / 2 && "early", tabindex: at === times.length - 1 ? 0 : -1 },
      parts.map(bar),
      h(
        "ul.tip",
        h("li.muted", formatTime(time)),
        parts.length ? parts.map(line) : h("li", "None"),
      ),
    );
  }

  const key = ({ name, tone, note }) => h("li.row", dotted(tone, name), h("span.muted", note));
  const tick = (_, index) =>
    h("span", formatTime(times[Math.round((index * (times.length - 1)) / (TIME_LABELS - 1))]));
  return h(
    "div.card-body",
    h("ul.legend", series.map(key)),
    h(
      "div.chart",
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", compact(value))),
      ),
      h("div.plot", { role: "group", "aria-label": label, onkeydown }, times.map(column)),
      h("div.times", Array.from({ length: TIME_LABELS }, tick)),
    ),
  );
}

export function sparkline(values) {
  const [right, top] = [values.length - 1, Math.max(...values) || 1];
  const points = values.map((value, at) => `${at},${1 - value / top}`).join(" ");
  return h(
    "svg.sparkline",
    { viewBox: `0 0 ${right} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("polygon", { points: `0,1 ${points} ${right},1` }),
    h("polyline", { points }),
  );
}
