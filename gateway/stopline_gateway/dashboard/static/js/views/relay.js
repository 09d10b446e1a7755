// What the relay's callers got, how each upstream, key and model stands, and the requests that met a failure.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, number, tokens } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { go, requestLink } from "../lib/router.js";
import { blank, card, loaded, pageHead } from "../parts/basics.js";
import { Chart, figures } from "../parts/chart.js";
import { filter, windowPicker } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { windowName } from "../parts/words.js";
import { storiesCard, storiesLink } from "./relay-stories.js";
import { callersCard, upstreamCard } from "./relay-tables.js";

// What callers suffered sits on the baseline, where its heights can be compared. Only that is listed in full.
const SERIES = [
  { key: "failed", text: "Error", tone: "bad", listed: true },
  { key: "cut", text: "Cut", tone: "bad pale", listed: true },
  { key: "gave_up", text: "Gave up", tone: "warn", listed: true },
  { key: "other", text: "Other", tone: "neutral" },
  { key: "diverted", text: "By a fallback", tone: "busy" },
  { key: "direct", text: "Served directly", tone: "good" },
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
    const { upstream, caller, outcome, cursor } = page.query;
    return api.relayRequests({ upstream, caller, outcome, cursor, window: window(), total: true }, signal);
  });
  const chart = new Chart(page.redraw);
  const each = (verb) => [report, stories].forEach((resource) => resource && resource[verb]());
  const timer = setInterval(() => document.hidden || each("refresh"), REFRESH);
  page.signal.addEventListener("abort", () => clearInterval(timer));

  function totals({ requests, usage, buckets, step }) {
    const counts = split(requests);
    const figure = ({ key, text, tone, listed }) => ({
      text,
      tone,
      value: number(counts[key]),
      href: listed && storiesLink({ outcome: key, window: window() }),
    });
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
    const cards = (upstreams) => upstreams.map((upstream) => upstreamCard(upstream, data.window));
    const chosen = data.upstreams.filter(({ name }) => name === page.query.upstream);
    if (page.query.upstream) return cards(chosen);
    if (page.query.outcome) return totals(data); // so that the list that was asked for is in sight
    const calm = ({ skips }) => skips.every((skip) => skip.callers_fault);
    const troubledFirst = data.upstreams.toSorted((one, other) => calm(one) - calm(other));
    return [totals(data), cards(troubledFirst), callersCard(data)];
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
        report &&
          filter(
            page,
            "upstream",
            "Upstream",
            "All upstreams",
            (report.data?.upstreams ?? []).map(({ name }) => [name, name]),
          ),
        windowPicker(page, window()),
      ),
    ),
    report && loaded(report, overall),
    loaded(stories, (data) => storiesCard(page, data)),
  ];

  return {
    title: () => "Relay",
    draw,
    onQuery: () => each("replace"),
    onChange: (change) => change.upstream && each("refresh"),
    refresh: () => each("refresh"),
  };
}
