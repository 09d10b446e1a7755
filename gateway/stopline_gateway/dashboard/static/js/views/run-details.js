// The side column of a run's page.

import { recordUrl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, instant, number } from "../lib/format.js";
import { link, runLink } from "../lib/router.js";
import { card, excerpt, labelBadge, quote, stateIcon, terms, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { runTitle, surfaceName } from "../parts/words.js";

export const sideCards = (run, history, followUps) => [
  details(run),
  usage(run, history),
  followUps?.runs.length > 0 && followUpsCard(run, followUps),
  run.descendants.length > 0 && descendants(run),
  run.prompt && card("Prompt", null, quote(run.prompt, "Text of the prompt", { class: "answer prompt" })),
];

const listLink = (query, text) => h("a.link", { href: link("runs", query) }, text);

function details(run) {
  const { origin } = run;
  const outside = (href, text) =>
    h("a.link.outside", { href, target: "_blank", rel: "noopener noreferrer" }, text, icon("outside"));
  const at = (when) => when && time(when, instant);
  const job =
    origin?.job_url &&
    (/^https?:\/\//i.test(origin.job_url) ? outside(origin.job_url, "Open the job") : origin.job_url);
  const session = run.attempts.at(-1)?.session;
  const metadata = Object.entries(run.metadata ?? {}).map((pair) => pair.join("="));
  return card(
    "Details",
    h("span.row.small", outside(recordUrl(run.id), "JSON")),
    terms("dl.properties.card-body", [
      ["Agent", listLink({ agent: run.agent }, run.agent)],
      ["Caller", run.caller && listLink({ caller: run.caller }, run.caller)],
      ["Parent", run.parent && h("a.link.mono", { href: runLink(run.parent) }, run.parent)],
      ["Source", surfaceName(run.surface)],
      ["Repository", origin?.repository],
      ["CI job", job],
      ["Created", at(run.created_at)],
      ["Started", at(run.started_at)],
      ["Ended", at(run.ended_at)],
      ["Session", session && h("span.mono", session)],
      [
        "Metadata",
        metadata.length > 0 && metadata.map((pair) => h("p.mono", listLink({ metadata: pair }, pair))),
      ],
    ]),
  );
}

/** What an agent did not report is left out, never shown as 0. */
function usage(run, history) {
  const used = (run.ended_at ? run.usage : history.usage) ?? {};
  const known = (value, format = number) => typeof value === "number" && format(value);
  const calls = Math.max(history.calls.size, run.tool_counts?.total ?? 0);
  const troubled = ["failed", "refused", "interrupted"]
    .filter((state) => run.ended_at && run.tool_counts?.[state])
    .map((state) => `, ${number(run.tool_counts[state])} ${state}`);
  const unseen = run.tools_ran ? "Some may have run" : "None";
  return card(
    "Usage",
    null,
    terms("dl.properties.card-body", [
      ["Tool calls", calls ? [number(calls), troubled] : unseen],
      ["Tokens in", known(used.input_tokens) || h("span.faint", "Not reported")],
      ["Cache read", known(used.cache_read_tokens)],
      ["Cache write", known(used.cache_write_tokens)],
      ["Tokens out", known(used.output_tokens)],
      ["Cost", known(used.cost_usd, dollars)],
    ]),
  );
}

function followUpsCard({ id }, { runs, next }) {
  const row = (run) =>
    h(
      "li.run-cell",
      { key: run.id },
      stateIcon(run.state),
      h("a.link.clip", { href: runLink(run.id) }, runTitle(run)),
      h("p.faint.small", time(run.created_at)),
    );
  return card("Later runs", next && listLink({ parent: id }, "Show all"), h("ul.side-list", runs.map(row)));
}

function descendants(run) {
  const row = ({ id, title, state, failure }) =>
    h(
      "li.run-cell",
      { key: id },
      stateIcon(state),
      h("p.wrap", title || id),
      state === "unknown" && h("p.faint.small", "Unknown: its work may be partly done."),
      failure && [h("p", labelBadge(failure.label, "warn")), excerpt(failure.detail)],
    );
  return card(
    "Descendants",
    h("span.faint.small", run.descendants.length),
    h("ul.side-list", run.descendants.map(row)),
  );
}
