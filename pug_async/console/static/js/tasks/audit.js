// The audit log: who changed what, and when.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { card } from "../ui/cards.js";
import { badge, time } from "../ui/labels.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const ACTION_TONES = { submit: "info", replay: "accent", purge: "bad" };
const OUTCOME_TONES = { started: "warn", done: "good", failed: "bad" };

function what({ action, what, result }) {
  if (action === "submit")
    return [h("div.strong.clip", what.name), h("div.mono.muted.clip", result?.id)];
  const number = result?.count ?? what.ids?.length;
  return [
    h("div.strong.clip", number === undefined ? "Dead letters" : plural(number, "dead letter")),
    what.all
      ? h("div.muted.clip", `All in ${what.queue ?? "every queue"}`)
      : h("div.mono.muted.clip", what.ids.slice(0, 5).join(", ")),
  ];
}

const who = ({ who }) => [
  h("div.clip", who.user ? `${who.user} at ${who.address}` : who.address),
  h("div.muted.clip", { title: who.agent }, who.agent),
];

const COLUMNS = [
  { title: "Action", width: "80px", cell: ({ action }) => badge(ACTION_TONES[action], action) },
  { title: "What", class: "lines", cell: what },
  { title: "Who", class: "lines", width: "var(--person)", cell: who },
  {
    title: "Outcome",
    class: "medium",
    width: "88px",
    cell: ({ outcome }) => badge(OUTCOME_TONES[outcome], outcome),
  },
  { title: "When", class: "number", width: "var(--time)", cell: (entry) => time(entry.time) },
];

export const audit = {
  name: "audit",
  title: "Audit log",
  icon: "history",
  summary: "Every change made through this console or its API.",

  load: ({ cursor }) => get("audit", { cursor }),

  view({ items, next }) {
    if (items.length)
      return card(
        table(COLUMNS, items, (entry) => entry.id),
        pager(next),
      );
    return card(
      empty("history", "No changes yet", "Each submit, replay and purge is recorded here."),
    );
  },
};
