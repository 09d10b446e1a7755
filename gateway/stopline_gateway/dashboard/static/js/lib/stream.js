// Reads the gateway's SSE streams. EventSource would give up for good on a proxy's 502, and cannot notice
// that heartbeats have stopped.

import { pause, request } from "./api.js";

const SILENCE = 50_000;
const PAUSES = [250, 500, 1000, 2000, 3000];

/**
 * Hands each event of one connection to `onEvent(event, id)`, and returns when the gateway closes it.
 * It throws if the connection breaks or falls silent.
 */
export async function read(path, { signal, onEvent, onOpen }) {
  const silence = new AbortController();
  let watchdog = null;
  const heard = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => silence.abort(), SILENCE);
  };
  heard();
  try {
    const response = await request(path, {
      headers: { Accept: "text/event-stream" },
      signal: AbortSignal.any([signal, silence.signal]),
    });
    if (response.status === 204) return;
    onOpen?.();
    for await (const blocks of frames(response.body)) {
      heard();
      for (const block of blocks) {
        const data = field(block, "data");
        if (data) onEvent(JSON.parse(data), field(block, "id"));
      }
    }
  } finally {
    clearTimeout(watchdog);
  }
}

/**
 * Follows the stream of everything until `signal` aborts. `tell` gets `{change}` for each event, with only
 * what a view needs in order to know that it is out of date, and `{connected, refusal}` as the connection
 * comes and goes. Events between two connections are skipped, since views fetch again on `connected`.
 */
export async function watch(signal, tell) {
  let failures = 0;
  while (!signal.aborted) {
    const error = await read("v1/events?answers=false", {
      signal,
      onOpen() {
        failures = 0;
        tell({ connected: true });
      },
      onEvent: ({ run, upstream, record }) =>
        tell({ change: { run, upstream, parent: record?.parent, record: Boolean(record) } }),
    }).catch((thrown) => thrown);
    if (signal.aborted) return;
    tell({ connected: false, refusal: error?.status ? error.reason : null, status: error?.status });
    await pause(PAUSES[Math.min(failures++, PAUSES.length - 1)] * (0.75 + Math.random() / 2));
  }
}

/** The whole events in each piece that arrives. The gateway ends lines with LF alone. */
async function* frames(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    yield blocks;
  }
}

/** The gateway writes each field on one line. */
const field = (block, name) =>
  block
    .split("\n")
    .find((line) => line.startsWith(`${name}:`))
    ?.slice(name.length + 1)
    .trim();
