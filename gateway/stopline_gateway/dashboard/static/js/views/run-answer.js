// A run's answer. While it is being written, the card follows its end unless the reader has scrolled away.

import { h } from "../lib/dom.js";
import { card, quote } from "../parts/basics.js";

const NEAR_THE_END = 24;

export class AnswerCard {
  #history;
  #copyButton;
  #following = true;

  constructor(history, copyButton) {
    this.#history = history;
    this.#copyButton = copyButton;
  }

  draw(run) {
    const live = run.state === "running";
    const partial = run.answer === null;
    const text = partial ? this.#history.answer : run.answer;
    if (!text && !live) return null;
    const remark = partial
      ? this.#history.answerTrimmed && "Only its end is shown"
      : run.answer_cut && "Only its start was kept";
    const onscroll = ({ target }) => {
      this.#following = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_THE_END;
    };
    return card(
      partial && !live ? "Unfinished answer" : "Answer",
      h(".row.faint.small", remark, text && this.#copyButton("answer", text)),
      text
        ? quote(text, "Text of the answer", { class: live ? "answer live" : "answer", onscroll })
        : h("p.card-body.faint", "Waiting for the agent's first words…"),
    );
  }

  keepAtEnd() {
    const box = this.#following && document.querySelector(".answer.live");
    if (box) box.scrollTop = box.scrollHeight;
  }
}
