// Pages with nothing to show.

import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { blank, button } from "../parts/basics.js";

export function deadEnd(iconName, title, text, action, tone) {
  return [h("h1.unseen", title), h(".card.narrow.dead-end", blank(iconName, title, text, action, tone))];
}

export const missing = () => ({
  title: () => "No such page",
  draw: () =>
    deadEnd(
      "search",
      "No such page",
      "Nothing lives at this address.",
      h("a.button", { href: link("") }, "Go to the overview"),
    ),
});

export const broken = (error) => ({
  title: () => "Error",
  draw: () =>
    deadEnd(
      "alert",
      "This page could not be shown",
      error.message,
      button("Reload", () => location.reload()),
      "bad",
    ),
});

export const unreachable = (error) => ({
  title: () => "Out of reach",
  draw: () =>
    deadEnd("alert", "The gateway is out of reach", `${error.message} This page keeps trying.`, null, "warn"),
});
