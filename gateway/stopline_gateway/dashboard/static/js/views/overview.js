// What is failing, and why: alarms first, then outcomes over time, then each agent and upstream.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, percent, plural } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { go, link } from "../lib/router.js";
import { blank, card, loaded, pageHead } from "../parts/basics.js";
import { Chart, figures } from "../parts/chart.js";
import { windowPicker } from "../parts/controls.js";
import { stateLook, windowName } from "../parts/words.js";
import { attention } from "./attention.js";
import { agentsCard, upstreamsCard } from "./health.js";

// Failures sit on the baseline, where their heights can be compared.
const SERIES = ["failed", "cancelled", "succeeded"].map((key) => ({ key, ...stateLook(key) }));
const MOST_LABELS = 7;

export function overview(page) {
  const summary = new Resource(page, (signal) => api.summary({ window: page.query.window }, signal));
  const chart = new Chart(page.redraw);

  function outcomes({ runs, buckets, step, since, window }) {
    const figure = ({ key, text, tone }) => ({
      text,
      tone,
      value: number(runs[key]),
      href: link("runs", { state: key, since }),
    });
    const [failed, cancelled, succeeded] = SERIES.map(figure);
    return card(
      "Runs by outcome",
      h(
        "a.link.small",
        { href: link("runs", { state: "active" }) },
        `${number(runs.running)} running`,
        runs.queued > 0 && `, ${number(runs.queued)} queued`,
      ),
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
          open: (period) => go(link("runs", period)),
        }),
      ),
    );
  }

  const draw = () => [
    pageHead("Overview", null, windowPicker(page, page.query.window ?? summary.data?.window)),
    loaded(summary, (data) => [
      attention(data.alarms),
      h(".split.outcomes", outcomes(data), labelsCard(data)),
      agentsCard(data.agents),
      upstreamsCard(data.upstreams, page.query.window),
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

function labelsCard({ labels, runs, since, window }) {
  const row = ({ label, count }) =>
    h(
      "li",
      { key: label },
      h(
        "a",
        { href: link("runs", { label, since }) },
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
