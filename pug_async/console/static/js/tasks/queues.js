// Every queue's depth and age, and throughput over time.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, minute, rate, second } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { card, figures, toolbar } from "../ui/cards.js";
import { barChart, sparkline, sum } from "../ui/chart.js";
import { selectFilter, tabs } from "../ui/controls.js";
import { badge, nothing } from "../ui/labels.js";
import { empty } from "../ui/states.js";
import { rowLink, table } from "../ui/table.js";
import { code } from "../ui/values.js";

const SPANS = [
  ["60", "1 min"],
  ["300", "5 min"],
  ["900", "15 min"],
  ["3600", "1 hour"],
];
const USUAL_SPAN = "300";
const OUTCOMES = [
  ["succeeded", "Succeeded", "hue-1"],
  ["retried", "Retried", "hue-2"],
  ["dead", "Dead", "bad"],
];
const OLD_SECONDS = 60;

const known = (value, format) => (value === null ? nothing() : format(value));
const addUp = (times, lists) => times.map((_, at) => sum(lists.map((list) => list[at])));
const finished = ({ times, queues }, names) =>
  addUp(
    times,
    names.flatMap((name) => Object.values(queues[name] ?? {})),
  );

function headline({ queues, throughput }) {
  const total = (field) => sum(queues.map((queue) => queue[field] ?? 0));
  const ages = queues.map((queue) => queue.oldest_age).filter((age) => age !== null);
  const oldest = Math.max(...ages);
  const latest = finished(
    throughput,
    queues.map(({ name }) => name),
  ).at(-1);
  return figures(
    { label: "Waiting", value: count(total("waiting")) },
    {
      label: "Oldest task",
      value: ages.length ? duration(oldest) : "–",
      tone: oldest > OLD_SECONDS && "warn",
    },
    { label: "Throughput", value: rate(latest), unit: "/s" },
    { label: "Dead letters", value: count(total("dead")), tone: total("dead") > 0 && "bad" },
  );
}

function history({ queues, throughput }, { span = USUAL_SPAN, queue }) {
  const { times } = throughput;
  const chosen = Object.entries(throughput.queues).filter(([name]) => !queue || name === queue);
  const series = OUTCOMES.map(([outcome, name, tone]) => {
    return {
      name,
      tone,
      values: addUp(
        times,
        chosen.map(([, rates]) => rates[outcome]),
      ),
    };
  });
  return card(
    toolbar(
      h("h2", "Tasks a second"),
      h("span.push"),
      selectFilter(
        "queue",
        "Queue",
        "All queues",
        queues.map(({ name }) => name),
      ),
      tabs("span", "Time range", SPANS, span),
    ),
    barChart({
      label: "Tasks finished a second",
      times,
      series,
      formatTime: span === "3600" ? minute : second,
      formatValue: (value) => `${rate(value)}/s`,
    }),
  );
}

function list({ queues, throughput }) {
  const dead = (queue) =>
    queue.dead
      ? h(
          "a",
          { href: linkTo("dead-letters", { queue: queue.name }) },
          badge("bad", count(queue.dead)),
        )
      : h("span.muted", 0);
  const columns = [
    { title: "Queue", cell: ({ name }) => rowLink(linkTo("tasks", { queue: name }), name) },
    {
      title: "Throughput",
      class: "wide",
      width: "20%",
      cell: ({ name }) => sparkline(finished(throughput, [name])),
    },
    { title: "Waiting", class: "number", width: "84px", cell: (queue) => count(queue.waiting) },
    {
      title: "Oldest",
      class: "number",
      width: "84px",
      cell: (queue) => known(queue.oldest_age, duration),
    },
    {
      title: "Running",
      class: "number medium",
      width: "84px",
      cell: (queue) => known(queue.running, count),
    },
    {
      title: "Scheduled",
      class: "number medium",
      width: "92px",
      cell: (queue) => known(queue.scheduled, count),
    },
    {
      title: "Succeeded",
      class: "number wide",
      width: "104px",
      cell: (queue) => count(queue.succeeded_total),
    },
    { title: "Dead", class: "number", width: "84px", cell: dead },
  ];
  return card(table(columns, queues, (queue) => queue.name));
}

export const queues = {
  name: "queues",
  title: "Queues",
  icon: "layers",
  summary: "What is waiting, for how long, and how fast it drains.",

  async load({ span = USUAL_SPAN }) {
    const [{ queues }, throughput] = await Promise.all([get("stats"), get("throughput", { span })]);
    return { queues, throughput };
  },

  view(data, params) {
    if (data.queues.length) return [headline(data), history(data, params), list(data)];
    const hint = code("pug-async tasks submit MODULE:APP TASK");
    return card(empty("layers", "No queues yet", "A queue appears with its first task.", hint));
  },
};
