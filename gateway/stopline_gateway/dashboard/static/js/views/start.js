// Starts a run of one of the gateway's agents.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Resource } from "../lib/resource.js";
import { go, runLink } from "../lib/router.js";
import { blank, commandError, loaded, notice, pageHead } from "../parts/basics.js";
import { field, select, submit } from "../parts/controls.js";
import { holdText } from "../parts/holds.js";

export function start(page) {
  const agents = new Resource(page, (signal) => api.agents(signal));
  const action = new Action(page.redraw);
  let name = page.query.agent;

  async function send(fields) {
    const record = await api.start(fields);
    if (!page.signal.aborted) go(runLink(record.id));
  }

  function form({ agents: offered }) {
    if (!offered.length)
      return h(
        ".card",
        blank("terminal", "No agents are configured", [
          "Add an ",
          h("code", "[agents.NAME]"),
          " section to the config and reload the gateway.",
        ]),
      );
    const agent = offered.find((candidate) => candidate.name === name) ?? offered[0];
    const about = [
      agent.kind === "opencode" ? "An OpenCode server" : "A command",
      agent.model,
      `${agent.running} running, ${agent.queued} queued`,
    ];
    const onchange = (event) => {
      name = event.target.value;
      page.redraw();
    };
    return h(
      "form.card",
      action.form(send),
      h(
        ".card-body.stack",
        field("agent", "Agent", about.filter(Boolean).join(" · "), (props) =>
          select(
            offered.map((each) => [each.name, each.name]),
            { ...props, value: agent.name, onchange },
          ),
        ),
        !agent.healthy && notice(agent.detail ?? "This agent cannot be reached.", "warn"),
        holdText(agent) && notice(holdText(agent), "busy"),
        field("prompt", "Prompt", null, (props) =>
          h("textarea.control", {
            ...props,
            rows: 10,
            required: true,
            placeholder: "What should the agent do?",
          }),
        ),
        commandError(action, "The run", "started"),
      ),
      h(
        ".card-foot",
        h("span.faint.small.wide-only", "Ctrl+Enter also starts it"),
        h("span.push"),
        submit("Start run", action),
      ),
    );
  }

  const draw = () =>
    h(
      ".narrow.stack",
      pageHead("Start a run", "The agent works under the limits in the gateway's config."),
      page.mayRun
        ? loaded(agents, form)
        : h(
            ".card",
            blank("info", "This token cannot start runs", "Sign in with one that can."),
          ),
    );

  return { title: () => "Start a run", draw, refresh: () => agents.refresh() };
}
