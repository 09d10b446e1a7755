// What happened in each attempt, in order, as the run's events tell it: text, tool calls and verdicts.

export class RunHistory {
  usage = null; // of the run so far, which is newer than its record's
  calls = new Map(); // by number
  trouble = null; // the latest verdict on the root, until the agent gets on again
  stopSeconds = new Map();
  #entries = new Map(); // by attempt

  take(event) {
    // A run that probed a held agent in vain goes back to the queue, and numbers its attempts anew.
    if (event.type === "run.queued") [this.#entries, this.stopSeconds].forEach((map) => map.clear());
    if (event.type === "answer") this.#write(event);
    if (event.tool_call) this.#call(event.tool_call);
    if (event.type === "verdict" && event.failure) this.#judge(event);
    if (event.usage) this.usage = event.usage;
    if (["run.queued", "answer", "tool.started"].includes(event.type)) this.trouble = null;
    if (typeof event.stop_seconds === "number") this.stopSeconds.set(event.attempt, event.stop_seconds);
  }

  /** A run from CI has no events but its last, so only its record knows its calls. */
  takeRecord(record) {
    for (const call of record.tool_calls ?? []) if (record.ended_at) this.#call(call);
  }

  entriesOf(attempt) {
    if (!this.#entries.has(attempt)) this.#entries.set(attempt, []);
    return this.#entries.get(attempt);
  }

  #write({ attempt, at, text = "" }) {
    const entries = this.entriesOf(attempt);
    if (entries.at(-1)?.kind !== "text") {
      if (!text.trim()) return;
      entries.push({ kind: "text", at, pieces: [], length: 0 });
    }
    const entry = entries.at(-1);
    entry.pieces.push(text);
    entry.length += text.length;
    entry.drawn = null;
  }

  #call(call) {
    if (!this.calls.has(call.number)) {
      this.calls.set(call.number, { kind: "call", at: call.started_at });
      this.entriesOf(call.attempt).push(this.calls.get(call.number));
    }
    Object.assign(this.calls.get(call.number), { call, drawn: null });
  }

  /** An agent that retries by itself reports the same thing many times over, and then as its final error. */
  #judge(event) {
    if (!event.descendant && event.source !== "warning") this.trouble = event;
    const entries = this.entriesOf(event.attempt);
    const last = entries.at(-1);
    const repeated = last?.kind === "verdict" && gist(last) === gist(event);
    if (!repeated) return entries.push({ ...event, kind: "verdict", times: 1 });
    const times = last.times + Number(last.source === event.source);
    Object.assign(last, event, { at: last.at, times, drawn: null });
  }
}

const gist = ({ failure, descendant }) => JSON.stringify([failure.label, failure.detail, descendant]);

/** The last `characters` of a text entry, without joining all of it. */
export function endOf({ pieces }, characters) {
  let first = pieces.length;
  for (let length = 0; first > 0 && length < characters;) length += pieces[--first].length;
  return pieces.slice(first).join("").slice(-characters);
}
