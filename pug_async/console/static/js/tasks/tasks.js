// Tasks by state.

import { h } from "../core/dom.js";
import { compact } from "../core/format.js";
import { change } from "../core/route.js";
import { card, toolbar } from "../ui/cards.js";
import { lookUp, selectFilter, tabs } from "../ui/controls.js";
import { empty, notice } from "../ui/states.js";
import { pager, table } from "../ui/table.js";
import { loadTasks, taskColumns, taskDetail } from "./task.js";

const STATES = {
  queued: "Queued",
  scheduled: "Scheduled",
  running: "Running",
  succeeded: "Succeeded",
  dead: "Dead",
};
const NO_STORE =
  "This broker shows only dead tasks. To see the rest, give the app a store: App(url, store=...).";

export function tasks({ keeps_status }) {
  const usualState = keeps_status ? "queued" : "dead";
  return {
    name: "tasks",
    title: "Tasks",
    icon: "list",
    summary: "Open one to see its payload, result and attempts.",
    detail: taskDetail,

    load: (params) => loadTasks(params.state ?? usualState, params),

    view({ items, next, counts, queueNames }, { state = usualState }) {
      const states = Object.entries(STATES)
        .filter(([name]) => name in counts)
        .map(([name, label]) => [name, [label, " ", h("span.muted", compact(counts[name]))]]);
      return [
        !keeps_status && notice("info", NO_STORE),
        card(
          toolbar(
            tabs("state", "State", states, state),
            selectFilter("queue", "Queue", "All queues", queueNames),
            lookUp("Open a task by id", (id) => change({ open: id })),
          ),
          items.length
            ? table(taskColumns, items, (task) => task.id)
            : empty("list", `No ${state} tasks`, "This list fills as tasks reach that state."),
          pager(next),
        ),
      ];
    },
  };
}
