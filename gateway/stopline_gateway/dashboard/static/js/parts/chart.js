// Stacked columns over time, with axes and a tooltip that the pointer or the arrow keys move.

import { h } from "../lib/dom.js";
import { clock, compact, date, millis, dayAndClock, number } from "../lib/format.js";

const DAY = 86_400;

/** Round steps that reach `largest` in at most `most` of them. */
function scale(largest, most = 4) {
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(largest / most)));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => size * most >= largest);
  return Array.from({ length: Math.max(2, Math.ceil(largest / step)) + 1 }, (_, index) => index * step);
}

/** Which buckets carry a label: about six, on round local times. */
function timeLabels(buckets, step) {
  const span = (buckets.length - 1) * step;
  const every = [600, 4 * 3600, DAY, 5 * DAY].find((size) => span / size <= 7) ?? span;
  const local = (start) => millis(start) / 1000 - new Date(start).getTimezoneOffset() * 60;
  return buckets
    .map(({ start }, index) => ({ index, start, round: ((local(start) % every) + every) % every < step }))
    .filter(({ index, round }) => round && index > 0)
    .map(({ index, start }) => ({
      index,
      text: every < DAY ? clock(start) : date(millis(start) + step * 500),
    }));
}

export class Chart {
  #redraw;
  #active = null;

  constructor(redraw) {
    this.#redraw = redraw;
  }

  /** `series` are `{key, text, tone}`, bottom first. `open({since, until})` is called for a chosen column. */
  draw({ name, buckets, step, series, empty, open }) {
    const total = (bucket) => series.reduce((sum, { key }) => sum + bucket[key], 0);
    const largest = Math.max(...buckets.map(total));
    const ticks = scale(largest || 4);
    const top = ticks.at(-1);
    const across = (index) => `${(100 * (index + 0.5)) / buckets.length}%`;
    const active = buckets[this.#active];
    // The first period may be short, and the last is still open.
    const period = (bucket) => ({ since: bucket.start, until: buckets[buckets.indexOf(bucket) + 1]?.start });
    const choose = () => active && total(active) > 0 && open?.(period(active));
    const point = ({ currentTarget, clientX }) => {
      const box = currentTarget.getBoundingClientRect();
      this.#activate(Math.floor(((clientX - box.left) / box.width) * buckets.length), buckets);
    };
    const onkeydown = (event) => {
      const at = this.#active ?? buckets.length;
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: buckets.length }[event.key];
      if (event.key === "Enter") choose();
      if (event.key === "Escape") this.#activate(null);
      if (to === undefined) return;
      event.preventDefault();
      this.#activate(to, buckets);
    };
    const column = (bucket, index) =>
      h(
        ".column",
        { class: index === this.#active && "active" },
        series.map(
          ({ key, tone }) =>
            bucket[key] > 0 && h("span", { class: tone, style: `height:${(100 * bucket[key]) / top}%` }),
        ),
      );
    return h(
      ".chart",
      h(
        ".chart-scale",
        { "aria-hidden": "true" },
        ticks.map((tick) => h("span", { style: `bottom:${(100 * tick) / top}%` }, compact(tick))),
      ),
      h(
        ".plot",
        {
          class: open && active && total(active) > 0 && "openable",
          tabindex: 0,
          role: "group",
          "aria-label": `${name}. The arrow keys move through time.`,
          onpointermove: point,
          onpointerdown: point,
          onpointerleave: (event) => event.pointerType === "mouse" && this.#activate(null),
          onblur: () => this.#activate(null),
          onclick: (event) => event.pointerType !== "touch" && choose(), // a tap only shows the tooltip
          onkeydown,
        },
        ticks.slice(1).map((tick) => h("span.rule", { style: `bottom:${(100 * tick) / top}%` })),
        buckets.map(column),
        !largest && h("p.plot-empty", empty),
        h(
          "",
          { "aria-live": "polite" },
          active &&
            tooltip(active, period(active), series, this.#active / buckets.length, across(this.#active)),
        ),
      ),
      h(
        ".chart-times",
        { "aria-hidden": "true" },
        timeLabels(buckets, step).map(({ index, text }) =>
          h("span", { style: `left:${across(index)}` }, text),
        ),
      ),
    );
  }

  #activate(index, buckets) {
    const active = index === null ? null : Math.max(0, Math.min(buckets.length - 1, index));
    if (active === this.#active) return;
    this.#active = active;
    this.#redraw();
  }
}

export function periodName({ since, until }) {
  if (!until) return `Since ${dayAndClock(since)}`;
  const sameDay = date(since) === date(until);
  return `${dayAndClock(since)} – ${sameDay ? clock(until) : `${date(until)}, ${clock(until)}`}`;
}

function tooltip(bucket, period, series, share, left) {
  return h(
    ".tooltip",
    { class: share > 0.5 && "flipped", style: `left:${left}` },
    h("strong", periodName(period)),
    series.map(({ key, text, tone }) =>
      h(
        "p.row",
        { class: tone },
        h("span.swatch"),
        h("span.soft", text),
        h("span.push", number(bucket[key])),
      ),
    ),
  );
}

/** The figures above a chart. Those with a tone are its legend. */
export function figures(items) {
  return h(
    "dl.figures",
    items.map(({ text, tone, value, href }) =>
      h(
        "",
        { class: tone },
        h("dt.row", tone && h("span.swatch"), text),
        h("dd", href ? h("a", { href }, value) : value),
      ),
    ),
  );
}

/** A row's history in little: the share of each period's total that is `failed`. */
export function trend(periods) {
  const largest = Math.max(1, ...periods.map(({ total }) => total));
  const bar = (value, tone) =>
    value > 0 && h("span", { class: tone, style: `height:${(100 * value) / largest}%` });
  return h(
    ".trend",
    { "aria-hidden": "true" },
    periods.map(({ total, failed }) => h(".column", bar(failed, "bad"), bar(total - failed, "neutral"))),
  );
}
