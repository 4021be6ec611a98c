// The pages of `pug-async console`.

import { audit } from "./audit.js";
import { deadLetters } from "./dead-letters.js";
import { queues } from "./queues.js";
import { tasks } from "./tasks.js";
import { workers } from "./workers.js";

export const product = (about) => ({
  name: "Pug console",
  place: about.broker,
  pages: [queues, workers, tasks(about), deadLetters, audit],
});
