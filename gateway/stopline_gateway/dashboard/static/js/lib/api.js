// The gateway's public API. Paths are relative to the page, so the dashboard also works under a proxy's prefix.

import { setClock } from "./format.js";
import { withQuery } from "./router.js";

export const CONTRACT_MAJOR = 1;
const ROOT = new URL("../../../", import.meta.url); // a worker's own address is not the page's
const TIMEOUT = 30_000;
const REPEAT_PAUSES = [500, 1000, 2000];

/** Fires "refused" when the gateway no longer accepts the cookie. */
export const access = new EventTarget();

class ApiError extends Error {
  /** Whether a command may have taken effect all the same. */
  uncertain = false;

  /** `status` is 0 when no answer came. `reason` is a clause, as in the gateway's problem documents. */
  constructor(status, reason) {
    super(`${reason[0].toUpperCase()}${reason.slice(1)}.`);
    Object.assign(this, { status, reason });
  }
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function unanswered() {
  throw new ApiError(0, "the gateway did not answer");
}

export async function request(path, options) {
  const response = await fetch(new URL(path, ROOT), { cache: "no-store", ...options }).catch(unanswered);
  setClock(response.headers.get("Date"));
  if (response.ok) return response;
  if (response.status === 401) access.dispatchEvent(new Event("refused"));
  const problem = await response.json().catch(() => null); // a proxy's error page is not JSON
  throw new ApiError(response.status, problem?.detail || `the answer had HTTP status ${response.status}`);
}

async function call(method, path, { query, body, headers, signal } = {}) {
  const response = await request(withQuery(`v1/${path}`, query), {
    method,
    body: body && JSON.stringify(body),
    headers: { ...(body && { "Content-Type": "application/json" }), ...headers },
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT), signal].filter(Boolean)),
  });
  return response.status === 204 ? null : response.json().catch(unanswered);
}

/**
 * A POST that is safe to repeat. With no answer, or a server's error, nobody can say whether it took effect,
 * so it is sent again to find out.
 */
async function command(path, options) {
  for (let repeats = 0; ; repeats++) {
    try {
      return await call("POST", path, options);
    } catch (error) {
      const open = error.status === 0 || error.status >= 500;
      error.uncertain = open || repeats > 0;
      if (!open || repeats === REPEAT_PAUSES.length) throw error;
    }
    await pause(REPEAT_PAUSES[repeats]);
  }
}

/** A command that makes a run. Until its outcome is known, the same request keeps its idempotency key. */
async function create(path, body) {
  const name = `unanswered ${ROOT} ${checksum(JSON.stringify([path, body]))}`;
  const earlier = keys.getItem(name);
  const key = earlier ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  keys.setItem(name, key);
  try {
    const record = await command(path, { body, headers: { "Idempotency-Key": key } });
    keys.removeItem(name);
    return record;
  } catch (error) {
    error.uncertain ||= Boolean(earlier);
    if (!error.uncertain) keys.removeItem(name);
    throw error;
  }
}

/** So that no prompt is stored. Should two requests collide, the gateway refuses the second. */
const checksum = (text) =>
  [...text].reduce((sum, letter) => (Math.imul(sum, 31) + letter.codePointAt(0)) | 0, 0);

/** The tab's storage outlasts a reload. A worker has none, nor has a browser that blocks site data. */
const keys = (() => {
  try {
    return sessionStorage;
  } catch {
    const kept = new Map();
    return { getItem: kept.get.bind(kept), setItem: kept.set.bind(kept), removeItem: kept.delete.bind(kept) };
  }
})();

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
  nextSteps: (id, signal) => call("GET", `${run(id)}/next-steps`, { signal }),
  start: (body) => create("runs", body),
  cancel: (id) => command(`${run(id)}/cancel`),
  resume: (id, body = {}) => create(`${run(id)}/resume`, body),
  rerun: (id) => create(`${run(id)}/rerun`, {}),
  resumeAll: (query) => command("resume", { query }),
  unpause: (agent) => command(`agents/${encodeURIComponent(agent)}/unpause`),
  relay: (query, signal) => call("GET", "relay", { query, signal }),
  relayRequests: (query, signal) => call("GET", "relay/requests", { query, signal }),
  relayRequest: (id, signal) => call("GET", `relay/requests/${encodeURIComponent(id)}`, { signal }),
  classify: (body) => call("POST", "classify", { body }),
};
