// Shortcuts: / searches, j and k (or the arrows, once in a list) move between rows.

const LINGER_MS = 5000;
let lastMove = -Infinity;

/** Whether someone is walking through a list, whose rows should then hold still. */
export const walking = () => performance.now() - lastMove < LINGER_MS;

function moveBy(step) {
  const rows = [...document.querySelectorAll("main .cover")];
  rows[rows.indexOf(document.activeElement) + step]?.focus();
}

addEventListener("keyup", ({ key, target }) => {
  if (key !== "Escape" && target.matches("main .cover")) lastMove = performance.now();
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.closest("input:not([type=checkbox]), select, dialog[open]")) return;
  const inList = target.matches(".cover");
  if (key === "/") document.querySelector("main .grow input")?.focus();
  else if (key === "j" || (inList && key === "ArrowDown")) moveBy(1);
  else if (key === "k" || (inList && key === "ArrowUp")) moveBy(-1);
  else return;
  event.preventDefault();
});
