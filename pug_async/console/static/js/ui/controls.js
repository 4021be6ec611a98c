// Buttons, and the filters that keep their value in the address.

import { h } from "../core/dom.js";
import { change, linkHere, route } from "../core/route.js";
import { icon } from "./icons.js";

const TYPING_PAUSE_MS = 250;

export const button = (symbol, label, onclick, attributes = {}) =>
  h("button.button", { type: "button", onclick, ...attributes }, symbol && icon(symbol), label);

export const iconButton = (symbol, label, onclick) =>
  button(symbol, null, onclick, { class: "bare", title: label, "aria-label": label });

/** A drop-down of [value, text] pairs. */
export function select(label, options, chosen, choose) {
  return h(
    "select",
    { "aria-label": label, onchange: (event) => choose(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** A drop-down that sets parameter `name` to one of `values`, or clears it. */
export function selectFilter(name, label, everything, values) {
  const chosen = route().params[name] ?? "";
  const options = [...new Set(["", ...values, chosen])].map((value) => [
    value,
    value || everything,
  ]);
  return select(label, options, chosen, (value) => change({ [name]: value, cursor: null }));
}

/** A text box that sets parameter `name`. */
export function textFilter(name, symbol, label, { grow = false } = {}) {
  const { page, params } = route();
  function oninput({ target }) {
    const apply = () => route().page === page && change({ [name]: target.value, cursor: null });
    clearTimeout(target.timer);
    target.timer = setTimeout(apply, TYPING_PAUSE_MS);
  }
  const value = params[name] ?? "";
  return h(
    "label.field",
    { class: grow && "grow", "data-key": `${page} ${name}` },
    icon(symbol),
    h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput }),
  );
}

/** Links that set parameter `name`, from [value, text] pairs. */
export function tabs(name, label, options, chosen) {
  const tab = ([value, text]) => {
    const href = linkHere({ [name]: value, cursor: null });
    return h("a", { href, "aria-current": value === chosen && "true" }, text);
  };
  return h("div.tabs", { role: "group", "aria-label": label }, options.map(tab));
}

/** A text box that calls `go` with its text on Enter. */
export function lookUp(label, go) {
  function onkeydown(event) {
    const text = event.target.value.trim();
    if (event.key !== "Enter" || !text) return;
    event.preventDefault();
    go(text);
  }
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, onkeydown });
  return h("label.field.grow", icon("search"), input);
}
