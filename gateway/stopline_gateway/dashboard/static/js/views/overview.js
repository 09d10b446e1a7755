// What got done and what needs a person, then outcomes over time, then each agent, caller and upstream.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, number, percent, plural, tokens } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { go, link } from "../lib/router.js";
import { blank, card, loaded, meta, pageHead } from "../parts/basics.js";
import { Chart, figures } from "../parts/chart.js";
import { windowPicker } from "../parts/controls.js";
import { stateLook, windowName } from "../parts/words.js";
import { attention } from "./attention.js";
import { agentsCard, callersCard, upstreamsCard } from "./health.js";

// Failures sit on the baseline, where their heights can be compared.
const SERIES = ["failed", "cancelled", "succeeded"].map((key) => ({ key, ...stateLook(key) }));
const MOST_LABELS = 7;

export function overview(page) {
  const summary = new Resource(page, (signal) => api.summary({ window: page.query.window }, signal));
  const chart = new Chart(page.redraw);

  const needsAttention = attention(page, () => summary.refresh());

  function outcomes({ runs, buckets, step, since, window }) {
    const figure = ({ key, text, tone }) => ({
      text,
      tone,
      value: number(runs[key]),
      href: link("runs", { state: key, ended_since: since }),
    });
    const [failed, cancelled, succeeded] = SERIES.map(figure);
    const active = (state) =>
      h("a.link", { href: link("runs", { state }) }, `${number(runs[state])} ${state}`);
    return card(
      "Runs by outcome",
      h("span.small", meta(active("running"), runs.queued > 0 && active("queued"))),
      h(
        ".card-body.stack",
        figures([
          { text: "Success rate", value: percent(runs.succeeded, runs.succeeded + runs.failed) },
          succeeded,
          failed,
          cancelled,
        ]),
        chart.draw({
          name: "Runs by outcome over time",
          buckets,
          step,
          series: SERIES,
          empty: `No run ended in the last ${windowName(window)}`,
          open: ({ since, until }) => go(link("runs", { ended_since: since, ended_until: until })),
        }),
      ),
    );
  }

  const draw = () => [
    pageHead("Overview", null, windowPicker(page, page.query.window ?? summary.data?.window)),
    loaded(summary, (data) => [
      headline(data),
      needsAttention(data),
      h(".split.outcomes", outcomes(data), labelsCard(data)),
      (data.agents.length > 0 || !page.session.caller) && agentsCard(data),
      data.callers.length > 0 && !page.session.caller && callersCard(data),
      data.upstreams.length > 0 && upstreamsCard(data),
    ]),
  ];

  return {
    title: () => (summary.data?.alarms.length ? `(${summary.data.alarms.length}) Overview` : "Overview"),
    draw,
    onQuery: () => summary.replace(),
    onChange: (change) => (change.record || change.upstream) && summary.refresh(),
    refresh: () => summary.refresh(),
  };
}

function headline({ runs, since }) {
  const ended = runs.succeeded + runs.failed + runs.cancelled;
  const tile = (name, value, note, query) =>
    h(
      "a.card.tile",
      { href: link("runs", { ...query, ended_since: since }) },
      h("span.soft", name),
      h("strong", value),
      h("span.faint.small", note),
    );
  const used = tokens(runs);
  return h(
    "section.tiles",
    { "aria-label": "Totals" },
    tile("Jobs finished", number(runs.succeeded), `of ${plural(ended, "run")} that ended`, {
      state: "succeeded",
    }),
    tile("Rescued by stopline", number(runs.rescued), "of those needed more than one attempt", {
      rescued: true,
    }),
    tile(
      "Tokens used",
      used ? compact(used) : "–",
      used ? `${compact(runs.input_tokens)} in, ${compact(runs.output_tokens)} out` : "none reported",
    ),
  );
}

function labelsCard({ labels, runs, since, window }) {
  const row = ({ label, count }) =>
    h(
      "li",
      { key: label },
      h(
        "a",
        { href: link("runs", { state: "failed", label, ended_since: since }) },
        h(
          "span.row.level",
          h("span.mono.clip", { title: label }, label),
          h("strong.push", number(count)),
          h("span.share.faint.small", percent(count, runs.failed)),
        ),
        h("span.meter.bad", h("span", { style: `width:${(100 * count) / labels[0].count}%` })),
      ),
    );
  return card(
    "Failures by label",
    labels.length > 0 && h("span.faint.small", plural(labels.length, "label")),
    labels.length
      ? h("ul.labels", { class: labels.length > MOST_LABELS && "scrolls" }, labels.map(row))
      : blank("check", "No failures", `No run failed in the last ${windowName(window)}.`),
  );
}
