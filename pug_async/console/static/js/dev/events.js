// Events as they arrive.

import { get } from "../core/api.js";
import { compact, count, rate } from "../core/format.js";
import { change } from "../core/route.js";
import { card, figures, toolbar } from "../ui/cards.js";
import { button, selectFilter, textFilter } from "../ui/controls.js";
import { badge, time } from "../ui/labels.js";
import { empty, noMatches } from "../ui/states.js";
import { openLink, pager, table } from "../ui/table.js";
import { preview } from "../ui/values.js";
import { loadEvents } from "./event-feed.js";
import { eventDetail, kindLabel, personLink } from "./event.js";
import { loadKinds } from "./kinds.js";
import { welcome } from "./welcome.js";

const RATE_WINDOW_MS = 4000;

const COLUMNS = [
  { title: "Event", cell: (event) => openLink(event.id, kindLabel(event.kind)) },
  { title: "Person", width: "var(--person)", cell: (event) => personLink(event.distinct_id) },
  {
    title: "Properties",
    class: "wide",
    width: "50%",
    cell: (event) => preview(event.properties.map(({ name, value }) => [name, value])),
  },
  { title: "Time", class: "number", width: "var(--time)", cell: (event) => time(event.time) },
];

let readings = [];

/** Events a second, from how the number of the newest has grown lately. */
function arrivalRate(newest) {
  const now = performance.now();
  const recent = readings.filter((reading) => now - reading.at < RATE_WINDOW_MS);
  const since = recent[0] ?? readings.at(-1);
  readings = [...recent, { at: now, newest }];
  return since ? (1000 * Math.max(0, newest - since.newest)) / Math.max(now - since.at, 1000) : 0;
}

function list({ items, next, unfinished }) {
  if (items.length) return [table(COLUMNS, items, (event) => event.seq), pager(next)];
  if (!unfinished) return noMatches("events");
  return empty("search", "Searching", `${compact(next)} older events are still to be read.`);
}

export const events = {
  name: "events",
  title: "Events",
  icon: "pulse",
  summary: "Everything that reaches this server, as it arrives.",
  detail: eventDetail,

  async load(params, previous) {
    const [page, stats, kinds] = await Promise.all([
      loadEvents(params, previous),
      get("stats"),
      loadKinds(),
    ]);
    const perSecond = arrivalRate(stats.last_event);
    return { ...page, stats, perSecond, kinds };
  },

  // To pause is to fix where the list begins, so a paused list has a link like any other page.
  actions({ newest, stats }, { cursor }) {
    if (!stats.events) return null;
    if (!cursor) return button("pause", "Pause", () => change({ cursor: newest + 1 }));
    const newer = stats.last_event + 1 - cursor;
    return [
      badge("warn", newer > 0 ? `${compact(newer)} newer` : "Paused"),
      button("play", "Resume", () => change({ cursor: null }), { class: "primary" }),
    ];
  },

  view(data) {
    const { stats, kinds, perSecond } = data;
    if (!stats.events) return welcome();
    return [
      figures(
        { label: "Events", value: count(stats.events) },
        { label: "Arriving", value: rate(perSecond), unit: "/s" },
        { label: "People", value: count(stats.people) },
        {
          label: "Refused",
          value: count(stats.last_refusal),
          tone: stats.last_refusal > 0 && "bad",
        },
      ),
      card(
        toolbar(
          textFilter("text", "search", "Search events", { grow: true }),
          textFilter("person", "person", "Person's id"),
          selectFilter("kind", "Kind", "All kinds", kinds.toSorted()),
        ),
        list(data),
      ),
    ];
  },
};
