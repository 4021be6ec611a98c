// One event: how lists name it, and its drawer.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { fullTime } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { hue } from "../ui/colours.js";
import { section } from "../ui/drawer.js";
import { dotted } from "../ui/labels.js";
import { facts, properties } from "../ui/values.js";

export const kindLabel = (kind) => dotted(hue(kind), kind);
export const personLink = (id, attributes = {}) =>
  h("a", { href: linkTo("profile", { id }), ...attributes }, id);

function view(event) {
  const listed = (title, items) =>
    section(title, items.length ? properties(items) : h("p.muted", "None."));
  return [
    section(
      null,
      facts({
        Person: personLink(event.distinct_id, { class: "link" }),
        Time: fullTime(event.time),
        "Event id": h("span.mono", event.id),
        Session: h("span.mono", event.session_id),
      }),
    ),
    listed("Properties", event.properties),
    listed("Automatic properties", event.auto_properties),
  ];
}

export const eventDetail = {
  load: (id) => get(`events/${encodeURIComponent(id)}`),
  title: (event) => kindLabel(event.kind),
  view,
};
