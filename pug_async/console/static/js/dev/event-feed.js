// Loading a page of events. The server searches a stretch of history at a time, so a filtered
// page is built up: what has arrived since goes on top, and what is found further back below.

import { get } from "../core/api.js";
import { MOST_PAIRS } from "../ui/values.js";

const PAGE_SIZE = 50;

async function extend(page, filters, following) {
  const fresh = following ? await get("events", { ...filters, after: page.newest }) : null;
  if (fresh?.newest < page.newest) return get("events", filters); // The server was started anew.
  if (fresh?.next) return fresh;
  const short = page.next && page.items.length < PAGE_SIZE;
  const older = short
    ? await get("events", { ...filters, cursor: page.next })
    : { ...page, items: [] };
  const found = [...(fresh?.items ?? []), ...page.items, ...older.items];
  const items = found.slice(0, PAGE_SIZE);
  const next = found.length > PAGE_SIZE ? items.at(-1).seq : older.next;
  return { items, next, newest: (fresh ?? page).newest };
}

export async function loadEvents({ kind, person, text, cursor }, previous) {
  const filters = { kind, person, text, limit: PAGE_SIZE, properties: MOST_PAIRS };
  const scans = Boolean(text || kind);
  const page =
    previous && scans
      ? await extend(previous, filters, !cursor)
      : await get("events", { ...filters, cursor });
  return { ...page, unfinished: scans && Boolean(page.next) && page.items.length < PAGE_SIZE };
}
