// Gateway and CI runs in one live list. The gateway filters, so an event only says that the page is due again.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, duration, plural, secondsBetween, tokens } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { link, runLink } from "../lib/router.js";
import {
  badge,
  blank,
  button,
  count,
  labelBadge,
  loaded,
  pageHead,
  stateIcon,
  table,
  time,
} from "../parts/basics.js";
import { pager } from "../parts/controls.js";
import { BulkResume } from "../parts/holds.js";
import { icon } from "../parts/icons.js";
import { attemptCount, isRescued, runTitle, stateLook, surfaceName } from "../parts/words.js";
import { filterBar, filtersOf } from "./runs-filters.js";

const COLUMNS = [
  ["Run", "phone-last"],
  ["Outcome", "outcome-column wide-only"],
  ["Agent", "agent-column wide-only"],
  ["Attempts", "number count-column roomy-only"],
  ["Tokens", "number count-column roomy-only"],
  ["Duration", "number count-column roomy-only"],
  ["Created", "number age-column wide-only"],
];

export function runs(page) {
  const list = new Resource(page, (signal) =>
    api.runs({ ...filtersOf(page), cursor: page.query.cursor, total: true }, signal),
  );
  const summary = new Resource(page, (signal) => api.summary({ window: "30d" }, signal)); // for the filters' choices
  const filters = filterBar(page);
  const bulk = new BulkResume(page);
  let paused = false;

  function onQuery() {
    filters.onQuery();
    list.replace();
  }

  function refresh() {
    if (!paused) list.refresh();
  }

  function togglePause() {
    paused = !paused;
    refresh();
    page.redraw();
  }

  function choices() {
    const { agents = [], labels = [], callers = [] } = summary.data ?? {};
    const seen = list.data?.runs ?? [];
    return {
      agents: [...agents.map(({ name }) => name), ...seen.map(({ agent }) => agent)],
      callers: page.session.caller
        ? []
        : [...callers.map(({ name }) => name), ...seen.map(({ caller }) => caller)],
      labels: labels.map(({ label }) => label),
    };
  }

  const resumable = () =>
    page.query.state === "failed" && list.data?.runs.some((run) => run.surface === "gateway");
  const filtered = () => Object.keys(filtersOf(page)).length > 0;

  function nothing() {
    if (filtered() || page.query.cursor)
      return blank(
        "search",
        "No runs match",
        "Try other words, or fewer filters.",
        h("a.button", { href: link("runs") }, "Show all runs"),
      );
    const text = [
      "Runs appear here as they start. CI jobs report theirs with ",
      h("code", "stopline run --report-to URL"),
      ".",
    ];
    return blank(
      "terminal",
      "No runs yet",
      text,
      page.mayRun && h("a.button", { href: link("start") }, "Start the first run"),
    );
  }

  const draw = () => [
    pageHead(
      "Runs",
      list.data && !page.waiting.has(list) && plural(list.data.total, "run"),
      h(
        ".row.wraps",
        resumable() && bulk.button(filtersOf(page), ""),
        filtered() && h("a.button.quiet", { href: link("runs") }, "Clear filters"),
        button(paused ? "Resume updates" : "Pause updates", togglePause, {
          iconName: paused ? "play" : "pause",
        }),
      ),
    ),
    bulk.outcome(),
    filters.draw(choices()),
    loaded(list, ({ runs: found, next }) =>
      h(
        ".card",
        found.length
          ? [
              table("Runs", COLUMNS, found.map(row)),
              pager(page, `${plural(found.length, "run")} on this page`, next),
            ]
          : nothing(),
      ),
    ),
  ];

  return { title: () => "Runs", draw, onQuery, refresh, onChange: (change) => change.record && refresh() };
}

function row(run) {
  const { failure } = run;
  const title = runTitle(run);
  const { text, tone } = stateLook(run.state);
  const outcome =
    run.state === "failed" && failure
      ? labelBadge(failure.label)
      : h(
          "span.row.level",
          h("span", { class: `${tone} ${tone === "busy" ? "inked" : "soft"}` }, text),
          isRescued(run) && badge({ text: "Rescued", tone: "busy" }),
        );
  const gist = failure?.detail ?? run.answer;
  const where = run.origin?.repository ?? run.caller ?? surfaceName(run.surface);
  return {
    key: run.id,
    cells: [
      h(
        ".run-cell",
        stateIcon(run.state),
        h("a.row-link.clip", { href: runLink(run.id) }, title),
        h(
          "p.row.level.small.phone-only",
          outcome,
          h("span.faint.clip.fills", run.agent),
          h("span.faint", time(run.created_at)),
        ),
        h("p.faint.small.clip", { class: !failure && "wide-only" }, gist?.slice(0, 300) || run.id),
      ),
      outcome,
      [
        h("p.clip", run.agent),
        h("p.row.faint.small.source", run.surface === "action" && icon("branch"), h("span.clip", where)),
      ],
      count(attemptCount(run)),
      count(tokens(run.usage), compact),
      run.started_at ? duration(secondsBetween(run.started_at, run.ended_at)) : count(0),
      h("span.faint", time(run.created_at)),
    ],
  };
}
