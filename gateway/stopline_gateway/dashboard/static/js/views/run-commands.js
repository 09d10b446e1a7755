// What an operator can do with a run: cancel it, resume it, run it again, or follow it up.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, runLink } from "../lib/router.js";
import { button, commandError } from "../parts/basics.js";
import { field, submit } from "../parts/controls.js";
import { isActive } from "../parts/words.js";

const hasSession = (run) => run.attempts.some(({ session, changed }) => session && !changed?.agent);

export function runCommands(id, page, refresh) {
  const [cancelling, repeating, following] = [1, 2, 3].map(() => new Action(page.redraw));
  const ours = (run) => page.mayRun && run.surface === "gateway";
  const open = (record) => page.signal.aborted || go(runLink(record.id));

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
      repeat("Run again", api.rerun, { iconName: "again", title: "Start the same prompt in a new session" }),
      run.state !== "succeeded" &&
        hasSession(run) &&
        repeat("Resume", api.resume, {
          look: "primary",
          iconName: "play",
          title: "Finish the job in the same session",
        }),
    );
  }

  const errors = (run) => [
    isActive(run) && commandError(cancelling, "The run", "cancelled"),
    commandError(repeating, "A new run", "started"),
  ];

  function followUp(run) {
    if (!ours(run) || isActive(run) || !hasSession(run)) return null;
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

  return { buttons, errors, followUp };
}
