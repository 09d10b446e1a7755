// The filters of the list of runs. They live in the address, under the names that `GET /v1/runs` takes.

import { h } from "../lib/dom.js";
import { dayAndClock, localInput, millis, now } from "../lib/format.js";
import { go } from "../lib/router.js";
import { periodName } from "../parts/chart.js";
import { changed, chip, filter, select } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { labelTitle, stateLook, surfaceName, windowName } from "../parts/words.js";

const NAMES = [
  ...["q", "state", "label", "agent", "surface", "caller", "metadata", "repository", "parent", "rescued"],
  ...["since", "until", "ended_since", "ended_until"],
];
const STATES = [
  ["active", "Active"],
  ...["queued", "running", "succeeded", "failed", "cancelled"].map((state) => [state, stateLook(state).text]),
];
const HOURS = { "1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24 };
const TYPING_PAUSE = 250;

const SEARCHED =
  "Search covers a run's id, agent, caller, repository, metadata, prompt, failures and the start of its answer. It leaves out tool calls, stderr and the timeline's text.";

/** An empty `repository` asks for the runs that have none. */
export const filtersOf = ({ query }) =>
  Object.fromEntries(
    Object.entries(query).filter(([name, value]) => NAMES.includes(name) && (value || name === "repository")),
  );

export function filterBar(page) {
  const search = typedFilter(page, "q", (text) => text);
  const metadata = typedFilter(page, "metadata", (text) => (!text || text.includes("=") ? text : null));
  let choosingTimes = false;

  function created() {
    const { since, until } = page.query;
    const custom = choosingTimes || since || until;
    const onchange = ({ target: { value } }) => {
      choosingTimes = value === "custom";
      const from = HOURS[value] && new Date(now() - HOURS[value] * 3_600_000).toISOString();
      if (choosingTimes) page.redraw();
      else go(changed(page, { since: from, until: null }));
    };
    const options = [
      ["", "Any time"],
      ...windowName.known.map((window) => [window, `Last ${windowName(window)}`]),
      ["custom", "Chosen times"],
    ];
    const edge = (name, label) =>
      h(
        "label.row.small.faint.time-filter",
        label,
        h("input.control", {
          type: "datetime-local",
          value: localInput(page.query[name]),
          onchange: ({ target: { value } }) =>
            go(changed(page, { [name]: value ? new Date(value).toISOString() : null }), { replace: true }),
        }),
      );
    // The key makes a new select once a preset has turned into times.
    const props = { key: since, value: custom ? "custom" : "", onchange, "aria-label": "Time" };
    return [
      select(options, props, custom && "chosen"),
      custom && [edge("since", "Created from"), edge("until", "to")],
    ];
  }

  /** `known` has the agents, labels and callers to choose from. */
  function draw(known) {
    const choices = (values) => [...new Set(values)].filter(Boolean).map((value) => [value, value]);
    const callers = choices(known.callers.toSorted());
    const [time, times] = created();
    const further = [times, ...chips(page)];
    return h(
      ".stack.tight",
      { role: "search" },
      h(
        ".filters",
        h(
          "span.search",
          icon("search"),
          search.input({ placeholder: "Search", "aria-label": "Search", title: SEARCHED }),
        ),
        filter(page, "state", "State", "Any state", STATES),
        filter(page, "label", "Label", "Any label", choices([...labelTitle.known, ...known.labels])),
        filter(page, "agent", "Agent", "Any agent", choices(known.agents.toSorted())),
        filter(
          page,
          "surface",
          "Source",
          "Any source",
          surfaceName.known.map((surface) => [surface, surfaceName(surface)]),
        ),
        (callers.length > 0 || page.query.caller) && filter(page, "caller", "Caller", "Any caller", callers),
        time,
        h(
          "span.select",
          metadata.input({
            placeholder: "key=value",
            title: "Metadata, as key=value",
            "aria-label": "Metadata",
          }),
        ),
      ),
      further.some(Boolean) && h(".filters", further),
      page.query.q && h("p.faint.small", SEARCHED),
    );
  }

  return { draw, onQuery: () => [search, metadata].forEach((typed) => typed.onQuery()) };
}

/** A field that changes the address once the typing pauses. `accept` gives null for a text that is not whole. */
function typedFilter(page, name, accept) {
  let typed = page.query[name] ?? "";
  let timer = null;
  page.signal.addEventListener("abort", () => clearTimeout(timer));

  function oninput({ target }) {
    typed = target.value;
    page.redraw();
    clearTimeout(timer);
    timer = setTimeout(() => {
      timer = null;
      const value = accept(typed.trim());
      if (value !== null)
        go(changed(page, { [name]: value || null }), { replace: Boolean(page.query[name]) });
    }, TYPING_PAUSE);
  }

  return {
    input: (props) => h("input.control", { type: "search", maxlength: 200, value: typed, oninput, ...props }),
    onQuery() {
      if (!timer && typed.trim() !== (page.query[name] ?? "")) typed = page.query[name] ?? "";
    },
  };
}

/** The filters that only links set. */
function chips(page) {
  const { ended_since: since, ended_until: until, repository, parent, rescued } = page.query;
  return [
    (since || until) && chip(page, endedText(since, until), "ended_since", "ended_until"),
    repository !== undefined && chip(page, repository ? `In ${repository}` : "No repository", "repository"),
    parent && chip(page, `After ${parent}`, "parent"),
    rescued && chip(page, rescued === "false" ? "Not rescued" : "Rescued", "rescued"),
  ];
}

function endedText(since, until) {
  if ([since, until].some((edge) => edge && Number.isNaN(millis(edge)))) return "Invalid period";
  if (since && until) return `Ended ${periodName({ since, until })}`;
  return since ? `Ended since ${dayAndClock(since)}` : `Ended before ${dayAndClock(until)}`;
}
