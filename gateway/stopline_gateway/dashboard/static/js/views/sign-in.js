// Trades a token for the gateway's cookie. The token itself is kept nowhere.

import { Action } from "../lib/action.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { notice } from "../parts/basics.js";
import { field, submit } from "../parts/controls.js";
import { brand } from "../parts/frame.js";

const REFUSALS = { 401: "That token is not valid.", 403: "That token may not open the dashboard." };

export function signIn(page, reason, enter) {
  const action = new Action(page.redraw);
  let focused = false;

  async function send({ token }) {
    reason = null;
    if (!/^[ -~]+$/.test(token.trim())) throw new Error(REFUSALS[401]); // a header cannot carry it
    enter(await api.signIn(token.trim()));
  }

  function draw() {
    const problem = action.error ? (REFUSALS[action.error.status] ?? action.error.message) : reason;
    const hint = [
      "The gateway's ",
      h("code", "STOPLINE_TOKEN"),
      " or its read-only token. If none is set, the gateway prints a sign-in link when it starts.",
    ];
    return h(
      ".sign-in.stack",
      h("p.brand", brand(30)),
      h(
        "form.card.stack",
        action.form(send),
        h("h1", "Sign in"),
        problem && notice(problem),
        field("token", "Token", hint, (props) =>
          h("input.control", {
            ...props,
            type: "password",
            required: true,
            autocomplete: "current-password",
          }),
        ),
        submit("Sign in", action),
      ),
    );
  }

  function drawn() {
    if (!focused) document.getElementById("token").focus();
    focused = true;
  }

  return { title: () => "Sign in", draw, drawn };
}
