// The relay's failures by upstream, and what it did about each.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, instant, number, plural } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import {
  badge,
  blank,
  card,
  count,
  excerpt,
  labelBadge,
  loaded,
  meta,
  pageHead,
  table,
  time,
} from "../parts/basics.js";
import { Chart, figures } from "../parts/chart.js";
import { filter, pager, windowPicker } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { evidence } from "../parts/verdict.js";
import { remedyLook, windowName } from "../parts/words.js";
import { attention } from "./attention.js";
import { failures, upstreamsCard } from "./health.js";

const SERIES = [
  { key: "errors", text: "Reached the caller", tone: "bad" },
  { key: "fallbacks", text: "Fell back", tone: "warn" },
  { key: "retries", text: "Retried", tone: "neutral" },
];
const COLUMNS = [
  ["Time", "time-column wide-only"],
  ["Upstream", "upstream-column wide-only"],
  ["Event"],
  ["Remedy", "outcome-column wide-only"],
  ["Count", "number tally-column"],
];

export function relay(page) {
  const summary = new Resource(page, (signal) => api.summary({ window: page.query.window }, signal));
  const events = new Resource(page, (signal) =>
    api.relayEvents({ upstream: page.query.upstream, cursor: page.query.cursor }, signal),
  );
  const chart = new Chart(page.redraw);
  const chosen = ({ name }) => !page.query.upstream || name === page.query.upstream;

  function remedies({ upstreams, buckets, step, window }) {
    const sum = (read) => upstreams.filter(chosen).reduce((total, upstream) => total + read(upstream), 0);
    const column = ({ start }, index) => ({
      start,
      ...Object.fromEntries(SERIES.map(({ key }) => [key, sum(({ buckets: own }) => own[index][key])])),
    });
    const figure = ({ key, text, tone }) => ({ text, tone, value: number(sum((upstream) => upstream[key])) });
    return card(
      "Failures by remedy",
      null,
      h(
        ".card-body.stack.low",
        figures([{ text: "Failures", value: number(sum(failures)) }, ...SERIES.map(figure)]),
        chart.draw({
          name: "Relay failures over time",
          buckets: buckets.map(column),
          step,
          series: SERIES,
          empty: `No failure in the last ${windowName(window)}`,
        }),
      ),
    );
  }

  function eventsCard({ events: found, next }) {
    const none = blank(
      "check",
      "No failures",
      "Failed requests appear here, with what the relay did about each.",
    );
    return card(
      "Recent events",
      null,
      found.length
        ? [
            h(".events", table("Recent events", COLUMNS, found.map(row))),
            pager(page, `${plural(found.length, "event")} on this page`, next),
          ]
        : none,
    );
  }

  function draw() {
    const names = (summary.data?.upstreams ?? []).map(({ name }) => [name, name]);
    return [
      pageHead(
        "Relay",
        null,
        h(
          ".row.filters.compact",
          filter(page, "upstream", "Upstream", "All upstreams", names),
          windowPicker(page, page.query.window ?? summary.data?.window),
        ),
      ),
      loaded(summary, (data) => {
        const alarms = data.alarms.filter((alarm) => alarm.subject === "upstream" && chosen(alarm));
        if (!data.upstreams.length) return upstreamsCard([]);
        return [
          alarms.length > 0 && attention(alarms, { linked: false }),
          remedies(data),
          upstreamsCard(data.upstreams.filter(chosen), page.query.window),
          loaded(events, eventsCard),
        ];
      }),
    ];
  }

  const both = (verb) => [summary, events].forEach((resource) => resource[verb]());
  return {
    title: () => "Relay",
    draw,
    onQuery: () => both("replace"),
    onChange: (change) => change.upstream && both("refresh"),
    refresh: () => both("refresh"),
  };
}

function row(event) {
  const { failure } = event;
  const look = event.remedy && remedyLook(event.remedy);
  const remedy =
    look && badge({ ...look, text: event.fallback ? `${look.text} to ${event.fallback}` : look.text });
  const at = time(event.at, instant);
  const what = failure
    ? [
        h(
          ".row.level.wraps.small",
          labelBadge(failure.label, "neutral"),
          meta(
            event.status && `HTTP ${event.status}`,
            failure.kind,
            ["evidence: ", evidence(failure.evidence)],
            failure.retry_after > 0 && `retry after ${duration(failure.retry_after)}`,
          ),
        ),
        excerpt(failure.detail),
      ]
    : event.type === "relay.recovered"
      ? h("p.row.good.inked", icon("succeeded"), "Answering normally")
      : h("p.mono", event.type);
  return {
    key: event.id,
    cells: [
      h("span.faint", at),
      h("p.clip", { title: event.upstream }, event.upstream),
      h(
        ".verdict-text",
        h(".row.level.wraps.phone-only", h("strong.clip", event.upstream), h("span.faint.small", at), remedy),
        what,
      ),
      remedy,
      failure && count(event.count ?? 1),
    ],
  };
}
