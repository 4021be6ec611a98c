// The kinds of event that the server holds.

import { get } from "../core/api.js";
import { reserveHues } from "../ui/colours.js";

/** Their names, commonest first. */
export async function loadKinds() {
  const names = (await get("kinds")).items.map(({ kind }) => kind);
  reserveHues(names);
  return names;
}
