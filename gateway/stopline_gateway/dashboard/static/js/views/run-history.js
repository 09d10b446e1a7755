// What a run's events add to its record: the answer as it is written, and every verdict. Both are bounded.

const ANSWER_CHARACTERS = 200_000;
const MOST_VERDICTS = 200;

export class RunHistory {
  answer = "";
  answerTrimmed = false;
  verdicts = [];
  verdictsDropped = 0;
  stopSeconds = new Map();
  standing = null; // the latest verdict on the root, until the agent writes again

  take(event) {
    if (event.type === "attempt.started") Object.assign(this, { answer: "", answerTrimmed: false });
    if (event.type === "answer") this.#write(event.text ?? "");
    if (event.type === "verdict" && event.failure) this.#judge(event);
    if (typeof event.stop_seconds === "number") this.stopSeconds.set(event.attempt, event.stop_seconds);
  }

  #write(text) {
    this.standing = null;
    this.answer += text;
    if (this.answer.length <= ANSWER_CHARACTERS) return;
    this.answer = this.answer.slice(-ANSWER_CHARACTERS / 2);
    this.answerTrimmed = true;
  }

  #judge(event) {
    if (!event.descendant && event.source !== "warning") this.standing = event;
    this.verdicts.push(event);
    if (this.verdicts.length <= MOST_VERDICTS) return;
    this.verdicts.shift();
    this.verdictsDropped += 1;
  }

  verdictsOf(attempt) {
    return this.verdicts.filter((verdict) => verdict.attempt === attempt.number);
  }
}
