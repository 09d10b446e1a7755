// Keeps reading a run's events until its end. Each read is a short request for what is new, since an open
// stream for each tab would use up the browser's connections.

import { recordUrl } from "../lib/api.js";
import { withQuery } from "../lib/router.js";
import { read } from "../lib/stream.js";

const WHILE_RUNNING = 400; // the shared stream leaves out text, so nothing else says that there is more
const LEAST_REST = 100;

export class RunFollower {
  #id;
  #page;
  #onEvent;
  #onRecord;
  #after = null;
  #record = null;
  #reading = false;
  #due = false;
  #timer = null;

  /** `onRecord` gets only the latest record of each read: a run's earlier records are history. */
  constructor(id, page, { onEvent, onRecord }) {
    this.#id = id;
    this.#page = page;
    this.#onEvent = onEvent;
    this.#onRecord = onRecord;
    page.waiting.add(this);
    this.refresh();
  }

  async refresh() {
    this.#due = this.#reading;
    if (this.#reading || this.#record?.ended_at || this.#page.signal.aborted) return;
    clearTimeout(this.#timer);
    this.#reading = true;
    const before = this.#after;
    // A failed read needs no message: the frame reports a lost connection, and the record a lost run.
    const whole = await this.#read().then(
      () => true,
      () => false,
    );
    this.#reading = false;
    if (whole && this.#record) this.#onRecord(this.#record);
    if (this.#page.waiting.delete(this) || this.#after !== before) this.#page.redraw();
    if (!document.hidden && (this.#due || this.#record?.state === "running"))
      this.#timer = setTimeout(() => this.refresh(), this.#due ? LEAST_REST : WHILE_RUNNING);
  }

  #read() {
    return read(withQuery(`${recordUrl(this.#id)}/events`, { follow: false, after: this.#after }), {
      signal: this.#page.signal,
      onEvent: (event, id) => {
        this.#after = id;
        this.#record = event.record ?? this.#record;
        this.#onEvent(event);
      },
    });
  }
}
