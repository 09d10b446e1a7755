// A run on one time axis: its time in the queue, each attempt with its verdicts, and the waits between.

import { h } from "../lib/dom.js";
import { duration, instant, secondsBetween } from "../lib/format.js";
import { card } from "../parts/basics.js";
import { decisionLook, isActive, stateLook } from "../parts/words.js";

const STEPS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600,
  43_200, 86_400,
];
const NOTABLE_QUEUE = 0.25;

export function attemptState(attempt) {
  if (!attempt.ended_at) return "running";
  if (!attempt.failure) return "succeeded";
  return attempt.failure.label === "cancelled" ? "cancelled" : "failed";
}

function spans(run, history) {
  const begun = run.attempts[0]?.started_at;
  const inQueue = secondsBetween(run.created_at, begun ?? run.ended_at);
  const queued = (inQueue >= NOTABLE_QUEUE || !begun) && {
    name: "Queued",
    from: 0,
    to: inQueue,
    look: "neutral idle",
  };
  const offset = (at) => secondsBetween(queued ? run.created_at : begun, at); // with no time given, now
  const attempts = run.attempts.flatMap((attempt, index) => {
    const to = offset(attempt.ended_at ?? run.ended_at);
    const look = `${stateLook(attemptState(attempt)).tone} ${attempt.ended_at ? "" : "open"}`;
    const marks = history.verdictsOf(attempt).map((verdict) => ({ at: offset(verdict.at), verdict }));
    const next = run.attempts[index + 1];
    const waited = next || (attempt.ended_at && attempt.wait > 0);
    const until =
      next || !isActive(run)
        ? offset(next?.started_at ?? run.ended_at)
        : Math.max(to + attempt.wait, offset());
    return [
      { name: `Attempt ${attempt.number}`, from: offset(attempt.started_at), to, look, marks },
      waited && {
        name: "Wait",
        from: to,
        to: until,
        look: "neutral idle",
        left: !next && isActive(run) && until - offset(),
      },
    ];
  });
  return [queued, ...attempts].filter(Boolean);
}

export function timeline(run, history) {
  const rows = spans(run, history);
  const length = Math.max(STEPS[0], ...rows.map(({ to }) => to));
  const step =
    STEPS.find((size) => length / size <= 6) ?? Math.ceil(length / 6 / STEPS.at(-1)) * STEPS.at(-1);
  const steps = Math.ceil(length / step);
  const share = (seconds) => `${(100 * seconds) / (steps * step)}%`;
  const mark = ({ at, verdict }) => {
    const decision = decisionLook(verdict.decision ?? "wait");
    const title = `${instant(verdict.at)}  ${verdict.failure.label}: ${decision.text}`;
    return h("span.mark", { class: decision.tone === "bad" && "bad", style: `left:${share(at)}`, title });
  };
  const row = ({ name, from, to, look, marks = [], left }) =>
    h(
      "li",
      h("span", { class: look.includes("idle") ? "faint" : "lane-name" }, name),
      h(
        "span.lane",
        h("span.bar", { class: look, style: `left:${share(from)};width:${share(Math.max(0, to - from))}` }),
        marks.map(mark),
      ),
      h(
        "span.faint.lane-time",
        left > 0 ? `${duration(Math.ceil(left))} left` : duration(Math.max(0, to - from)),
      ),
    );
  const ticks = Array.from({ length: steps + 1 }, (_, index) =>
    h("span", { style: `left:${share(index * step)}` }, duration(index * step)),
  );
  return card(
    "Timeline",
    history.verdicts.length > 0 && h("span.row.faint.small", h("span.mark.key"), "Verdict"),
    h(
      ".timeline",
      { style: `--steps:${steps}` },
      h("ol", rows.map(row)),
      h(".timeline-axis", { "aria-hidden": "true" }, ticks),
    ),
  );
}
