// The small parts that views are made of.

import { h } from "../lib/dom.js";
import { ago, full, number } from "../lib/format.js";
import { icon } from "./icons.js";
import { stateLook } from "./words.js";

export function pageHead(title, subtitle, ...controls) {
  return h(".page-head", h("", h("h1", title), subtitle && h("p", subtitle)), controls);
}

export function card(title, corner, ...content) {
  return h("section.card", { "aria-label": title }, h("header.card-head", h("h2", title), corner), content);
}

export const badge = ({ text, tone }) => h("span.badge", { class: tone }, text);
export const labelBadge = (label, tone = "bad") => h("span.badge.mono", { class: tone, title: label }, label);
export const emblem = (name, tone) => h("span.emblem", { class: tone }, icon(name));
export const count = (value, format = number) =>
  h("span", { class: !value && "faint" }, value ? format(value) : "–");

export function stateIcon(state) {
  const { text, tone, icon: name } = stateLook(state);
  return h("span.state", { class: tone, role: "img", "aria-label": text, title: text }, icon(name));
}

export function status({ text, tone }, title) {
  return h(
    "span.row",
    { class: tone, title },
    h("span.dot"),
    h("span", { class: tone === "bad" ? "inked" : "soft" }, text),
  );
}

export const time = (at, format = ago) => h("time", { datetime: at, title: full(at) }, format(at));

/** Facts in a line, with dots between them. */
export const meta = (...items) =>
  h(
    "p.meta",
    items.map((item) => item && h("span", item)),
  );

/** Text from an agent or a provider. It can scroll, so the keyboard must reach it. */
export const quote = (text, name, props) =>
  h("pre.quote", { tabindex: 0, role: "group", "aria-label": name, ...props }, text);

const EXCERPT_CHARACTERS = 240;

/** A failure's detail in a list, folded if it is long. */
export function excerpt(text) {
  if (text.length <= EXCERPT_CHARACTERS) return h("p.mono.soft.wrap", text);
  return h("details.excerpt", h("summary", h("span.mono.soft.two-lines", text)));
}

export function terms(selector, pairs) {
  return h(
    selector,
    pairs.map(([term, value]) => value && h("", h("dt", term), h("dd", value))),
  );
}

export function notice(text, tone = "bad", action = null) {
  const urgent = tone === "bad" || tone === "warn";
  return h(
    ".notice",
    { class: tone, role: urgent ? "alert" : "status" },
    icon(urgent ? "alert" : "info"),
    h("p", text),
    action,
  );
}

/** Why a command failed. It says that nothing happened only where the gateway said so. */
export function commandError({ error }, subject, done) {
  if (!error) return null;
  if (!error.uncertain) return notice(`${subject} was not ${done}. ${error.message}`);
  const unknown = `It is not known whether ${subject.toLowerCase()} was ${done}.`;
  return notice(`${error.message} ${unknown} Trying again is safe: it cannot happen twice.`, "warn");
}

export function blank(name, title, text, action = null, tone = "neutral") {
  return h(".blank", emblem(name, tone), h("p.blank-title", title), text && h("p", text), action);
}

export function button(text, onclick, { look, iconName, ...props } = {}) {
  return h(
    "button.button",
    { type: "button", class: look, onclick, ...props },
    iconName && icon(iconName),
    text,
  );
}

export function iconButton(name, purpose, onclick, look = "") {
  return button(null, onclick, {
    look: `quiet square ${look}`,
    iconName: name,
    "aria-label": purpose,
    title: purpose,
  });
}

/** `columns` are `[heading, class]`; each row is `{key, cells}`, and its cells take their column's class. */
export function table(name, columns, rows) {
  return h(
    "table.table",
    { "aria-label": name },
    h(
      "thead",
      h(
        "tr",
        columns.map(([heading, look]) => h("th", { scope: "col", class: look }, heading)),
      ),
    ),
    h(
      "tbody",
      rows.map(({ key, cells }) =>
        h(
          "tr",
          { key },
          cells.map((cell, at) => h("td", { class: columns[at][1] }, cell)),
        ),
      ),
    ),
  );
}

/** What stands for a resource's data: a placeholder, the error, or `draw(data)`, marked when it is out of date. */
export function loaded(resource, draw) {
  const { data, error } = resource;
  const again = (look) => button("Try again", () => resource.load(), { look });
  if (data) {
    const worthSaying = error && error.status !== 0; // the frame already says that the gateway is away
    return [
      worthSaying && notice(`This may be out of date. ${error.message}`, "warn", again("little")),
      draw(data),
    ];
  }
  if (error)
    return h(
      ".card",
      { role: "alert" },
      blank("alert", "This could not be loaded", error.message, again(), "bad"),
    );
  return h(
    ".card",
    h(
      ".skeleton",
      { role: "status", "aria-label": "Loading" },
      Array.from({ length: 8 }, () => h("span")),
    ),
  );
}
