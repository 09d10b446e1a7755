// The story of a run: each attempt, why it was made, what happened in it, and what was decided at its end.

import { h } from "../lib/dom.js";
import { duration, millis, plural, secondsBetween, tokens } from "../lib/format.js";
import { badge, card, meta, quote } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { stated } from "../parts/verdict.js";
import { choiceWords, reasonWords } from "../parts/words.js";
import { entryRow, plain, row, showMore, verdictRow, waitRow } from "./run-entries.js";
import { attemptLook, strip } from "./run-strip.js";

const FIRST_ENTRIES = 40; // the last so many of each attempt
const MORE_ENTRIES = 500;
const FIRST_ATTEMPTS = 5; // at each end of a long outage

export class Timeline {
  #history;
  #redraw;
  #hidden = new Map(); // by attempt, once the reader has asked for more: how many entries stay folded
  #allAttempts = false;

  constructor(history, redraw) {
    this.#history = history;
    this.#redraw = redraw;
  }

  draw(run) {
    const { attempts } = run;
    const sections = (some) => some.map((attempt) => this.#attempt(attempt, run));
    const folded = this.#allAttempts ? 0 : attempts.length - 2 * FIRST_ATTEMPTS;
    const unfold = () => {
      this.#allAttempts = true;
      this.#redraw();
    };
    const unreported = run.surface === "action" && run.tool_counts?.total - run.tool_calls?.length;
    return card(
      "Timeline",
      unreported > 0 && h("span.faint.small", `${plural(unreported, "earlier tool call")} not reported`),
      strip(run),
      folded > 1
        ? [
            sections(attempts.slice(0, FIRST_ATTEMPTS)),
            h(".attempt.card-body", showMore(`${folded} more attempts`, unfold)),
            sections(attempts.slice(-FIRST_ATTEMPTS)),
          ]
        : sections(attempts),
    );
  }

  #attempt(attempt, run) {
    const { failure, number } = attempt;
    const rows = this.#rows(attempt, run);
    return h(
      "details.attempt",
      { key: number, open: true },
      heading(attempt, run, this.#history.stopSeconds.get(number)),
      h(
        ".stack.tight.attempt-body",
        rows.length > 0 && h("ol.entries", rows),
        !rows.length && !attempt.ended_at && h("p.faint", "Waiting for the agent's first words…"),
        failure && failure.agent_stated !== run.failure?.agent_stated && stated(failure),
        attempt.stderr && stderr(attempt, run),
      ),
    );
  }

  #rows(attempt, run) {
    const { number, failure, decision, ended_at: endedAt } = attempt;
    const entries = this.#history.entriesOf(number);
    // The attempt's failure is most often its last verdict, which then needs no second row.
    const last = entries.at(-1);
    const repeated = last?.kind === "verdict" && !last.descendant && same(last.failure, failure);
    const ending = { at: endedAt, ...(repeated && last), failure, decision };
    const first = this.#hidden.get(number) ?? Math.max(0, entries.length - FIRST_ENTRIES);
    const more = () => {
      this.#hidden.set(number, Math.max(0, first - MORE_ENTRIES));
      this.#redraw();
    };
    const next = run.attempts[run.attempts.indexOf(attempt) + 1];
    const omitted = next && next.number - number - 1;
    const waitEnded = omitted ? millis(endedAt) + attempt.wait * 1000 : (next?.started_at ?? run.ended_at);
    return [
      first > 0 && h("li", { key: "more" }, showMore(plural(first, "earlier step"), more)),
      ...entries
        .slice(first, repeated ? -1 : undefined)
        .map((entry, place) => entryRow(entry, first + place, run, this.#redraw)),
      failure && row("ending", ending.at, verdictRow(ending, run)),
      attempt.wait > 0 && row("wait", endedAt, waitRow(attempt, waitEnded)),
      omitted > 0 &&
        row("omitted", null, {
          mark: "again",
          content: h("p.soft", `${plural(omitted, "more attempt")} failed in the same way`),
        }),
    ].filter(Boolean);
  }
}

const same = (one, other) => one.label === other?.label && one.detail === other.detail;

/** Agents warn of many things, so it starts folded unless it may explain why the run ended. */
const stderr = (attempt, run) =>
  h(
    "details.stderr",
    { open: Boolean(run.failure) && attempt === run.attempts.at(-1) },
    h("summary.row.caption", h("span.fold", icon("down")), "stderr"),
    quote(plain(attempt.stderr), `stderr of attempt ${attempt.number}`, { class: "from-end" }),
  );

function heading(attempt, run, stoppedIn) {
  const { text, tone, icon: name } = attemptLook(attempt, run);
  const why = reasonWords(attempt.reason);
  const used = tokens(attempt.usage);
  return h(
    "summary.row",
    h("span.state", { class: tone, role: "img", "aria-label": text }, icon(name)),
    h(
      ".row.level.wraps",
      h("strong", `Attempt ${attempt.number}`),
      why && h("span.soft", why),
      choiceWords(attempt.changed).map((choice) => badge({ text: choice, tone: "busy" })),
      meta(
        duration(secondsBetween(attempt.started_at, attempt.ended_at ?? run.ended_at)),
        used !== null && plural(used, "token"),
        Boolean(attempt.exit_code) && `exit code ${attempt.exit_code}`,
        stoppedIn !== undefined && `stopped ${duration(stoppedIn)} after the evidence`,
      ),
    ),
    h("span.push.faint.fold", icon("down")),
  );
}
