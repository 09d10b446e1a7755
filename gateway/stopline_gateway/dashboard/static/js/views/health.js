// The tables of agents and upstreams.

import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { link } from "../lib/router.js";
import { blank, card, count, health, labelBadge, table, time } from "../parts/basics.js";
import { trend } from "../parts/chart.js";
import { surfaceName } from "../parts/words.js";

const ended = ({ succeeded, failed, cancelled }) => succeeded + failed + cancelled;
export const failures = ({ retries, fallbacks, errors }) => retries + fallbacks + errors;
const nameLink = (name, href) => h("a.row-link.clip", { href, title: name }, name);

function lastFailure({ last_label: label, last_failed_at: at }) {
  return at
    ? h(".row.level", labelBadge(label, "neutral"), h("span.faint.small", time(at)))
    : h("span.faint", "–");
}

export function agentsCard(agents) {
  const columns = [
    ["Agent"],
    ["Health", "health-column"],
    ["Runs over time", "trend-column roomy-only"],
    ["Active", "number count-column wide-only"],
    ["Runs", "number count-column wide-only"],
    ["Success", "number count-column phone-last"],
    ["Last failure", "last-column"],
  ];
  const row = (agent) => ({
    key: `${agent.surface} ${agent.name}`,
    cells: [
      h(
        ".row.level",
        nameLink(agent.name, link("runs", { agent: agent.name, surface: agent.surface })),
        agent.surface === "gateway"
          ? h("span.faint.small.clip.fills.wide-only", agent.model)
          : h("span.badge.fixed", surfaceName(agent.surface)),
      ),
      health(agent.health),
      trend(agent.buckets.map((bucket) => ({ total: ended(bucket), failed: bucket.failed }))),
      count(agent.running + agent.queued),
      count(ended(agent)),
      percent(agent.succeeded, agent.succeeded + agent.failed),
      lastFailure(agent),
    ],
  });
  const none = blank("terminal", "No agents yet", [
    "Add an ",
    h("code", "[agents.NAME]"),
    " section to the config, or report from CI with ",
    h("code", "--report-to"),
    ".",
  ]);
  return card("Agents", null, agents.length ? table("Agents", columns, agents.map(row)) : none);
}

export function upstreamsCard(upstreams, window) {
  const columns = [
    ["Upstream"],
    ["Health", "health-column"],
    ["Failures over time", "trend-column roomy-only"],
    ["Retries", "number count-column wide-only"],
    ["Fallbacks", "number count-column wide-only"],
    ["Failures", "number count-column phone-last"],
    ["Last failure", "last-column"],
  ];
  const row = (upstream) => ({
    key: upstream.name,
    cells: [
      h(
        ".row.level",
        nameLink(upstream.name, link("relay", { upstream: upstream.name, window })),
        upstream.fallback.length > 0 &&
          h("span.faint.small.clip.fills.wide-only", `falls back to ${upstream.fallback.join(", ")}`),
      ),
      health(upstream.health),
      trend(upstream.buckets.map((bucket) => ({ total: failures(bucket), failed: bucket.errors }))),
      count(upstream.retries),
      count(upstream.fallbacks),
      count(failures(upstream)),
      lastFailure(upstream),
    ],
  });
  const none = blank("relay", "No relay traffic yet", [
    "Point an SDK or an agent at ",
    h("code", "/relay/UPSTREAM"),
    " on this gateway.",
  ]);
  return card("Upstreams", null, upstreams.length ? table("Upstreams", columns, upstreams.map(row)) : none);
}
