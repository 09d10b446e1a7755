// The parts of a verdict that several views show.

import { h } from "../lib/dom.js";
import { evidenceMeaning } from "./words.js";

export const evidence = (value) => h("span", { title: evidenceMeaning(value) }, value);
export const stated = (failure) => h("p.soft.stated", `(agent stated: ${failure.agent_stated})`);
