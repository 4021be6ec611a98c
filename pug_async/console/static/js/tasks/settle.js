// Replaying and purging dead letters.

import { post } from "../core/api.js";
import { plural } from "../core/format.js";
import { change } from "../core/route.js";
import { refresh } from "../core/screen.js";
import { confirmed } from "../ui/confirm.js";
import { button } from "../ui/controls.js";
import { toast } from "../ui/toast.js";

const ACTIONS = {
  replay: {
    verb: "Replay",
    done: "Replayed",
    icon: "replay",
    tone: "accent",
    text: "They go back on their queues and run again.",
  },
  purge: {
    verb: "Purge",
    done: "Purged",
    icon: "trash",
    tone: "bad",
    text: "Payloads and tracebacks are deleted. This cannot be undone.",
  },
};

async function settle(name, selection, number) {
  const action = ACTIONS[name];
  const letters = plural(number, "dead letter");
  const which = selection.all ? `all dead letters in ${selection.queue ?? "every queue"}` : letters;
  const text = selection.all ? `That is ${letters} so far. ${action.text}` : action.text;
  const ask = name === "purge" || selection.all;
  if (ask && !(await confirmed({ ...action, title: `${action.verb} ${which}?`, text }))) return;
  try {
    const { count } = await post(`dead-letters/${name}`, selection);
    change({ open: null });
    toast("good", `${action.done} ${plural(count, "dead letter")}`);
  } catch (error) {
    toast("bad", error.message);
  }
  refresh();
}

/** Buttons for `number` dead letters. `selection` is { ids } or { all, queue }. */
export function settleButtons(selection, number, suffix = "") {
  return Object.entries(ACTIONS).map(([name, { verb, icon, tone }]) =>
    button(icon, verb + suffix, () => settle(name, selection, number), {
      class: tone,
      disabled: !number,
    }),
  );
}
