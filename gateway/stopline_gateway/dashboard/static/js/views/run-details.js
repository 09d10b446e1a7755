// The side column of a run's page.

import { recordUrl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { instant } from "../lib/format.js";
import { link } from "../lib/router.js";
import { card, excerpt, labelBadge, quote, stateIcon, terms, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { endedByName, surfaceName } from "../parts/words.js";

export const sideCards = (run) => [
  details(run),
  run.descendants.length > 0 && descendants(run),
  run.prompt && card("Prompt", null, quote(run.prompt, "Text of the prompt", { class: "answer prompt" })),
];

function details(run) {
  const { origin } = run;
  const outside = (href, text) =>
    h("a.link.outside", { href, target: "_blank", rel: "noopener noreferrer" }, text, icon("outside"));
  const at = (moment) => moment && time(moment, instant);
  const job =
    origin?.job_url &&
    (/^https?:\/\//i.test(origin.job_url) ? outside(origin.job_url, "Open the job") : origin.job_url);
  const session = run.attempts.at(-1)?.session;
  return card(
    "Details",
    h("span.row.small", outside(recordUrl(run.id), "JSON")),
    terms("dl.properties.card-body", [
      ["Agent", h("a.link", { href: link("runs", { agent: run.agent }) }, run.agent)],
      ["Source", surfaceName(run.surface)],
      ["Repository", origin?.repository],
      ["CI job", job],
      ["Created", at(run.created_at)],
      ["Started", at(run.started_at)],
      ["Ended", at(run.ended_at)],
      ["Ended by", run.ended_by && endedByName(run.ended_by)],
      ["Tools", run.tools_ran ? "May have run" : "None ran"],
      ["Session", session && h("span.mono", session)],
    ]),
  );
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
    h("ul.descendants", run.descendants.map(row)),
  );
}
