// Form fields, filters and paging.

import { h } from "../lib/dom.js";
import { go, link } from "../lib/router.js";
import { button } from "./basics.js";
import { icon } from "./icons.js";
import { windowName } from "./words.js";

/** `control(props)` draws the input, with the props that tie it to its label and hint. */
export function field(name, label, hint, control) {
  return h(
    ".field",
    h("label", { for: name }, label),
    control({ id: name, name, "aria-describedby": hint && `${name}-hint` }),
    hint && h("p.faint.small.wrap", { id: `${name}-hint` }, hint),
  );
}

export function select(options, props, look) {
  const choices = options.map(([value, text]) => h("option", { key: value, value }, text));
  return h("span.select", { class: look }, h("select.control", props, choices), icon("down"));
}

export function submit(text, action, look = "primary") {
  return h("button.button", { class: look, type: "submit", "aria-disabled": String(action.busy) }, text);
}

/** The address of this view with some of its query changed. A change of filter starts from the first page. */
export const changed = (page, changes) => link(page.path, { ...page.query, cursor: null, ...changes });

/** A select that is kept in the URL. A value from the URL that it does not offer is added to it. */
export function filter(page, name, label, everything, options) {
  const value = page.query[name] ?? "";
  const offered = [["", everything], ...options];
  if (!offered.some(([known]) => known === value)) offered.push([value, value]);
  const onchange = (event) => go(changed(page, { [name]: event.target.value || null }));
  return select(offered, { value, onchange, "aria-label": label }, value && "chosen");
}

/** A filter that only a link sets. A click drops its `names` from the URL. */
export function chip(page, text, ...names) {
  const href = changed(page, Object.fromEntries(names.map((name) => [name, null])));
  return h("a.button.chip", { href, title: "Remove this filter" }, h("span.clip", text), icon("close"));
}

export function windowPicker(page, current) {
  const segment = (window) =>
    h(
      "a",
      {
        href: changed(page, { window }),
        "aria-current": window === current && "true",
        title: `The last ${windowName(window)}`,
      },
      window,
    );
  return h("nav.segments", { "aria-label": "Time window" }, windowName.known.map(segment));
}

// Cursors only lead to older pages, so the way back is remembered here. It outlasts a visit to a run.
const newerThan = new Map();

export function pager(page, shown, next) {
  const { cursor } = page.query;
  const turn = (to) => {
    addEventListener("hashchange", () => scrollTo(0, 0), { once: true }); // after the old place is noted
    go(changed(page, { cursor: to }));
  };
  const older = () => {
    newerThan.set(next, cursor);
    turn(next);
  };
  return h(
    "nav.card-foot",
    { "aria-label": "Pages" },
    h("span.faint.small", shown),
    h("span.push"),
    (cursor || next) && [
      button("Newer", () => turn(newerThan.get(cursor)), {
        look: "little",
        iconName: "left",
        disabled: !cursor,
      }),
      button(["Older", icon("right")], older, { look: "little", disabled: !next }),
    ],
  );
}
