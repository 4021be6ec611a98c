// Users' data: properties, facts and blocks of code.

import { h } from "../core/dom.js";
import { oneLine } from "../core/format.js";
import { iconButton } from "./controls.js";
import { badge, nothing } from "./labels.js";
import { toast } from "./toast.js";

export const MOST_PAIRS = 6;
const LONGEST_PREVIEW = 80;
const LONGEST_COLOURED = 10000;
const TOKEN = /("(?:[^"\\]|\\.)*"|\b(?:\d[\d.]*|true|false|null|import|async|await|def|with|as)\b)/;
const TYPE_TONES = {
  string: "good",
  int: "info",
  double: "info",
  number: "info",
  bool: "warn",
  timestamp: "accent",
};

/** The first few [name, value] pairs, on one line. */
export function preview(pairs) {
  const pair = ([name, value]) =>
    h("span.pair", h("span", name), h("span", oneLine(value).slice(0, LONGEST_PREVIEW)));
  return pairs.length ? pairs.slice(0, MOST_PAIRS).map(pair) : nothing();
}

/** Every { name, value, type }, in full. */
export function properties(items) {
  const row = ({ name, value, type }) =>
    h(
      "tr",
      h("td.muted", name),
      h(
        "td.mono",
        type === "double" && Number.isInteger(value) ? value.toFixed(1) : oneLine(value),
      ),
      h("td", badge(TYPE_TONES[type] ?? "neutral", type)),
    );
  return h("table.properties", h("tbody", items.map(row)));
}

/** Labels and their values. Those with no value are left out. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("good", "Copied");
  } catch {
    toast("bad", "The browser would not copy. Select the text and copy it yourself.");
  }
}

/** Colour the strings, numbers and keywords of JSON or Python. */
function coloured(text) {
  const tone = (token) => (token.startsWith('"') ? "good" : /\d/.test(token) ? "info" : "accent");
  return text.split(TOKEN).map((part, at) => (at % 2 ? h(`span.toned.${tone(part)}`, part) : part));
}

export function code(text, { colour = false } = {}) {
  const content = colour && text.length < LONGEST_COLOURED ? coloured(text) : text;
  return h(
    "div.code",
    h("pre", { tabindex: 0 }, content),
    iconButton("copy", "Copy", () => copy(text)),
  );
}

export const json = (value) => code(JSON.stringify(value, null, 2), { colour: true });
