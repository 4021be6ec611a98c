// One person: traits and timeline.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, shortTime } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { card, figures, toolbar } from "../ui/cards.js";
import { hue } from "../ui/colours.js";
import { badge, time } from "../ui/labels.js";
import { empty } from "../ui/states.js";
import { openLink, pager } from "../ui/table.js";
import { MOST_PAIRS, preview, properties } from "../ui/values.js";
import { eventDetail } from "./event.js";
import { loadKinds } from "./kinds.js";
import { nameTag } from "./profiles.js";

function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "list";
  if (JSON.isRawJSON?.(value)) return "number";
  return typeof value === "boolean" ? "bool" : typeof value;
}

function traitsCard(person) {
  const traits = Object.entries(person.traits).map(([name, value]) => ({
    name,
    value,
    type: typeOf(value),
  }));
  const status = person.external_id ? badge("good", "identified") : badge("neutral", "anonymous");
  return card(
    h("div.card-body.row", h("h2.clip", nameTag(person)), h("span.push", status)),
    traits.length ? properties(traits) : empty("tag", "No traits", "Set some with pug.identify()."),
  );
}

function moment(event) {
  const pairs = Object.entries(event.properties);
  return h(
    "li",
    { "data-key": event.id },
    h(`span.dot.${hue(event.kind)}`),
    h(
      "div.stack",
      h("div.clip", openLink(event.id, event.kind)),
      pairs.length > 0 && h("div.clip", preview(pairs)),
    ),
    time(event.time),
  );
}

export const profile = {
  name: "profile",
  parent: "profiles",
  title: "Profile",
  summary: "One person's traits, and their events under every id they have had.",
  detail: eventDetail,

  async load({ id, cursor }) {
    const [person, timeline] = await Promise.all([
      get("profile", { id }),
      get("timeline", { id, cursor, properties: MOST_PAIRS }),
      loadKinds(),
    ]);
    return { person, timeline };
  },

  actions: () => h("a.button", { href: linkTo("profiles") }, "All profiles"),

  view: ({ person, timeline: { items, next } }) => [
    figures(
      { label: "Events", value: count(person.events) },
      { label: "Sessions", value: count(person.sessions) },
      { label: "First seen", value: person.first_seen ? shortTime(person.first_seen) : "–" },
      { label: "Last seen", value: person.last_seen ? shortTime(person.last_seen) : "–" },
    ),
    h(
      "div.split",
      traitsCard(person),
      card(
        toolbar(h("h2", "Timeline")),
        items.length
          ? h("ol.timeline", items.map(moment))
          : empty("pulse", "No events", "They appear here as they arrive."),
        pager(next),
      ),
    ),
  ],
};
