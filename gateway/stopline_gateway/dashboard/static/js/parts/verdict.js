// The parts of a verdict that several views show.

import { h } from "../lib/dom.js";
import { evidenceMeaning } from "./words.js";

export const evidence = (value) => h("span", { title: evidenceMeaning(value) }, value);

/** What the agent itself said of a failure, if the detail does not already say it. */
export const stated = ({ agent_stated: words, detail }) =>
  words && !detail.includes(words) && h("p.soft.stated", `(agent stated: ${words})`);

/** Advice names a setting in backticks. */
export const adviceText = (text) =>
  h(
    "p.wrap",
    text.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? h("code", piece) : piece)),
  );
