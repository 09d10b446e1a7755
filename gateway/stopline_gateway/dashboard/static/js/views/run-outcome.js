// What a reader wants first: why the run ended, how it was rescued, or why it looks stuck. Then its answer.

import { h } from "../lib/dom.js";
import { dayAndClock, duration, plural } from "../lib/format.js";
import { card, excerpt, labelBadge, quote, terms, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { adviceText, evidence, stated } from "../parts/verdict.js";
import {
  attemptCount,
  choiceWords,
  endedByName,
  isRescued,
  labelTitle,
  reasonWords,
  stateLook,
} from "../parts/words.js";

export function outcome(run, trouble) {
  if (run.failure) return why(run);
  if (isRescued(run)) return rescue(run);
  return !run.ended_at && trouble && latestVerdict(trouble);
}

function why({ state, failure, advice, ended_by: endedBy, resets_at: resetsAt }) {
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
      stated(failure),
      failure.kind &&
        terms("dl.facts", [
          ["Kind", failure.kind],
          ["Evidence", evidence(failure.evidence)],
          ["Ended by", endedBy && endedByName(endedBy)],
          ["Resets", resetsAt && time(resetsAt, dayAndClock)],
          ["Retry after", !resetsAt && failure.retry_after > 0 && duration(failure.retry_after)],
        ]),
    ),
    advice && h(".next-step", icon("next"), h("", h("h3", "What to do next"), adviceText(advice))),
  );
}

function rescue(run) {
  const { attempts } = run;
  const setbacks = attempts
    .slice(0, -1)
    .map(({ failure, next_reason: next }) => (failure ? labelTitle(failure.label) : reasonWords(next)));
  const met = [...new Set(setbacks.filter(Boolean))].join("; ");
  const fallback = choiceWords(attempts.at(-1).changed).join(", ");
  return h(
    "section.notice.good",
    { "aria-label": "Rescued" },
    icon("succeeded"),
    h(
      "p",
      h("strong", `stopline finished this job in ${plural(attemptCount(run), "attempt")}`),
      fallback ? `, with ${fallback}.` : ".",
      met && ` On the way: ${met}.`,
    ),
  );
}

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

export function answerCard({ answer, answer_cut: cut }, copyButton) {
  return card(
    "Answer",
    h(".row.faint.small", cut && "Only its start was kept", copyButton("answer", answer)),
    quote(answer, "Text of the answer", { class: "answer" }),
  );
}
