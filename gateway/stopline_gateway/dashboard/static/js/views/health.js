// The overview's tables of agents, callers and upstreams.

import { h } from "../lib/dom.js";
import { compact, number, percent, tokens } from "../lib/format.js";
import { link } from "../lib/router.js";
import { blank, card, count, labelBadge, status, table, time } from "../parts/basics.js";
import { trend } from "../parts/chart.js";
import { holdText } from "../parts/holds.js";
import { healthLook, surfaceName } from "../parts/words.js";
import { unservedCell } from "./relay-stories.js";

const ended = ({ succeeded, failed, cancelled }) => succeeded + failed + cancelled;
const nameLink = (name, href) => h("a.row-link.clip", { href, title: name }, name);
const listed = (value, query) =>
  value ? h("a.cell-link", { href: link("runs", query) }, number(value)) : count(0);

const TOTALS = [
  ["Ended", "number count-column wide-only"],
  ["Rescued", "number count-column wide-only"],
  ["Tokens", "number count-column roomy-only"],
  ["Success", "number count-column phone-last"],
];
const totals = (row, query) => [
  listed(ended(row), query),
  listed(row.rescued, { ...query, rescued: true }),
  count(tokens(row), compact),
  percent(row.succeeded, row.succeeded + row.failed),
];

function lastFailure({ last_label: label, last_failed_at: at }) {
  return at
    ? h(".row.level", labelBadge(label, "neutral"), h("span.faint.small", time(at)))
    : h("span.faint", "–");
}

export function agentsCard({ agents, since }) {
  const columns = [
    ["Agent"],
    ["Health", "health-column"],
    ["Runs over time", "trend-column roomy-only"],
    ["Active", "number count-column wide-only"],
    ...TOTALS,
    ["Last failure", "last-column"],
  ];
  const row = (agent) => {
    const its = { agent: agent.name, surface: agent.surface };
    const standing = agent.paused_at ? "paused" : agent.held ? "held" : agent.health;
    return {
      key: `${agent.surface} ${agent.name}`,
      cells: [
        h(
          ".row.level",
          nameLink(agent.name, link("runs", its)),
          agent.surface === "gateway"
            ? h("span.faint.small.clip.fills.wide-only", agent.model)
            : h("span.badge.fixed", surfaceName(agent.surface)),
        ),
        status(healthLook(standing), holdText(agent)),
        trend(agent.buckets.map((bucket) => ({ total: ended(bucket), failed: bucket.failed }))),
        listed(agent.running + agent.queued, { ...its, state: "active" }),
        ...totals(agent, { ...its, ended_since: since }),
        lastFailure(agent),
      ],
    };
  };
  const none = blank("terminal", "No agents yet", [
    "Add an ",
    h("code", "[agents.NAME]"),
    " section to the config, or report from CI with ",
    h("code", "--report-to"),
    ".",
  ]);
  return card("Agents", null, agents.length ? table("Agents", columns, agents.map(row)) : none);
}

export function callersCard({ callers, since }) {
  const row = (caller) => ({
    key: caller.name,
    cells: [
      h(".row", nameLink(caller.name, link("runs", { caller: caller.name }))),
      ...totals(caller, { caller: caller.name, ended_since: since }),
    ],
  });
  return card("Callers", null, table("Callers", [["Caller"], ...TOTALS], callers.map(row)));
}

export function upstreamsCard({ upstreams, window }) {
  const columns = [
    ["Upstream"],
    ["Health", "health-column"],
    ["Requests", "number count-column wide-only"],
    ["Elsewhere", "number count-column wide-only"],
    ["Not served", "number count-column phone-last"],
    ["Last failure", "last-column"],
  ];
  const row = ({ name, fallback, requests, ...upstream }) => ({
    key: name,
    cells: [
      h(
        ".row.level",
        nameLink(name, link("relay", { upstream: name, window })),
        fallback.length > 0 &&
          h("span.faint.small.clip.fills.wide-only", `falls back to ${fallback.join(", ")}`),
      ),
      status(healthLook(upstream.health)),
      count(requests.total),
      percent(requests.diverted, requests.total),
      unservedCell(requests, { upstream: name, window }),
      lastFailure(upstream),
    ],
  });
  return card("Upstreams", null, table("Upstreams", columns, upstreams.map(row)));
}
