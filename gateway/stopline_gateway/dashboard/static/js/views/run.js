// One run: how it ended and what to do next, then how it got there.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, plural, secondsBetween } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { link } from "../lib/router.js";
import { badge, loaded, meta, stateIcon, time } from "../parts/basics.js";
import { copier } from "../parts/copying.js";
import { holdNotice } from "../parts/holds.js";
import { icon } from "../parts/icons.js";
import { attemptCount, isRescued, runTitle, stateLook } from "../parts/words.js";
import { deadEnd } from "./dead-ends.js";
import { runCommands } from "./run-commands.js";
import { sideCards } from "./run-details.js";
import { RunFollower } from "./run-follower.js";
import { RunHistory } from "./run-history.js";
import { answerCard, outcome } from "./run-outcome.js";
import { Timeline } from "./run-timeline.js";

export function run(page) {
  const id = page.path.slice("runs/".length);
  const history = new RunHistory();
  const record = new Resource(page, (signal) => api.run(id, signal));
  const followUps = new Resource(page, (signal) => api.runs({ parent: id }, signal));
  const agents = new Resource(page, (signal) => api.agents(signal)); // they say why a run stays queued
  const follower = new RunFollower(id, page, {
    onEvent: (event) => history.take(event),
    onRecord(latest) {
      history.takeRecord(latest);
      record.settle(latest);
    },
  });
  const timeline = new Timeline(history, page.redraw);
  const commands = runCommands(id, page, () => follower.refresh());
  const copyButton = copier(page.redraw);

  const head = (current) =>
    h(
      ".run-head",
      h(
        "nav.row.faint.small",
        { "aria-label": "Breadcrumb" },
        h("a.link", { href: link("runs") }, "Runs"),
        icon("right"),
        h("span.mono.clip", id),
        copyButton("id", id),
      ),
      h(".page-head", heading(current), commands.buttons(current)),
    );

  function draw() {
    if (record.error?.status === 404) {
      return deadEnd(
        "search",
        "No such run",
        `The journal holds no run ${id}. It may have been pruned.`,
        h("a.button", { href: link("runs") }, "Show all runs"),
      );
    }
    return loaded(record, (current) => [
      head(current),
      commands.errors(current),
      h(
        ".split.run-columns",
        h(
          ".stack",
          current.state === "queued" &&
            holdNotice(agents.data?.agents.find(({ name }) => name === current.agent)),
          outcome(current, history.trouble),
          current.ended_at && current.answer && answerCard(current, copyButton),
          current.attempts.length > 0 && timeline.draw(current),
          commands.followUp(current),
        ),
        h(".stack", sideCards(current, history, followUps.data)),
      ),
    ]);
  }

  function refreshLaterRuns() {
    followUps.refresh();
    commands.refresh();
  }

  function refresh() {
    if (record.error?.status === 404) return;
    follower.refresh();
    refreshLaterRuns();
    if (record.data?.state === "queued") agents.refresh();
  }

  return {
    title: () =>
      record.data ? `${stateLook(record.data.state).text}: ${runTitle(record.data).slice(0, 60)}` : "Run",
    draw,
    onChange(change) {
      if (change.run === id) follower.refresh();
      if (change.record && record.data?.state === "queued") agents.refresh();
      if (change.parent === id) refreshLaterRuns();
    },
    refresh,
  };
}

function heading(current) {
  const { started_at: startedAt, ended_at: endedAt } = current;
  return h(
    ".run-heading",
    h(".row.run-title", stateIcon(current.state), h("h1", runTitle(current))),
    h(
      ".row.level.wraps",
      h(
        "span.row.level",
        { role: "status" },
        badge(stateLook(current.state)),
        isRescued(current) && badge({ text: "Rescued", tone: "busy" }),
      ),
      meta(
        `agent ${current.agent}`,
        ["created ", time(current.created_at)],
        startedAt && `${endedAt ? "took" : "running for"} ${duration(secondsBetween(startedAt, endedAt))}`,
        attemptCount(current) > 1 && plural(attemptCount(current), "attempt"),
      ),
    ),
  );
}
