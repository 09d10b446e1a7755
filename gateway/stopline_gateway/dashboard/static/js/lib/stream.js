// Follows one of the gateway's SSE streams for as long as it is wanted. EventSource would give up for good
// on a proxy's 502, and cannot notice that heartbeats have stopped.

import { request } from "./api.js";

const SILENCE = 50_000;
const PAUSES = [250, 500, 1000, 2000, 3000];

/**
 * `onEvent(data)` gets each event once, in order, and `onState(connected, refusal)` each change of the
 * connection. A hidden tab lets go, since a browser allows all its tabs six connections to a host; with
 * `catchUp` off it then skips what it missed.
 */
export async function follow(path, { signal, onEvent, onState = () => {}, catchUp = true }) {
  let lastId = null;
  let failures = 0;
  while (!signal.aborted) {
    if (document.hidden) {
      await next(document, "visibilitychange", signal);
      if (!catchUp) lastId = null;
      continue;
    }
    const connection = new AbortController();
    const drop = () => connection.abort();
    signal.addEventListener("abort", drop, { signal: connection.signal });
    document.addEventListener("visibilitychange", drop, { signal: connection.signal });
    let watchdog = setTimeout(drop, SILENCE);
    const heard = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(drop, SILENCE);
    };
    let refusal = null;
    try {
      const headers = { Accept: "text/event-stream", ...(lastId && { "Last-Event-ID": lastId }) };
      const response = await request(path, { headers, signal: connection.signal });
      if (response.status === 204) return;
      failures = 0;
      onState(true);
      for await (const { id, data } of frames(response.body, heard)) {
        lastId = id ?? lastId;
        if (data) onEvent(JSON.parse(data));
      }
    } catch (error) {
      if (error.status === 404) return;
      if (error.status) refusal = error.reason;
    } finally {
      clearTimeout(watchdog);
      drop();
    }
    if (signal.aborted || document.hidden) continue;
    onState(false, refusal);
    const pause = PAUSES[Math.min(failures++, PAUSES.length - 1)];
    await new Promise((resolve) => setTimeout(resolve, pause * (0.75 + Math.random() / 2)));
  }
}

/** The gateway ends lines with LF alone and writes each event's JSON on one line. */
async function* frames(body, heard) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    heard();
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const lines = block.split("\n");
      const field = (name) =>
        lines
          .find((line) => line.startsWith(`${name}:`))
          ?.slice(name.length + 1)
          .trim();
      yield { id: field("id"), data: field("data") };
    }
  }
}

function next(target, type, signal) {
  return new Promise((resolve) => target.addEventListener(type, resolve, { once: true, signal }));
}
