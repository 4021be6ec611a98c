// Line icons on a 24 by 24 grid.

import { h } from "../core/dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  alert: `${circle(12, 12, 9)}M12 7.5v5.5M12 16.5v.01`,
  ban: `${circle(12, 12, 9)}M5.7 5.7l12.6 12.6`,
  bars: "M5 20v-7M12 20V4M19 20V9",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  history: `${circle(12, 12, 9)}M12 7v5l3 2`,
  layers: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
  list: "M9 6h12M9 12h12M9 18h12M4 6h.5M4 12h.5M4 18h.5",
  lock: "M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4",
  pause: "M8 5v14M16 5v14",
  person: `${circle(12, 8, 4)}M4.5 20.5a7.5 6 0 0 1 15 0`,
  play: "M7 4.5l12 7.5-12 7.5z",
  pulse: "M2.5 12h4.5l3-8 4 16 3-8h4.5",
  replay: "M4 4v5h5M4.5 9A8.2 8.2 0 1 1 4 14",
  search: `${circle(11, 11, 7)}M16 16l5 5`,
  server: "M3.5 4h17v7h-17zM3.5 13h17v7h-17zM7 7.5h.5M7 16.5h.5",
  tag: "M3.5 3.5h8l9 9-8 8-9-9zM8 8h.01",
  theme: `${circle(12, 12, 9)}M12 3v18M12 9l5-4M12 14l8-6M12 19l9-7`,
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
