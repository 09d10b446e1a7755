// Paste a payload and see the verdict that the gateway's classifier gives it.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { blank, button, card, labelBadge, notice, pageHead, quote, terms } from "../parts/basics.js";
import { field, submit } from "../parts/controls.js";
import { evidence } from "../parts/verdict.js";
import { evidenceMeaning, labelTitle } from "../parts/words.js";

// Each example carries its own status and headers, so nothing of it is left when another payload takes its place.
const response = (head, error) => `${head}\n\n${JSON.stringify({ error }, null, 2)}`;
const EXAMPLES = {
  "Spent quota": response("HTTP/2 429", {
    code: "insufficient_quota",
    message: "You exceeded your current quota.",
  }),
  Throttle: response("HTTP/2 429\nretry-after: 20", {
    type: "rate_limit_error",
    message: "Too many requests per minute.",
  }),
  "Vague text": "fetch failed: no auth available",
};

function parseHeaders(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const [, name, value] = /^\s*([^\s:]+)\s*:(.*)$/s.exec(line) ?? [];
      if (!name) throw new Error(`“${line.trim()}” is not a header. Write each as Name: value.`);
      return [name, value.trim()];
    }),
  );
}

function verdictFacts(verdict) {
  const yesOrNo = (flag) => (flag ? "Yes" : "No");
  return terms("dl.facts", [
    ["Kind", verdict.kind],
    ["Evidence", evidence(verdict.evidence)],
    ["Cuts the agent's retries short", yesOrNo(verdict.stop)],
    ["Retryable", yesOrNo(verdict.retryable)],
    ["Retry after", typeof verdict.retry_after === "number" && duration(verdict.retry_after)],
  ]);
}

export function classify(page) {
  const action = new Action(page.redraw);
  let verdict = null;

  async function send({ payload, status, headers }) {
    verdict = null;
    verdict = await api.classify({
      payload,
      headers: parseHeaders(headers),
      ...(status && { status: Number(status) }),
    });
  }

  const example = ([name, payload]) =>
    button(
      name,
      ({ target: { form } }) => {
        form.reset();
        form.elements.payload.value = payload;
        form.requestSubmit();
      },
      { look: "little", "aria-disabled": String(action.busy) },
    );

  const form = () =>
    h(
      "form.card",
      action.form(send),
      h(
        ".card-body.stack",
        field(
          "payload",
          "Payload",
          "An error as JSON or text, a response as curl -i prints it, a Python traceback or a log line. It is not stored.",
          (props) => h("textarea.control.mono", { ...props, rows: 12, spellcheck: "false" }),
        ),
        h(
          ".http-fields",
          field("status", "HTTP status", null, (props) =>
            h("input.control.mono", {
              ...props,
              type: "number",
              min: 100,
              max: 599,
              placeholder: "optional",
            }),
          ),
          field("headers", "Headers", null, (props) =>
            h("textarea.control.mono", {
              ...props,
              rows: 2,
              spellcheck: "false",
              placeholder: "Name: value",
            }),
          ),
        ),
        action.error && notice(action.error.message),
      ),
      h(
        ".card-foot",
        h(".row.wraps", h("span.faint.small", "Try"), Object.entries(EXAMPLES).map(example)),
        h("span.push"),
        submit("Classify", action),
      ),
    );

  const result = () =>
    verdict
      ? h(
          ".card-body.stack",
          h(
            ".row.wraps",
            h("h3.verdict-title", labelTitle(verdict.label)),
            labelBadge(verdict.label, verdict.retryable ? "warn" : "bad"),
          ),
          verdictFacts(verdict),
          h("figure", h("figcaption.caption", "Detail"), quote(verdict.detail, "Detail of the verdict")),
          evidenceMeaning(verdict.evidence) &&
            h("", h("p.caption", "The evidence"), h("p", `${evidenceMeaning(verdict.evidence)}.`)),
        )
      : blank("classify", "No verdict yet", "Paste a payload, or try an example.");

  const draw = () => [
    pageHead("Classify", "See what stopline makes of a failure. Runs, CI and the relay all use this rule."),
    h(".split", form(), card("Verdict", null, h("", { "aria-live": "polite" }, result()))),
  ];

  return { title: () => "Classify", draw };
}
