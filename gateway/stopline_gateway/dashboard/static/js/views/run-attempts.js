// Each attempt: the verdicts reached during it, how it ended, what was decided, and its stderr.

import { h } from "../lib/dom.js";
import { duration, instant, plural, secondsBetween } from "../lib/format.js";
import { badge, card, excerpt, labelBadge, meta, quote, stateIcon, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { evidence } from "../parts/verdict.js";
import { decisionLook, sourceName } from "../parts/words.js";
import { attemptState } from "./run-timeline.js";

const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

export function attemptsCard(run, history) {
  const dropped =
    history.verdictsDropped > 0 &&
    h("span.faint.small", `${plural(history.verdictsDropped, "earlier verdict")} not shown`);
  return card(
    "Attempts",
    dropped,
    run.attempts.map((attempt) => attemptSection(attempt, run, history)),
  );
}

function attemptSection(attempt, run, history) {
  const { failure, number } = attempt;
  const entries = grouped(withEnding(history.verdictsOf(attempt), attempt));
  const stoppedIn = history.stopSeconds.get(number);
  return h(
    "details.attempt",
    { key: number, open: true },
    h(
      "summary.row",
      stateIcon(attemptState(attempt)),
      h("strong", `Attempt ${number}`),
      meta(
        duration(secondsBetween(attempt.started_at, attempt.ended_at)),
        typeof attempt.exit_code === "number" && `exit code ${attempt.exit_code}`,
        stoppedIn !== undefined && `stopped ${duration(stoppedIn)} after the evidence`,
        attempt.wait > 0 && `then a wait of ${duration(attempt.wait)}`,
      ),
      h("span.push.faint.fold", icon("down")),
    ),
    h(
      ".stack.tight.attempt-body",
      entries.length
        ? h(
            "ol.verdicts",
            entries.map((entry) => verdictRow(entry, run)),
          )
        : h("p.faint", attempt.ended_at ? "No failure was reported." : "No failure so far."),
      failure?.agent_stated && failure.agent_stated !== run.failure?.agent_stated && stated(failure),
      attempt.stderr &&
        h(
          "figure",
          h("figcaption.caption", "stderr"),
          quote(attempt.stderr.replace(TERMINAL_CODES, ""), `stderr of attempt ${number}`),
        ),
    ),
  );
}

export const stated = (failure) => h("p.soft.stated", `(agent stated: ${failure.agent_stated})`);

/** The attempt's failure is most often its last verdict, which then needs no second line. */
function withEnding(verdicts, { ended_at: at, failure, decision }) {
  if (!failure) return verdicts;
  const last = verdicts.at(-1);
  const same =
    last &&
    !last.descendant &&
    last.failure.label === failure.label &&
    last.failure.detail === failure.detail;
  return same ? [...verdicts.slice(0, -1), { ...last, decision }] : [...verdicts, { at, failure, decision }];
}

/** An agent that retries by itself reports the same thing many times over. */
function grouped(verdicts) {
  const gist = ({ failure, source, decision, descendant }) =>
    JSON.stringify([failure.label, failure.detail, source, decision, descendant]);
  const groups = [];
  for (const verdict of verdicts) {
    if (groups.length && gist(groups.at(-1)) === gist(verdict)) groups.at(-1).times += 1;
    else groups.push({ ...verdict, times: 1 });
  }
  return groups;
}

function verdictRow({ at, failure, source, descendant, decision, times }, run) {
  const look = decision && decisionLook(decision);
  const whose = descendant && (run.descendants.find(({ id }) => id === descendant)?.title || descendant);
  return h(
    "li",
    h("span.faint.small.verdict-time", at && time(at, instant)),
    h(
      ".verdict-text",
      h(
        ".row.level.wraps.small",
        labelBadge(failure.label, "neutral"),
        meta(
          failure.kind,
          ["evidence: ", evidence(failure.evidence)],
          source && sourceName(source),
          whose && `from “${whose}”`,
          failure.retry_after > 0 && `retry after ${duration(failure.retry_after)}`,
          times > 1 && `${times} times`,
        ),
      ),
      excerpt(failure.detail),
    ),
    look &&
      h(
        "span.row.verdict-decision",
        h("span.faint.row", icon("next"), h("span.unseen", "Decision:")),
        badge(look),
      ),
  );
}
