// A request that a person sets off, with the state that its button and form show.

export class Action {
  busy = false;
  error = null;
  #redraw;

  constructor(redraw) {
    this.#redraw = redraw;
  }

  async run(work) {
    if (this.busy) return;
    Object.assign(this, { busy: true, error: null });
    this.#redraw();
    try {
      await work();
    } catch (error) {
      this.error = error;
    }
    this.busy = false;
    this.#redraw();
  }

  /** The props of a form that hands its fields to `work`, on submit or on Ctrl+Enter. */
  form(work) {
    return {
      onsubmit: (event) => {
        event.preventDefault();
        const fields = Object.fromEntries(new FormData(event.currentTarget));
        this.run(() => work(fields));
      },
      onkeydown: (event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        event.currentTarget.requestSubmit();
      },
    };
  }
}
