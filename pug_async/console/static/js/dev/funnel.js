// The funnel: how many people did each step, in order. Its steps are chosen in place.

import { h } from "../core/dom.js";
import { count, percent } from "../core/format.js";
import { change } from "../core/route.js";
import { card, toolbar } from "../ui/cards.js";
import { button, iconButton, select } from "../ui/controls.js";
import { badge } from "../ui/labels.js";

const MOST_STEPS = 20;
const SHOPPING = ["page_view", "product_viewed", "add_to_cart", "checkout_started", "purchase"];

/** The steps in the address; else the catalog's shopping events, or the commonest kinds. */
export function chosenSteps({ steps }, kinds) {
  if (steps) return steps.split(",");
  const shopping = SHOPPING.filter((kind) => kinds.includes(kind));
  return shopping.length > 1 ? shopping : kinds.slice(0, 3);
}

export function funnelCard(steps, kinds) {
  const names = steps.map(({ kind }) => kind);
  const choose = (chosen) => change({ steps: chosen.join(",") });
  const share = (people) => people / (steps[0].people || 1);

  function step({ kind, people }, at) {
    const options = [...new Set([...kinds, kind])].sort().map((name) => [name, name]);
    const lost = at && steps[at - 1].people - people;
    return h(
      "li",
      h(
        "div.row",
        badge("accent", at + 1),
        select(`Step ${at + 1}`, options, kind, (name) => choose(names.with(at, name))),
        steps.length > 1 &&
          iconButton("close", `Remove step ${at + 1}`, () => choose(names.toSpliced(at, 1))),
      ),
      h("div.track", h("div", { style: { width: `${100 * share(people)}%` } })),
      h(
        "div.row",
        h("span.strong", count(people)),
        h("span.muted", percent(share(people))),
        lost > 0 && h("span.push.bad.toned", `−${count(lost)}`),
      ),
    );
  }

  const unused = kinds.find((kind) => !names.includes(kind)) ?? kinds[0];
  return card(
    toolbar(
      h("h2", "Funnel"),
      h("span.muted", `${percent(share(steps.at(-1).people))} of people finish`),
      button(null, "Add a step", () => choose([...names, unused]), {
        class: "push",
        disabled: steps.length >= MOST_STEPS,
      }),
    ),
    h("ol.funnel.card-body", steps.map(step)),
  );
}
