// Events over time by kind, above the funnel.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { compact, count, dayAndMinute, minute, utcDay } from "../core/format.js";
import { card, toolbar } from "../ui/cards.js";
import { barChart, sum } from "../ui/chart.js";
import { HUES, hue } from "../ui/colours.js";
import { tabs } from "../ui/controls.js";
import { empty, loading } from "../ui/states.js";
import { chosenSteps, funnelCard } from "./funnel.js";
import { loadKinds } from "./kinds.js";
import { welcome } from "./welcome.js";

const RANGES = { "1h": minute, "24h": minute, "7d": dayAndMinute, "30d": utcDay, "365d": utcDay };

/** Each kind keeps its usual colour, unless a larger series has taken it. */
function coloured(series) {
  const free = new Set(HUES);
  return series.map(({ kind, values }) => {
    const tone = kind === null ? "neutral" : [hue(kind), ...free].find((each) => free.delete(each));
    return { name: kind ?? "Other kinds", tone, values, note: compact(sum(values)) };
  });
}

function trendsCard({ range, times, series }) {
  const ranges = Object.keys(RANGES).map((name) => [name, name]);
  const total = sum(series.flatMap(({ values }) => values));
  const chart = { label: "Events over time", times, formatTime: RANGES[range], formatValue: count };
  return card(
    toolbar(
      h("h2", "Events over time"),
      h("span.muted", `${count(total)} in all`),
      h("span.push", tabs("range", "Time range", ranges, range)),
    ),
    total
      ? barChart({ ...chart, series: coloured(series) })
      : empty("bars", "No events in this range", "Try a longer one."),
  );
}

const FUNNEL_REST = 20;
let shownFunnel = null;

/** A funnel reads every event in range, so the longer it takes, the less often it is redone. */
async function loadFunnel(query, previous) {
  const started = performance.now();
  if (started < previous?.due) return previous;
  const { steps } = await get("funnel", query);
  return { steps, due: started + FUNNEL_REST * (performance.now() - started) };
}

export const insights = {
  name: "insights",
  title: "Insights",
  icon: "bars",
  summary: "What happened over time, and where people drop off.",

  // The chart does not wait for the funnel, which comes with the second load.
  async load(params, previous) {
    const [trends, kinds] = await Promise.all([
      get("trends", { range: params.range }),
      loadKinds(),
    ]);
    if (!kinds.length) return { kinds };
    if (!previous) return { kinds, trends, unfinished: true };
    const query = { range: trends.range, step: chosenSteps(params, kinds) };
    return { kinds, trends, funnel: await loadFunnel(query, previous.funnel) };
  },

  view({ kinds, trends, funnel }) {
    if (!kinds.length) return welcome();
    shownFunnel = funnel ?? shownFunnel; // Dimmed until its successor comes, so nothing jumps.
    const below = shownFunnel ? funnelCard(shownFunnel.steps, kinds) : loading();
    return [trendsCard(trends), h("div", { "aria-busy": !funnel && "true" }, below)];
  },
};
