// What needs a person now. The gateway decides that; this only words it.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dayAndClock, duration, millis, now, plural } from "../lib/format.js";
import { link, runLink } from "../lib/router.js";
import { button, commandError, emblem, meta, time } from "../parts/basics.js";
import { BulkResume, holdText } from "../parts/holds.js";
import { icon } from "../parts/icons.js";
import { adviceText } from "../parts/verdict.js";
import { labelTitle } from "../parts/words.js";

const FIRST_SHOWN = 4; // so that a bad day does not push the chart off the screen

const to = (href, text) => h("a.button.little", { href }, text);

export function attention(page, refresh) {
  const bulk = new BulkResume(page);
  const unpausing = new Action(page.redraw);

  function alarmRow(alarm, agents) {
    const { subject, name, surface, repository, label } = alarm;
    const agent = agents.find((each) => each.name === name && each.surface === surface);
    const counted = alarm.count > 0 && { state: "failed", label, ended_since: alarm.since };
    const filters = {
      agent: name,
      surface,
      ...counted,
      ...(surface === "action" && { repository: repository ?? "" }),
    };
    return row([subject, surface, name, repository, alarm.key, alarm.model, label].join(), {
      title: title(alarm),
      facts: label && facts(alarm, filters),
      text: [
        h("p.mono.soft.two-lines", { title: alarm.detail }, alarm.detail),
        alarm.advice && adviceText(alarm.advice),
        label && agent?.held && !agent.paused_at && h("p.wrap.hold", icon("pause"), holdText(agent)),
      ],
      actions:
        subject === "upstream"
          ? to(link("relay", { upstream: name }), "View upstream")
          : [
              alarm.run && to(runLink(alarm.run), "Latest run"),
              counted && surface === "gateway" && bulk.button(filters, "little"),
            ],
    });
  }

  function pausedRow(agent, since) {
    const filters = { agent: agent.name, surface: agent.surface, state: "failed", ended_since: since };
    const unpause = () => unpausing.run(() => api.unpause(agent.name).finally(refresh));
    return row(`paused ${agent.name}`, {
      title: h("h3.wrap", "Paused", h("span.joint", " agent "), agent.name),
      facts: meta(waiting(agent)),
      text: h("p.wrap", holdText(agent)),
      actions: [
        agent.failed > 0 && bulk.button(filters, "little"),
        page.session.role === "admin" && button("Unpause", unpause, { look: "little" }),
      ],
    });
  }

  return ({ alarms, agents, since }) => [
    bulk.outcome(),
    commandError(unpausing, "The agent", "unpaused"),
    attentionCard(
      [
        ...alarms.map((alarm) => alarmRow(alarm, agents)),
        ...agents.filter((agent) => agent.paused_at).map((agent) => pausedRow(agent, since)),
      ],
      alarms.length ? "bad" : "warn",
      page.session.caller ? "None of your agents is failing" : "No agent or upstream is failing",
    ),
  ];
}

function attentionCard(rows, tone, allClear) {
  const rest = rows.slice(FIRST_SHOWN);
  const more = h(
    "details.more-alarms",
    h("summary.row.link.small", h("span.fold", icon("down")), `${rest.length} more`),
    h("ul", rest),
  );
  return h(
    "section.card.attention",
    { "aria-label": "Needs attention", class: rows.length ? tone : "good" },
    rows.length
      ? [
          h("h2.row", icon("alert"), "Needs attention", h("span.tally", rows.length)),
          h("ul", rows.slice(0, FIRST_SHOWN)),
          rest.length > 0 && more,
        ]
      : h(
          ".row.all-clear",
          emblem("check"),
          h("", h("h2", "Nothing needs attention"), h("p.faint", `${allClear} right now.`)),
        ),
  );
}

const row = (key, { title, facts, text, actions }) =>
  h(
    "li.alarm",
    { key },
    h(".alarm-text", title, facts),
    h(".alarm-text", text),
    h(".row.wraps.alarm-actions", actions),
  );

function title({ subject, name, surface, label, repository }) {
  const where =
    subject === "upstream" ? " on upstream " : surface === "action" ? " for CI agent " : " for agent ";
  return h(
    "h3.wrap",
    label ? labelTitle(label) : "No run can start",
    h("span.joint", where),
    name,
    repository && [h("span.joint", " in "), repository],
  );
}

function facts(alarm, filters) {
  const resetsIn = alarm.resets_at && (millis(alarm.resets_at) - now()) / 1000;
  const failed =
    alarm.subject === "upstream"
      ? `${plural(alarm.count, "request")} met it`
      : h("a.link", { href: link("runs", filters) }, `${plural(alarm.count, "run")} failed`);
  return meta(
    ["since ", time(alarm.since, dayAndClock)],
    resetsIn > 0 && ["resets in ", time(alarm.resets_at, () => duration(resetsIn))],
    alarm.key && `key ${alarm.key}`,
    alarm.model && `model ${alarm.model}`,
    alarm.count > 0 && failed,
  );
}

const waiting = ({ name, queued }) =>
  h("a.link", { href: link("runs", { agent: name, state: "queued" }) }, `${plural(queued, "run")} waiting`);
