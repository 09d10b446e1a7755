// What an operator can do with a run: cancel it, resume it, run it again, or follow it up.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Resource } from "../lib/resource.js";
import { go, runLink } from "../lib/router.js";
import { button, commandError } from "../parts/basics.js";
import { field, submit } from "../parts/controls.js";
import { isActive } from "../parts/words.js";

export function runCommands(id, page, refresh) {
  const [cancelling, repeating, following] = [1, 2, 3].map(() => new Action(page.redraw));
  const ours = (run) => page.mayRun && run.surface === "gateway";
  const open = (record) => page.signal.aborted || go(runLink(record.id));

  // Only the gateway knows whether the session and the whole prompt are still there.
  let steps = null;
  function allows(run, step) {
    if (!ours(run) || isActive(run)) return false;
    steps ??= new Resource(page, (signal) => api.nextSteps(id, signal));
    return steps.data ? steps.data[step].possible : Boolean(steps.error);
  }

  function buttons(run) {
    if (!ours(run)) return null;
    if (isActive(run)) {
      const cancel = () => cancelling.run(() => api.cancel(id).finally(refresh));
      return button(cancelling.busy ? "Cancelling…" : "Cancel run", cancel, {
        look: "bad",
        iconName: "stop",
        "aria-disabled": String(cancelling.busy),
      });
    }
    const repeat = (text, send, props) =>
      button(text, () => repeating.run(() => send(id).then(open)), {
        ...props,
        "aria-disabled": String(repeating.busy),
      });
    return h(
      ".row",
      allows(run, "rerun") &&
        repeat("Run again", api.rerun, { iconName: "again", title: "Start the same prompt afresh" }),
      allows(run, "resume") &&
        repeat("Resume", api.resume, {
          look: "primary",
          iconName: "play",
          title: "Finish the job from where it stopped",
        }),
    );
  }

  const errors = (run) => [
    isActive(run) && commandError(cancelling, "The run", "cancelled"),
    commandError(repeating, "A new run", "started"),
  ];

  function followUp(run) {
    if (!allows(run, "follow_up")) return null;
    return h(
      "form.card.card-body.stack.tight",
      following.form((fields) => api.resume(id, fields).then(open)),
      field("prompt", "Follow up", "The agent goes on in this run's session.", (props) =>
        h("textarea.control", { ...props, rows: 3, required: true, placeholder: "What should it do next?" }),
      ),
      commandError(following, "A new run", "started"),
      h("", submit("Send follow-up", following, "")),
    );
  }

  return { buttons, errors, followUp, refresh: () => steps?.refresh() };
}
