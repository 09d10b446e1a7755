// The gateway's public API. Paths are relative, so the dashboard also works under a proxy's prefix.

import { setClock } from "./format.js";
import { withQuery } from "./router.js";

export const CONTRACT_MAJOR = 1;
const PATIENCE = 30_000;

/** Fires "refused" when the gateway no longer accepts the cookie. */
export const access = new EventTarget();

class ApiError extends Error {
  /** `status` is 0 when no answer came. `reason` is a clause, as in the gateway's problem documents. */
  constructor(status, reason) {
    super(`${reason[0].toUpperCase()}${reason.slice(1)}.`);
    Object.assign(this, { status, reason });
  }
}

export async function request(path, options) {
  const response = await fetch(path, { cache: "no-store", ...options }).catch(() => {
    throw new ApiError(0, "the gateway did not answer");
  });
  setClock(response.headers.get("Date"));
  if (response.ok) return response;
  if (response.status === 401) access.dispatchEvent(new Event("refused"));
  const problem = await response.json().catch(() => null); // a proxy's error page is not JSON
  throw new ApiError(response.status, problem?.detail || `the answer had HTTP status ${response.status}`);
}

async function call(method, path, { query, body, headers, signal } = {}) {
  const timeout = new AbortController();
  const giveUp = () => timeout.abort();
  const timer = setTimeout(giveUp, PATIENCE);
  signal?.addEventListener("abort", giveUp, { once: true });
  try {
    const response = await request(withQuery(`v1/${path}`, query), {
      method,
      body: body && JSON.stringify(body),
      headers: { ...(body && { "Content-Type": "application/json" }), ...headers },
      signal: timeout.signal,
    });
    return response.status === 204 ? null : await response.json();
  } finally {
    clearTimeout(timer);
  }
}

const run = (id) => `runs/${encodeURIComponent(id)}`;
export const recordUrl = (id) => `v1/${run(id)}`;

export const api = {
  session: () => call("GET", "session"),
  signIn: (token) => call("POST", "session", { headers: { Authorization: `Bearer ${token}` } }),
  signOut: () => call("DELETE", "session"),
  agents: (signal) => call("GET", "agents", { signal }),
  summary: (query, signal) => call("GET", "summary", { query, signal }),
  runs: (query, signal) => call("GET", "runs", { query, signal }),
  run: (id, signal) => call("GET", run(id), { signal }),
  start: (body, key) => call("POST", "runs", { body, headers: { "Idempotency-Key": key } }),
  cancel: (id) => call("POST", `${run(id)}/cancel`),
  relayEvents: (query, signal) => call("GET", "relay/events", { query, signal }),
  classify: (body) => call("POST", "classify", { body }),
};
