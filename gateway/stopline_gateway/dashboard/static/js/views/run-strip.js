// A run on one time axis: its time in the queue, its attempts, and the waits between them.

import { h } from "../lib/dom.js";
import { duration, secondsBetween } from "../lib/format.js";
import { stateLook } from "../parts/words.js";

const STEPS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600,
  43_200, 86_400,
];
const NOTABLE_QUEUE = 0.25;

/** An attempt that the run went on from is a setback, not a failure. */
export function attemptLook(attempt, run) {
  if (!attempt.ended_at && !run.ended_at) return stateLook("running");
  if (attempt === run.attempts.at(-1) && run.ended_at) return stateLook(run.state);
  return { text: "Went on", tone: "warn", icon: "again" };
}

function spans(run) {
  const begun = run.attempts[0]?.started_at ?? run.ended_at;
  const queued = secondsBetween(run.created_at, begun) >= NOTABLE_QUEUE;
  const offset = (at) => secondsBetween(queued ? run.created_at : begun, at ?? run.ended_at); // else, now
  const idle = (name, from, to) => ({ name, from, to, look: "neutral idle" });
  const attempts = run.attempts.flatMap((attempt, index) => {
    const to = offset(attempt.ended_at);
    const look = `${attemptLook(attempt, run).tone} ${attempt.ended_at || run.ended_at ? "" : "open"}`;
    return [
      { name: `Attempt ${attempt.number}`, from: offset(attempt.started_at), to, look },
      attempt.wait > 0 && idle("Wait", to, offset(run.attempts[index + 1]?.started_at)),
    ];
  });
  return [queued && idle("Queued", 0, offset(begun)), ...attempts].filter(Boolean);
}

export function strip(run) {
  const bars = spans(run);
  if (bars.length < 2) return null;
  const length = Math.max(STEPS[0], ...bars.map(({ to }) => to));
  const step =
    STEPS.find((size) => length / size <= 6) ?? Math.ceil(length / 6 / STEPS.at(-1)) * STEPS.at(-1);
  const steps = Math.ceil(length / step);
  const share = (seconds) => `${(100 * seconds) / (steps * step)}%`;
  const bar = ({ name, from, to, look }) =>
    h("span.bar", {
      class: look,
      style: `left:${share(from)};width:${share(Math.max(0, to - from))}`,
      title: `${name}: ${duration(Math.max(0, to - from))}`,
    });
  const ticks = Array.from({ length: steps + 1 }, (_, index) =>
    h("span", { style: `left:${share(index * step)}` }, duration(index * step)),
  );
  return h(
    ".strip",
    { style: `--steps:${steps}`, "aria-hidden": "true" },
    h(".lane", bars.map(bar)),
    h(".timeline-axis", ticks),
  );
}
