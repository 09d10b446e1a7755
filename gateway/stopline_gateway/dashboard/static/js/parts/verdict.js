// A verdict's fields, as the run page and the classifier both show them.

import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { terms } from "./basics.js";
import { evidenceMeaning } from "./words.js";

export const evidence = (value) => h("span", { title: evidenceMeaning(value) }, value);

export function verdictFacts(verdict) {
  const yesOrNo = (flag) => (flag ? "Yes" : "No");
  return terms("dl.facts", [
    ["Kind", verdict.kind],
    ["Evidence", evidence(verdict.evidence)],
    ["Stops the run", yesOrNo(verdict.stop)],
    ["Retryable", yesOrNo(verdict.retryable)],
    ["Retry after", typeof verdict.retry_after === "number" && duration(verdict.retry_after)],
  ]);
}
