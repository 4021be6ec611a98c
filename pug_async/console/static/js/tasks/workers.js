// The workers, with their last heartbeat.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration } from "../core/format.js";
import { card } from "../ui/cards.js";
import { badge } from "../ui/labels.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";
import { code } from "../ui/values.js";

const identity = ({ id, host, pid }) => [
  h("div.strong.clip", { title: id }, id),
  h("div.muted.clip", `${host}, process ${pid}`),
];
const status = ({ healthy }) => (healthy ? badge("good", "healthy") : badge("bad", "unhealthy"));

const columns = (now) => [
  { title: "Worker", class: "lines", cell: identity },
  { title: "Status", width: "96px", cell: status },
  {
    title: "Queues",
    class: "lines medium",
    cell: (w) => w.queues.map((name) => [badge("neutral", name), " "]),
  },
  {
    title: "Running",
    class: "number medium",
    width: "100px",
    cell: (w) => `${count(w.running)} of ${count(w.concurrency)}`,
  },
  {
    title: "Uptime",
    class: "number wide",
    width: "100px",
    cell: (w) => duration(now - w.started_at),
  },
  {
    title: "Last heartbeat",
    class: "number",
    width: "120px",
    cell: (w) => `${duration(now - w.last_heartbeat)} ago`,
  },
];

export const workers = {
  name: "workers",
  title: "Workers",
  icon: "server",
  summary: "Who is taking tasks, and when each last reported.",

  load: ({ cursor }) => get("workers", { cursor }),

  view({ items, next, total, time }) {
    if (total)
      return card(
        table(columns(time), items, (worker) => worker.id),
        pager(next),
      );
    const hint = code("pug-async worker MODULE:APP");
    return card(empty("server", "No workers are running", "Tasks wait until you start one.", hint));
  },
};
