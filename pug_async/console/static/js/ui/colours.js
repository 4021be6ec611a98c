// Which colour stands for a name.

export const HUES = Array.from({ length: 10 }, (_, index) => `hue-${index}`);

const leading = [];

/** Give the first colours to these names, so that the commonest ones never share one. */
export function reserveHues(names) {
  leading.push(
    ...names.filter((name) => !leading.includes(name)).slice(0, HUES.length - leading.length),
  );
}

/** The class that gives a name its colour, the same on every page. */
export function hue(name) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0);
  return HUES[leading.indexOf(name)] ?? HUES[hash % HUES.length];
}
