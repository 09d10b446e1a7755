// One run: why it ended and what to do next, then how it got there.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, plural, secondsBetween } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { link } from "../lib/router.js";
import {
  badge,
  button,
  commandError,
  excerpt,
  labelBadge,
  loaded,
  meta,
  quote,
  stateIcon,
  time,
} from "../parts/basics.js";
import { copier } from "../parts/copying.js";
import { icon } from "../parts/icons.js";
import { verdictFacts } from "../parts/verdict.js";
import { isActive, labelTitle, runTitle, stateLook } from "../parts/words.js";
import { deadEnd } from "./dead-ends.js";
import { AnswerCard } from "./run-answer.js";
import { attemptsCard, stated } from "./run-attempts.js";
import { sideCards } from "./run-details.js";
import { RunFollower } from "./run-follower.js";
import { RunHistory } from "./run-history.js";
import { timeline } from "./run-timeline.js";

export function run(page) {
  const id = page.path.slice("runs/".length);
  const record = new Resource(page, (signal) => api.run(id, signal));
  const history = new RunHistory();
  const cancelling = new Action(page.redraw);
  const copyButton = copier(page.redraw);
  const answer = new AnswerCard(history, copyButton);

  const follower = new RunFollower(id, page, {
    onEvent: (event) => history.take(event),
    onRecord: (latest) => record.settle(latest),
  });

  function cancelButton() {
    const { busy } = cancelling;
    const cancel = () => cancelling.run(() => api.cancel(id).finally(() => follower.refresh()));
    return button(busy ? "Cancelling…" : "Cancel run", cancel, {
      look: "bad",
      iconName: "stop",
      "aria-disabled": String(busy),
    });
  }

  function head(current) {
    const cancellable = isActive(current) && page.mayRun;
    return h(
      ".run-head",
      h(
        "nav.row.faint.small",
        { "aria-label": "Breadcrumb" },
        h("a.link", { href: link("runs") }, "Runs"),
        icon("right"),
        h("span.mono.clip", id),
        copyButton("id", id),
      ),
      h(".page-head", heading(current), cancellable && cancelButton()),
    );
  }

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
      isActive(current) && commandError(cancelling, "The run", "cancelled"),
      h(
        ".split.run-columns",
        h(
          ".stack",
          current.failure && why(current),
          isActive(current) && history.standing && latestVerdict(history.standing),
          timeline(current, history),
          answer.draw(current),
          current.attempts.length > 0 && attemptsCard(current, history),
        ),
        h(".stack", sideCards(current)),
      ),
    ]);
  }

  return {
    title: () =>
      record.data ? `${stateLook(record.data.state).text}: ${runTitle(record.data).slice(0, 60)}` : "Run",
    draw,
    drawn: () => answer.keepAtEnd(),
    onChange: (change) => change.run === id && follower.refresh(),
    refresh: () => record.error?.status !== 404 && follower.refresh(),
  };
}

function heading(current) {
  const { started_at: startedAt, ended_at: endedAt, attempts } = current;
  return h(
    ".run-heading",
    h(".row.run-title", stateIcon(current.state), h("h1", runTitle(current))),
    h(
      ".row",
      h("span.row", { role: "status" }, badge(stateLook(current.state))),
      meta(
        `agent ${current.agent}`,
        ["created ", time(current.created_at)],
        startedAt && `${endedAt ? "took" : "running for"} ${duration(secondsBetween(startedAt, endedAt))}`,
        attempts.length > 1 && plural(attempts.length, "attempt"),
      ),
    ),
  );
}

/** Why a run that is still going may look stuck. */
function latestVerdict({ at, failure }) {
  return h(
    "section.notice.warn",
    { "aria-label": "Latest verdict" },
    icon("alert"),
    h(
      ".verdict-text",
      h("p", "Latest verdict: ", h("strong", labelTitle(failure.label)), ", ", time(at)),
      excerpt(failure.detail),
    ),
  );
}

function why({ state, failure, advice }) {
  const { tone } = stateLook(state);
  return h(
    "section.card.why",
    { class: tone, "aria-label": "Why it ended" },
    h(
      ".card-body.stack.tight",
      h(
        ".row.wraps",
        h("h2.wrap", labelTitle(failure.label)),
        labelTitle(failure.label) !== failure.label && state === "failed" && labelBadge(failure.label, tone),
      ),
      quote(failure.detail, "Detail of the failure"),
      failure.agent_stated && stated(failure),
      failure.kind && verdictFacts(failure),
    ),
    advice && h(".next-step", icon("next"), h("", h("h3", "What to do next"), h("p.wrap", advice))),
  );
}
