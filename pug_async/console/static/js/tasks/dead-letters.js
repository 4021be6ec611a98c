// Tasks that failed for good, to replay or purge one at a time, by selection, or all.

import { h } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { draw } from "../core/screen.js";
import { card, toolbar } from "../ui/cards.js";
import { sum } from "../ui/chart.js";
import { selectFilter } from "../ui/controls.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";
import { settleButtons } from "./settle.js";
import { loadTasks, taskColumns, taskDetail } from "./task.js";

const selected = new Set();

function tick(label, ids) {
  function onchange({ target }) {
    for (const id of ids) target.checked ? selected.add(id) : selected.delete(id);
    draw();
  }
  const checked = ids.every((id) => selected.has(id));
  return h("label.tick", h("input", { type: "checkbox", "aria-label": label, checked, onchange }));
}

function list(items) {
  const ticks = {
    title: tick(
      "Select this page",
      items.map(({ id }) => id),
    ),
    width: "40px",
    cell: (task) => tick(`Select ${task.name}`, [task.id]),
  };
  return table([ticks, ...taskColumns], items, (task) => task.id);
}

export const deadLetters = {
  name: "dead-letters",
  title: "Dead letters",
  icon: "ban",
  summary: "Tasks that failed for good. Fix the cause, then replay them.",
  badge: ({ queues }) => sum(queues.map(({ dead }) => dead)),
  detail: taskDetail,

  async load(params, previous) {
    const fresh = await loadTasks("dead", params);
    if (!previous) selected.clear();
    return fresh;
  },

  // While rows are ticked, new failures must not push them off the page.
  held: () => selected.size > 0,

  view({ items, next, counts, queueNames }, { queue }) {
    const shown = new Set(items.map(({ id }) => id));
    for (const id of selected) if (!shown.has(id)) selected.delete(id);
    const ids = [...selected];
    // Keyed, so that a button which meant "these" never turns into "all" under the pointer.
    const buttons = ids.length
      ? h("span.row.push", { "data-key": "some" }, settleButtons({ ids }, ids.length, " selected"))
      : h(
          "span.row.push",
          { "data-key": "all" },
          settleButtons({ all: true, queue: queue || undefined }, counts.dead, " all"),
        );
    return card(
      toolbar(
        selectFilter("queue", "Queue", "All queues", queueNames),
        h(
          "span.muted",
          ids.length > 0 && `${count(ids.length)} selected of `,
          plural(counts.dead, "dead letter"),
        ),
        buttons,
      ),
      items.length
        ? list(items)
        : empty("check", "No dead letters", "Nothing here has failed for good."),
      pager(next),
    );
  },
};
