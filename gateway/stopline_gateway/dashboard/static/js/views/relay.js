// What the relay's callers got, how each upstream, key and model stands, and the requests that met a failure.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, instant, number, plural, tokens } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { go, requestLink } from "../lib/router.js";
import { badge, blank, card, count, labelBadge, loaded, pageHead, table, time } from "../parts/basics.js";
import { Chart, figures } from "../parts/chart.js";
import { filter, pager, windowPicker } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { requestLook, requestOutcomeLook, windowName } from "../parts/words.js";
import { callersCard, upstreamCard } from "./relay-tables.js";

// What callers suffered sits on the baseline, where its heights can be compared.
const SERIES = [
  { key: "failed", text: "Error", tone: "bad" },
  { key: "cut", text: "Cut", tone: "bad pale" },
  { key: "gave_up", text: "Gave up", tone: "warn" },
  { key: "other", text: "Other", tone: "neutral" },
  { key: "diverted", text: "By a fallback", tone: "busy" },
  { key: "direct", text: "Served directly", tone: "good" },
];
const COLUMNS = [
  ["Request"],
  ["Upstream", "agent-column wide-only"],
  ["Caller got", "outcome-column wide-only"],
  ["Tries", "number tally-column"],
  ["Time", "number time-column wide-only"],
];
const REFRESH = 5000; // a request that goes well makes no event

/** Each request falls in exactly one series. */
const split = (counts) => ({
  ...counts,
  direct: counts.succeeded - counts.diverted,
  other: counts.cancelled + counts.passed + counts.refused,
});

export function relay(page) {
  const window = () => page.query.window ?? "24h";
  // A caller's token may read its own requests, but not everyone's totals.
  const report =
    !page.session.caller && new Resource(page, (signal) => api.relay({ window: window() }, signal));
  const stories = new Resource(page, (signal) => {
    const { upstream, outcome, cursor } = page.query;
    return api.relayRequests({ upstream, outcome, cursor }, signal);
  });
  const chart = new Chart(page.redraw);
  const each = (verb) => [report, stories].forEach((resource) => resource && resource[verb]());
  const timer = setInterval(() => document.hidden || each("refresh"), REFRESH);
  page.signal.addEventListener("abort", () => clearInterval(timer));

  function totals({ requests, usage, buckets, step }) {
    const counts = split(requests);
    const figure = ({ key, text, tone }) => ({ text, tone, value: number(counts[key]) });
    return card(
      "What callers got",
      tokens(usage) > 0 &&
        h(
          "span.faint.small",
          `${compact(usage.input_tokens)} tokens in, ${compact(usage.output_tokens)} out`,
        ),
      h(
        ".card-body.stack.low",
        figures([{ text: "Requests", value: number(requests.total) }, ...SERIES.toReversed().map(figure)]),
        chart.draw({
          name: "Relayed requests over time",
          buckets: buckets.map(split),
          step,
          series: SERIES,
          empty: `No request in the last ${windowName(window())}`,
        }),
      ),
    );
  }

  function overall(data) {
    if (!data.upstreams.length) {
      const text = ["Point an SDK or an agent at ", h("code", "/relay/UPSTREAM"), " on this gateway."];
      return h(".card", blank("relay", "No relay traffic yet", text));
    }
    const chosen = data.upstreams.filter(({ name }) => name === page.query.upstream);
    if (page.query.upstream) return chosen.map(upstreamCard);
    const troubledFirst = data.upstreams.toSorted((one, other) => !one.skips.length - !other.skips.length);
    return [totals(data), troubledFirst.map(upstreamCard), callersCard(data.callers)];
  }

  function storiesCard({ requests, next }) {
    const outcomes = ["succeeded", "failed", "cut", "gave_up"].map((key) => [
      key,
      requestOutcomeLook(key).text,
    ]);
    const none = blank("check", "No such request", "A request appears here when one of its tries fails.");
    return card(
      "Requests that met a failure",
      h(".filters.compact", filter(page, "outcome", "Caller got", "Any outcome", outcomes)),
      requests.length
        ? [
            table("Requests that met a failure", COLUMNS, requests.map(row)),
            pager(page, `${plural(requests.length, "request")} on this page`, next),
          ]
        : none,
    );
  }

  function lookUp(event) {
    event.preventDefault();
    go(requestLink(event.currentTarget.elements.request.value.trim()));
  }

  const draw = () => [
    pageHead(
      "Relay",
      null,
      h(
        ".row.filters.relay-filters",
        h(
          "form.search",
          { onsubmit: lookUp, role: "search" },
          icon("search"),
          h("input.control", {
            name: "request",
            required: true,
            placeholder: "Request id",
            "aria-label": "Request id",
          }),
        ),
        report && [
          filter(
            page,
            "upstream",
            "Upstream",
            "All upstreams",
            (report.data?.upstreams ?? []).map(({ name }) => [name, name]),
          ),
          windowPicker(page, window()),
        ],
      ),
    ),
    report && loaded(report, overall),
    loaded(stories, storiesCard),
  ];

  return {
    title: () => "Relay",
    draw,
    onQuery: () => each("replace"),
    onChange: (change) => change.upstream && each("refresh"),
    refresh: () => each("refresh"),
  };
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
