// The list of relayed requests that met a failure, and the links that lead to it from a total.

import { h } from "../lib/dom.js";
import { instant, plural } from "../lib/format.js";
import { link, requestLink } from "../lib/router.js";
import { badge, blank, card, count, labelBadge, table, time } from "../parts/basics.js";
import { chip, filter, pager } from "../parts/controls.js";
import { requestLook, requestOutcomeLook, unserved } from "../parts/words.js";

const TITLE = "Requests that met a failure";
const LONGER_THAN_KEPT = "30d";
const COLUMNS = [
  ["Request"],
  ["Upstream", "agent-column wide-only"],
  ["Caller got", "outcome-column wide-only"],
  ["Tries", "number tally-column"],
  ["Time", "number time-column wide-only"],
];
const OUTCOMES = ["succeeded", "unserved", "failed", "cut", "gave_up"];

/** The address of the requests behind a total, if the list can hold them all. */
export const storiesLink = (query) => query.window !== LONGER_THAN_KEPT && link("relay", query);

/** A table's count of the requests that were not served. Without a `query`, no list matches it. */
export function unservedCell(requests, query) {
  const { failed, cut, gave_up: gaveUp } = requests;
  const href = query && unserved(requests) > 0 && storiesLink({ ...query, outcome: "unserved" });
  const title = `${plural(failed, "error")}, ${cut} cut, ${gaveUp} gave up`;
  return h(href ? "a.cell-link" : "span", { href, title }, count(unserved(requests)));
}

export function storiesCard(page, { requests, next, total }) {
  const { caller, window } = page.query;
  const outcomes = OUTCOMES.map((key) => [key, requestOutcomeLook(key).text]);
  const matching = `${plural(total, "request")}${window === LONGER_THAN_KEPT ? ", as only a week is kept" : ""}`;
  return card(
    TITLE,
    h(
      ".filters.compact",
      caller !== undefined && chip(page, caller ? `Caller ${caller}` : "No named caller", "caller"),
      filter(page, "outcome", "Caller got", "Any outcome", outcomes),
    ),
    requests.length
      ? [table(TITLE, COLUMNS, requests.map(row)), pager(page, matching, next)]
      : blank("check", "None in this time", "A request appears here when one of its tries fails."),
  );
}

function row(story) {
  const failure = story.tries.findLast((one) => one.failure)?.failure;
  const got = badge(requestLook(story));
  return {
    key: story.id,
    cells: [
      h(
        ".verdict-text",
        h(
          ".row.level.wraps",
          h("a.row-link.mono.clip", { href: requestLink(story.id) }, story.id),
          failure && labelBadge(failure.label, "neutral"),
        ),
        h(".row.level.small.phone-only", got, h("span.faint", time(story.at, instant))),
        h("p.faint.small.clip", failure?.detail.slice(0, 300)),
      ),
      [
        h("p.clip", story.upstream),
        h("p.faint.small.clip", [story.model, story.caller].filter(Boolean).join(" · ")),
      ],
      got,
      count(story.tries.length),
      h("span.faint", time(story.at, instant)),
    ],
  };
}
