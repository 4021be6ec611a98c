// Calls to the JSON API, with the token if this tab has been given one.

import { queryString } from "./route.js";

const READ_TIMEOUT_MS = 60000;

export const token = () => sessionStorage.getItem("token");

export function signIn(secret) {
  sessionStorage.setItem("token", secret);
  location.reload();
}

// JavaScript would round an integer beyond 2^53. Keep its digits, to show what is really stored.
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context
    ? JSON.rawJSON(context.source)
    : value;

async function call(path, options) {
  const headers = { "Content-Type": "application/json" };
  if (token()) headers.Authorization = `Bearer ${token()}`;
  let reply, body;
  try {
    reply = await fetch(`api/${path}`, { headers, ...options });
    body = JSON.parse(await reply.text(), exact);
  } catch {
    throw new Error("The server does not answer. Check that it is still running.");
  }
  // The server was restarted with another token. Starting over leads to the sign-in form.
  if (reply.status === 401 && path !== "about") location.reload();
  if (!reply.ok) throw Object.assign(new Error(body.error), { status: reply.status });
  return body;
}

export const get = (path, params = {}) =>
  call(path + queryString(params), { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });
