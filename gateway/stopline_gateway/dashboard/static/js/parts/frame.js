// What surrounds every view: the top bar, and the banners about the connection and the contract.

import { CONTRACT_MAJOR } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { instant } from "../lib/format.js";
import { link } from "../lib/router.js";
import { button, iconButton } from "./basics.js";
import { icon } from "./icons.js";

const TABS = [
  ["", "Overview", "overview"],
  ["runs", "Runs", "runs"],
  ["relay", "Relay", "relay"],
  ["classify", "Classify", "classify"],
];
const THEMES = ["system", "light", "dark"];

export const brand = (size) => [
  h("img", { src: "static/favicon.svg", alt: "", width: size, height: size }),
  "stopline",
];

export function frame({ page, lostAt, refusal, connected, signOut }, content) {
  const section = page.path.split("/")[0];
  const tab = ([path, text, name]) =>
    h("a", { href: link(path), "aria-current": path === section && "page" }, icon(name), text);
  const [tone, status] = lostAt
    ? ["warn", "Reconnecting"]
    : connected
      ? ["good", "Live"]
      : ["neutral", "Connecting"];
  const { contract, version } = page.session;
  return [
    h(
      "header.top",
      button("Skip to content", () => document.querySelector("main").focus(), { look: "skip" }),
      h(
        ".top-inner",
        h("a.brand", { href: link(""), title: `stopline ${version}, contract ${contract}` }, brand(24)),
        h("nav.tabs", { "aria-label": "Views" }, TABS.map(tab)),
        h(
          ".row.push.tools",
          h("span.connection", { class: tone, role: "status" }, h("span.dot"), h("span", status)),
          page.session.caller &&
            h("span.badge.wide-only", { title: "You see this caller's runs" }, page.session.caller),
          themeButton(page.redraw),
          iconButton("leave", "Sign out", signOut),
          page.mayRun
            ? h(
                "a.button.primary",
                { href: link("start"), "aria-label": "Start a run" },
                icon("plus"),
                h("span.wide-only", "Start a run"),
              )
            : h("span.badge", "Read-only"),
        ),
      ),
      lostAt &&
        banner(
          `No live updates since ${instant(lostAt)}: ${refusal ?? "the gateway is out of reach"}. This page will catch up by itself.`,
        ),
      parseInt(contract, 10) !== CONTRACT_MAJOR &&
        banner(
          `The gateway speaks contract ${contract} and this page reads ${CONTRACT_MAJOR}.x, so it may show things wrongly. Reload it.`,
        ),
    ),
    h("main", { tabindex: -1 }, content),
  ];
}

const banner = (text) => h("p.banner.warn", { role: "alert" }, icon("alert"), text);

function themeButton(redraw) {
  const root = document.documentElement.dataset;
  const current = THEMES.includes(root.theme) ? root.theme : "system";
  const next = THEMES[(THEMES.indexOf(current) + 1) % THEMES.length];
  return iconButton(current, `Theme: ${current}. Switch to ${next}`, () => {
    root.theme = next;
    redraw();
    localStorage.setItem("theme", next);
  });
}
