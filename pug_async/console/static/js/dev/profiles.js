// Everyone the server knows.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { card, toolbar } from "../ui/cards.js";
import { hue } from "../ui/colours.js";
import { lookUp } from "../ui/controls.js";
import { badge, time } from "../ui/labels.js";
import { pager, rowLink, table } from "../ui/table.js";
import { preview } from "../ui/values.js";
import { welcome } from "./welcome.js";

export const idOf = (person) => person.external_id ?? person.id;

export function nameTag(person) {
  const name = typeof person.traits.name === "string" ? person.traits.name : idOf(person);
  const initials = name
    .split(/[\s_-]+/, 2)
    .map(([first]) => first)
    .join("")
    .toUpperCase();
  const tone = person.external_id ? hue(idOf(person)) : "neutral";
  return h(
    "span.row",
    h(`span.avatar.${tone}`, { "aria-hidden": "true" }, initials),
    h("span.clip", idOf(person)),
  );
}

const traits = (person) =>
  person.external_id ? preview(Object.entries(person.traits)) : badge("neutral", "anonymous");

const COLUMNS = [
  {
    title: "Person",
    cell: (person) => rowLink(linkTo("profile", { id: idOf(person) }), nameTag(person)),
  },
  { title: "Traits", class: "medium", width: "50%", cell: traits },
  { title: "Events", class: "number", width: "76px", cell: (person) => count(person.events) },
  {
    title: "Last seen",
    class: "number",
    width: "var(--time)",
    cell: (person) => time(person.last_seen),
  },
];

export const profiles = {
  name: "profiles",
  title: "Profiles",
  icon: "person",
  summary: "Identified people and anonymous visitors, newest first.",

  load: ({ cursor }) => get("profiles", { cursor }),

  view({ items, next }, { cursor }) {
    if (!items.length && !cursor) return welcome();
    const find = lookUp("Open a profile by any of its ids", (id) =>
      location.assign(linkTo("profile", { id })),
    );
    return card(
      toolbar(find),
      table(COLUMNS, items, (person) => person.id),
      pager(next),
    );
  },
};
