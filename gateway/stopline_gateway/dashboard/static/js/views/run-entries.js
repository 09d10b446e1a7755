// The rows of a run's timeline: text, a tool call, a verdict and a wait.

import { h } from "../lib/dom.js";
import { duration, instant, millis, now, plural, secondsBetween } from "../lib/format.js";
import { badge, button, excerpt, labelBadge, meta, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { evidence } from "../parts/verdict.js";
import { decisionLook, sourceName, toolLook } from "../parts/words.js";
import { endOf } from "./run-history.js";

const FIRST_CHARACTERS = 1500;
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

export const plain = (text) => text.replace(TERMINAL_CODES, "");

/** A row is described again only when its entry has changed, so a long timeline stays cheap to draw. */
export function entryRow(entry, key, run, redraw) {
  if (entry.call?.state === "running") entry.drawn = null; // its time moves on
  const describe = { text: textRow, call: callRow, verdict: verdictRow }[entry.kind];
  return (entry.drawn ??= row(key, entry.at, describe(entry, run, redraw)));
}

export function row(key, at, { mark, tone = "neutral", content, outcome }) {
  return h(
    "li.entry",
    { key },
    h("span.faint.small.entry-time", at && time(at, instant)),
    h("span.state", { class: tone }, icon(mark)),
    h(".entry-content", content),
    outcome && h("span.row.small.entry-outcome", outcome),
  );
}

function textRow(entry, run, redraw) {
  const shown = entry.shown ?? FIRST_CHARACTERS;
  const more = () => {
    Object.assign(entry, { shown: shown * 10, drawn: null });
    redraw();
  };
  const hidden = entry.length - shown;
  return {
    mark: "text",
    content: [
      hidden > 0 && showMore(plural(hidden, "earlier character"), more),
      h("p.agent-text", hidden > 0 && "…", plain(endOf(entry, shown)).trim()),
    ],
  };
}

export const showMore = (what, onclick) =>
  h("p", button(what, onclick, { look: "little quiet more", iconName: "down", title: "Show more" }));

const whose = (run, descendant) =>
  descendant && `from “${run.descendants.find(({ id }) => id === descendant)?.title || descendant}”`;

function callRow({ call }, run) {
  const { text, tone, icon: mark } = toolLook(call.state);
  const seconds = call.state === "running" ? secondsBetween(call.started_at) : call.seconds;
  return {
    mark,
    tone,
    content: h(
      "p.wrap",
      h("strong", call.name),
      " ",
      h("span.mono.soft", call.input),
      call.descendant && h("span.faint.small", ` ${whose(run, call.descendant)}`),
    ),
    outcome: [
      call.state === "succeeded" ? h("span.unseen", text) : badge({ text, tone }),
      typeof seconds === "number" && h("span.faint", duration(seconds)),
    ],
  };
}

/** Only the failure that ended the run is red. */
export function verdictRow({ failure, source, descendant, decision, times }, run) {
  const look = decision && decisionLook(decision);
  return {
    mark: "alert",
    tone: look?.tone === "bad" ? "bad" : "warn",
    content: [
      h(
        ".row.level.wraps.small",
        labelBadge(failure.label, "neutral"),
        meta(
          failure.kind,
          ["evidence: ", evidence(failure.evidence)],
          source && sourceName(source),
          whose(run, descendant),
          failure.retry_after > 0 && `retry after ${duration(failure.retry_after)}`,
          times > 1 && `${times} times`,
        ),
      ),
      excerpt(failure.detail),
    ],
    outcome: look && [h("span.unseen", "Decision:"), badge(look)],
  };
}

/** The wait after an attempt, until the next one or the run's end. */
export function waitRow({ ended_at: from, wait }, until) {
  const due = millis(from) + wait * 1000;
  const remaining = Math.ceil(Math.max(0, due - now()) / 1000);
  const text = until
    ? `Waited ${duration(secondsBetween(from, until))}`
    : `Waiting until ${instant(due)}, ${duration(remaining)} from now`;
  return { mark: "queued", content: h("p.soft", text) };
}
