// Why an agent's queued runs wait, and the buttons that set work going again.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dayAndClock, duration, millis, now, plural } from "../lib/format.js";
import { link } from "../lib/router.js";
import { button, commandError, notice } from "./basics.js";
import { labelTitle } from "./words.js";

/** `agent` is a row of the summary or of the list of agents. */
export function holdText({ paused_at: pausedAt, held } = {}) {
  if (pausedAt)
    return `Paused by an operator at ${dayAndClock(pausedAt)}. Its runs wait until it is unpaused.`;
  if (!held) return null;
  const seconds = Math.ceil((millis(held.next_probe) - now()) / 1000);
  const probe = seconds > 0 ? `One tries the provider in ${duration(seconds)}` : "The next one tries the provider";
  return `Held since ${dayAndClock(held.since)}: ${labelTitle(held.failure.label).toLowerCase()}. Its runs wait until ${dayAndClock(held.until)} at the latest. ${probe}.`;
}

export function holdNotice(agent) {
  const text = holdText(agent);
  return text && notice(`This run waits for its agent. ${text}`, "busy");
}

/** Resumes every failed run that some filters match. That spends tokens, so it asks first. */
export class BulkResume {
  #page;
  #action;
  #asking = null;
  #result = null;

  constructor(page) {
    this.#page = page;
    this.#action = new Action(page.redraw);
  }

  button(filters, look) {
    if (!this.#page.mayRun) return null;
    const name = JSON.stringify(filters);
    const ask = (what) => {
      this.#asking = what;
      this.#page.redraw();
    };
    if (this.#asking !== name) return button("Resume failed runs", () => ask(name), { look, key: "resume" });
    const send = () =>
      this.#action.run(async () => {
        this.#result = null;
        this.#result = await api.resumeAll(filters).finally(() => ask(null));
      });
    return [
      button("Yes, resume them", send, {
        look: `${look} primary`,
        key: "resume",
        "aria-disabled": String(this.#action.busy),
      }),
      button("Not now", () => ask(null), { look }),
    ];
  }

  outcome() {
    return commandError(this.#action, "The work", "resumed") ?? (this.#result && resumed(this.#result));
  }
}

function resumed({ resumed: started, skipped, more }) {
  if (!started.length && !skipped.length)
    return notice("Each of those runs has already been resumed.", "neutral");
  const sentences = [
    `Resumed ${plural(started.length, "run")}.`,
    skipped.length > 0 &&
      `${plural(skipped.length, "run")} could not be, the first because ${skipped[0].reason}.`,
    more && "More remain: resume them again.",
  ];
  const show = h("a.button.little", { href: link("runs", { state: "active" }) }, "Show active runs");
  return notice(sentences.filter(Boolean).join(" "), skipped.length ? "warn" : "good", show);
}
