// The pages of `pug-async dev`.

import { events } from "./events.js";
import { insights } from "./insights.js";
import { profile } from "./profile.js";
import { profiles } from "./profiles.js";
import { refused } from "./refused.js";

export const product = () => ({
  name: "Pug dev server",
  place: location.host,
  pages: [events, refused, profiles, profile, insights],
});
