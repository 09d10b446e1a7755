// The relay page's tables: one for each upstream, with its keys and models, and one of callers.

import { h } from "../lib/dom.js";
import { compact, dayAndClock, duration, millis, now, percent, tokens } from "../lib/format.js";
import { card, count, excerpt, meta, status, table, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { availabilityLook, keyName, labelTitle } from "../parts/words.js";
import { unservedCell } from "./relay-stories.js";

const OTHER_MODELS = "other"; // callers choose the names, so only those that have answered get a row
const FIGURES = [
  ["Requests", "number count-column wide-only"],
  ["Elsewhere", "number count-column phone-last"],
  ["Served", "number count-column wide-only"],
  ["Not served", "number count-column wide-only"],
  ["Tries", "number count-column roomy-only"],
  ["Failed tries", "number count-column roomy-only"],
  ["Tokens", "number count-column wide-only"],
];

function figureCells({ requests, tries, failures, usage }, query) {
  return [
    count(requests.total),
    percent(requests.diverted, requests.total),
    count(requests.succeeded),
    unservedCell(requests, query),
    count(tries),
    count(failures),
    count(tokens(usage), compact),
  ];
}

export function upstreamCard(upstream, window) {
  const { name, fallback, keys, models, skips } = upstream;
  const row = (kind, text, part) => ({
    key: `${kind} ${text}`,
    cells: [
      h("p.clip", { title: text }, kind && h("span.faint.part-kind", kind), kind ? text : h("strong", text)),
      kind === "model" && part.name === OTHER_MODELS ? count(0) : status(availabilityLook(part.state)),
      ...figureCells(part, !kind && { upstream: name, window }),
    ],
  });
  const rows = [
    row("", "All", upstream),
    ...keys.map((key) => row("key", keyName(key.name), key)),
    ...models.map((model) =>
      row("model", model.name === OTHER_MODELS ? "all others" : model.name, model),
    ),
  ];
  return card(
    `Upstream ${name}`,
    fallback.length > 0 && h("span.faint.small.clip", `falls back to ${fallback.join(", ")}`),
    skips.length > 0 && h(".card-body.stack.tight.skips", skips.map(skipNotice)),
    table(`Keys and models of ${name}`, [["Part"], ["State", "health-column"], ...FIGURES], rows),
  );
}

function skipNotice({
  key,
  model,
  state,
  label,
  detail,
  since,
  until,
  everyone,
  callers_fault: callersFault,
}) {
  const seconds = Math.ceil((millis(until) - now()) / 1000);
  const next = seconds > 0 ? `next probe in ${duration(seconds)}` : "the next request probes it";
  return h(
    ".notice",
    { class: callersFault ? "neutral" : "warn" },
    icon(callersFault ? "info" : "alert"),
    h(
      ".verdict-text",
      h(
        ".row.level.wraps",
        h("strong", labelTitle(label)),
        meta(
          key !== null && `key: ${keyName(key)}`,
          model && `model: ${model}`,
          [everyone ? "skipped since " : "skipped for one caller since ", time(since, dayAndClock)],
          state === "probing" ? "being probed" : next,
        ),
      ),
      excerpt(detail),
    ),
  );
}

export function callersCard({ callers, window }) {
  if (!callers.some(({ name }) => name)) return null;
  const row = (caller) => ({
    key: caller.name,
    cells: [h("p.clip", caller.name || "Others"), ...figureCells(caller, { caller: caller.name, window })],
  });
  return card("Callers", null, table("Callers", [["Caller"], ...FIGURES], callers.map(row)));
}
