// One task: its columns in a list, and its drawer.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, fullTime } from "../core/format.js";
import { section } from "../ui/drawer.js";
import { badge, dotted, nothing, time } from "../ui/labels.js";
import { notice } from "../ui/states.js";
import { openLink } from "../ui/table.js";
import { code, facts, json } from "../ui/values.js";
import { settleButtons } from "./settle.js";

const TONES = {
  queued: "neutral",
  scheduled: "warn",
  running: "info",
  succeeded: "good",
  dead: "bad",
};

const errorLine = ({ error }) =>
  error ? [h("span.bad.toned", error.type), " ", h("span.muted", error.message)] : nothing();

export const taskColumns = [
  { title: "Task", cell: (task) => openLink(task.id, dotted(TONES[task.state], task.name)) },
  {
    title: "Id",
    class: "wide",
    width: "116px",
    cell: ({ id }) => h("span.mono.muted", `…${id.slice(-10)}`),
  },
  { title: "Queue", class: "medium", width: "13%", cell: (task) => task.queue },
  { title: "Last error", width: "var(--error)", cell: errorLine },
  {
    title: "Attempts",
    class: "number medium",
    width: "76px",
    cell: (task) => count(task.attempts),
  },
  {
    title: "Updated",
    class: "number medium",
    width: "var(--time)",
    cell: (task) => time(task.updated_at),
  },
];

function attempt({ number, worker_id, started_at, ended_at, error }) {
  const seconds = ended_at - started_at;
  const took = seconds < 1 ? `${count(seconds * 1000)} ms` : duration(seconds);
  const tone = error ? "bad" : ended_at ? "good" : "info";
  return h(
    "li",
    h(
      "div.row",
      dotted(tone, `Attempt ${number}`),
      h("span.muted.clip", worker_id),
      h("span.push", ended_at ? took : "running"),
      time(started_at),
    ),
    error && h("p.wrap", errorLine({ error })),
  );
}

function view(task) {
  const { id, state, error, history } = task;
  return [
    section(
      null,
      h(
        "div.row",
        badge(TONES[state], state),
        h("span.push"),
        state === "dead" && settleButtons({ ids: [id] }, 1),
      ),
      facts({
        Id: h("span.mono", id),
        Queue: task.queue,
        Attempts: task.attempts,
        Submitted: task.submitted_at && fullTime(task.submitted_at),
        "Next run": state === "scheduled" && task.run_at && fullTime(task.run_at),
        Worker: task.worker_id,
        "Idempotency key": task.idempotency_key,
      }),
    ),
    error &&
      section(
        "Last error",
        notice("bad", `${error.type}: ${error.message}`),
        error.traceback ? code(error.traceback) : null,
      ),
    section("Payload", json(task.payload)),
    state === "succeeded" && section("Result", json(task.result)),
    history.length > 0 && section("Attempts", h("ol.stack", history.map(attempt))),
  ];
}

export const taskDetail = {
  load: (id) => get(`tasks/${encodeURIComponent(id)}`),
  title: (task) => task.name,
  view,
};

/** A page of tasks in one state, with the stats that its filters show. */
export async function loadTasks(state, { queue, cursor }) {
  const [page, stats] = await Promise.all([
    get("tasks", { state, queue, cursor }),
    get("stats", { queue }),
  ]);
  return { ...page, counts: stats.counts, queueNames: stats.queues.map(({ name }) => name) };
}
