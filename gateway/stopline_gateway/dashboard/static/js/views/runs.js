// Gateway and CI runs in one live list. The gateway filters, so an event only says that the page is due again.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, millis, dayAndClock, plural, secondsBetween } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { go, link, runLink } from "../lib/router.js";
import {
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
import { periodName } from "../parts/chart.js";
import { changed, filter, pager } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { labelTitle, runTitle, stateLook, surfaceName } from "../parts/words.js";

const FILTERS = ["q", "state", "label", "agent", "surface", "since", "until"];
const STATES = [
  ["active", "Active"],
  ...["queued", "running", "succeeded", "failed", "cancelled"].map((state) => [state, stateLook(state).text]),
];
const TYPING_PAUSE = 250;
const COLUMNS = [
  ["Run", "phone-last"],
  ["Outcome", "outcome-column wide-only"],
  ["Agent", "agent-column wide-only"],
  ["Attempts", "number count-column roomy-only"],
  ["Duration", "number count-column roomy-only"],
  ["Created", "number age-column wide-only"],
];

export function runs(page) {
  const filters = () => Object.fromEntries(FILTERS.map((name) => [name, page.query[name]]));
  const list = new Resource(page, (signal) => api.runs({ ...filters(), cursor: page.query.cursor }, signal));
  const summary = new Resource(page, (signal) => api.summary({ window: "30d" }, signal)); // for the filters' choices
  let paused = false;
  let typed = page.query.q ?? "";
  let typing = null;
  page.signal.addEventListener("abort", () => clearTimeout(typing));

  function search(event) {
    typed = event.target.value;
    page.redraw();
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = null;
      go(changed(page, { q: typed.trim() }), { replace: Boolean(page.query.q) });
    }, TYPING_PAUSE);
  }

  function onQuery() {
    if (!typing && typed.trim() !== (page.query.q ?? "")) typed = page.query.q ?? "";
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

  function filterBar() {
    const choices = (...lists) => [...new Set(lists.flat())].map((value) => [value, value]);
    const seen = list.data?.runs ?? [];
    const agents = choices(
      [...(summary.data?.agents ?? []).map(({ name }) => name), ...seen.map(({ agent }) => agent)].sort(),
    );
    const labels = choices(
      labelTitle.known,
      (summary.data?.labels ?? []).map(({ label }) => label),
    );
    const period = periodText(page.query);
    return h(
      ".filters",
      { role: "search" },
      h(
        "span.search",
        icon("search"),
        h("input.control", {
          type: "search",
          placeholder: "Prompt, failure, repository or id",
          "aria-label": "Search",
          maxlength: 200,
          value: typed,
          oninput: search,
        }),
      ),
      filter(page, "state", "State", "Any state", STATES),
      filter(page, "label", "Label", "Any label", labels),
      filter(page, "agent", "Agent", "Any agent", agents),
      filter(
        page,
        "surface",
        "Source",
        "Any source",
        surfaceName.known.map((surface) => [surface, surfaceName(surface)]),
      ),
      period &&
        h(
          "a.button",
          { href: changed(page, { since: null, until: null }), title: "Remove this filter" },
          period,
          icon("close"),
        ),
    );
  }

  const filtered = () => FILTERS.some((name) => page.query[name]);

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
      null,
      h(
        ".row",
        filtered() && h("a.button.quiet", { href: link("runs") }, "Clear filters"),
        button(paused ? "Resume updates" : "Pause updates", togglePause, {
          iconName: paused ? "play" : "pause",
        }),
      ),
    ),
    filterBar(),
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

function periodText({ since, until }) {
  if (!since && !until) return null;
  if ([since, until].some((edge) => edge && Number.isNaN(millis(edge)))) return "Invalid period";
  return `Created ${since && until ? periodName({ since, until }) : since ? `since ${dayAndClock(since)}` : `before ${dayAndClock(until)}`}`;
}

function row(run) {
  const { failure } = run;
  const title = runTitle(run);
  const { text, tone } = stateLook(run.state);
  const outcome =
    run.state === "failed" && failure
      ? labelBadge(failure.label)
      : h("span", { class: `${tone} ${tone === "busy" ? "inked" : "soft"}` }, text);
  const gist = failure?.detail ?? run.answer;
  const where = run.origin?.repository ?? surfaceName(run.surface);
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
      count(run.attempts.length),
      run.started_at ? duration(secondsBetween(run.started_at, run.ended_at)) : count(0),
      h("span.faint", time(run.created_at)),
    ],
  };
}
