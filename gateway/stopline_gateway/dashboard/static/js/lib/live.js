// Tells a tab what changes on the gateway. Over HTTP/1.1 a browser allows all its tabs together six
// connections to a host, so they share one stream, which a worker holds.

import { watch } from "./stream.js";

const WORKER = new URL("live-worker.js", import.meta.url).href;
// The page's policy lets this be the only script address that code may load.
const workerAddress =
  globalThis.trustedTypes
    ?.createPolicy("live-worker", { createScriptURL: () => WORKER })
    .createScriptURL("") ?? WORKER;

/** Calls `tell` as `watch` does, until `signal` aborts. Tabs with the same `viewer` share a stream. */
export function listen(viewer, signal, tell) {
  if (!globalThis.SharedWorker) return watch(signal, tell); // older phones, which keep few tabs awake
  const worker = new SharedWorker(workerAddress, { type: "module", name: viewer });
  const { port } = worker;
  worker.onerror = () => watch(signal, tell);
  port.onmessage = ({ data }) => signal.aborted || tell(data);
  port.postMessage("join");
  addEventListener("pagehide", () => port.postMessage("leave"), { signal });
  addEventListener("pageshow", () => port.postMessage("join"), { signal });
  signal.addEventListener("abort", () => port.postMessage("leave"));
}
