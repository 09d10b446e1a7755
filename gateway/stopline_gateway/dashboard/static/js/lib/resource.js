// A piece of the API's data that a view keeps current.

const LEAST_REST = 1000;
const REST_PER_EFFORT = 4; // a slow query, such as a search, is repeated less often

export class Resource {
  data = null;
  error = null;
  #fetch;
  #page;
  #request = null;
  #timer = null;
  #stale = false;

  constructor(page, fetch) {
    this.#page = page;
    this.#fetch = fetch;
    page.signal.addEventListener("abort", () => this.#stop());
    this.replace();
  }

  /** Fetch now, in place of any request that is under way. */
  async load() {
    this.#stop();
    const request = (this.#request = new AbortController());
    const began = performance.now();
    const outcome = await this.#fetch(request.signal).then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    if (request.signal.aborted) return;
    Object.assign(this, this.#page.waiting.has(this) && { data: null }, outcome);
    this.#page.waiting.delete(this);
    this.#page.redraw();
    this.#timer = setTimeout(
      () => {
        this.#request = null;
        if (this.#stale) this.load();
      },
      Math.max(LEAST_REST, REST_PER_EFFORT * (performance.now() - began)),
    );
  }

  /** The question has changed. The old answer stays while the new one loads, but never beside an error. */
  replace() {
    this.#page.waiting.add(this);
    this.load();
  }

  /** Fetch soon. Any number of calls during a request, or the rest after it, cost one more request. */
  refresh() {
    if (this.#request) this.#stale = true;
    else this.load();
  }

  /** Take data that came another way. */
  settle(data) {
    this.#stop();
    this.#request = null;
    this.#page.waiting.delete(this);
    Object.assign(this, { data, error: null });
  }

  #stop() {
    this.#request?.abort();
    clearTimeout(this.#timer);
    this.#stale = false;
  }
}
