// What needs a person now. The gateway decides that; this only words it.

import { h } from "../lib/dom.js";
import { duration, millis, dayAndClock, now, plural } from "../lib/format.js";
import { link, runLink } from "../lib/router.js";
import { emblem, labelBadge, meta, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { labelTitle } from "../parts/words.js";

const FIRST_SHOWN = 4; // so that a bad day does not push the chart off the screen

export function attention(alarms, { linked = true } = {}) {
  const list = (some) =>
    h(
      "ul",
      some.map((alarm) => alarmRow(alarm, linked)),
    );
  const rest = alarms.slice(FIRST_SHOWN);
  const more = h(
    "details.more-alarms",
    h("summary.row.link.small", h("span.fold", icon("down")), `${rest.length} more`),
    list(rest),
  );
  return h(
    "section.card.attention",
    { "aria-label": "Needs attention", class: alarms.length ? "bad" : "good" },
    alarms.length
      ? [
          h("h2.row", icon("alert"), "Needs attention", h("span.tally", alarms.length)),
          list(alarms.slice(0, FIRST_SHOWN)),
          rest.length > 0 && more,
        ]
      : h(
          ".row.all-clear",
          emblem("check"),
          h(
            "",
            h("h2", "Nothing needs attention"),
            h("p.faint", "No agent or upstream is failing right now."),
          ),
        ),
  );
}

function alarmRow(alarm, linked) {
  const { subject, name, surface, label, detail, advice } = alarm;
  const upstream = subject === "upstream";
  const named = label && labelTitle(label) !== label;
  const where = upstream ? " on upstream " : surface === "action" ? " for CI agent " : " for agent ";
  const toll = upstream
    ? `${plural(alarm.count, "request")} failed`
    : `${plural(alarm.count, "run")} ${alarm.stop ? "stopped" : "failed"}`;
  const resetsIn = alarm.resets_at && (millis(alarm.resets_at) - now()) / 1000;
  return h(
    "li.alarm",
    { key: [subject, surface, name, label].join() },
    h(
      ".alarm-text",
      h(
        ".row.wraps",
        h("h3.wrap", label ? labelTitle(label) : "No run can start", h("span.joint", where), name),
        named && h("span.row.wide-only", labelBadge(label)),
      ),
      label &&
        meta(
          ["since ", time(alarm.since, dayAndClock)],
          resetsIn > 0 && ["resets in ", time(alarm.resets_at, () => duration(resetsIn))],
          toll,
          alarm.repository && `last in ${alarm.repository}`,
        ),
    ),
    h("p.mono.soft.two-lines.alarm-detail", { title: detail }, detail),
    advice && h("p.wrap.advice", advice),
    linked && h(".row.alarm-actions", links(alarm)),
  );
}

function links({ subject, name, surface, label, run }) {
  const to = (href, text) => h("a.button.little", { href }, text);
  if (subject === "upstream") return to(link("relay", { upstream: name }), "View failures");
  return [
    run && to(runLink(run), "Latest run"),
    to(link("runs", { agent: name, surface, label }), "View runs"),
  ];
}
