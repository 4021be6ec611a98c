// Items that the server refused, with the rules they broke.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { fullTime } from "../core/format.js";
import { card } from "../ui/cards.js";
import { section } from "../ui/drawer.js";
import { badge, nothing, time } from "../ui/labels.js";
import { empty } from "../ui/states.js";
import { openLink, pager, table } from "../ui/table.js";
import { code, facts } from "../ui/values.js";

const CLIENT_SIDE =
  "If an event is missing, look in your program's log: the client reports there what it will not send.";

const name = (item) => item.kind || `(${item.what})`;

const violation = ({ path, message, rule }) =>
  h("div", h("div.row", badge("bad", rule), h("span.mono.clip", path)), h("p.muted.wrap", message));

const COLUMNS = [
  { title: "Item", width: "24%", cell: (item) => openLink(item.seq, name(item)) },
  { title: "Person", class: "wide", width: "18%", cell: (item) => item.distinct_id || nothing() },
  {
    title: "Rule broken",
    class: "lines",
    cell: (item) => h("div.stack", item.violations.slice(0, 3).map(violation)),
  },
  { title: "Time", class: "number medium", width: "var(--time)", cell: (item) => time(item.time) },
];

export const refused = {
  name: "refused",
  title: "Refused",
  icon: "ban",
  summary: "What Pug would not store, and the rule that each item broke.",
  badge: (stats) => stats.last_refusal,

  load: ({ cursor }) => get("refused", { cursor }),

  view({ items, next }) {
    if (!items.length) return card(empty("check", "Nothing was refused", CLIENT_SIDE));
    return [
      card(
        table(COLUMNS, items, (item) => item.seq),
        pager(next),
      ),
      h("p.muted", CLIENT_SIDE),
    ];
  },

  detail: {
    load: (seq) => get(`refused/${encodeURIComponent(seq)}`),
    title: name,
    view: (item) => [
      section(
        null,
        facts({ Type: item.what, Person: item.distinct_id, Received: fullTime(item.time) }),
      ),
      section("Rules broken", item.violations.map(violation)),
      section("As received", code(item.item)),
    ],
  },
};
