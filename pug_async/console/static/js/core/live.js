// The WebSocket that says when something has changed. It reconnects for as long as the tab is open.

import { token } from "./api.js";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;

export const live = { status: "connecting", snapshot: null };

function protocols() {
  const hex = (letter) => letter.charCodeAt(0).toString(16);
  return token() ? ["pug", `token.${[...token()].map(hex).join("")}`] : ["pug"];
}

/** Keep `live` up to date, and call `changed` each time that it changes. */
export function connect(changed, retry = FIRST_RETRY_MS) {
  const address = new URL("api/live", location.href).href.replace(/^http/, "ws");
  const socket = new WebSocket(address, protocols());
  socket.onmessage = ({ data }) => {
    const snapshot = JSON.parse(data);
    Object.assign(live, snapshot.error ? { status: "failing" } : { status: "live", snapshot });
    retry = FIRST_RETRY_MS;
    changed();
  };
  socket.onclose = () => {
    live.status = "reconnecting";
    changed();
    const again = () => connect(changed, Math.min(2 * retry, LAST_RETRY_MS));
    setTimeout(again, retry * (0.5 + Math.random() / 2));
  };
}
