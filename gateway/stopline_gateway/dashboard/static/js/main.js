// Signs in, keeps the event stream open, and shows the view that the URL names.
//
// A view is a function of a `page` that returns `{title, draw}` and, where it cares, `onQuery()` for a
// change of the URL's query, `onChange(change)` for the stream, and `refresh()` for when it may have missed some.

import { access, api } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { now } from "./lib/format.js";
import { listen } from "./lib/live.js";
import * as place from "./lib/place.js";
import { here } from "./lib/router.js";
import { frame } from "./parts/frame.js";
import { classify } from "./views/classify.js";
import { broken, missing, unreachable } from "./views/dead-ends.js";
import { overview } from "./views/overview.js";
import { relay } from "./views/relay.js";
import { relayRequest } from "./views/relay-request.js";
import { run } from "./views/run.js";
import { runs } from "./views/runs.js";
import { signIn } from "./views/sign-in.js";
import { start } from "./views/start.js";

const VIEWS = new Map(Object.entries({ "": overview, runs, relay, start, classify }));
const VIEWS_OF_ONE = new Map(Object.entries({ runs: run, relay: relayRequest })); // as in runs/ID
const TICK = 1000; // ages and running times move on
const QUIET_REFRESH = 15_000; // windows slide and agents disconnect without an event
const RETRY = 3000;

let signedIn = null; // {session, ended, connected, lostAt, refusal}
let shown = null; // {page, view, closed}
let drawing = false;

function redraw() {
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    try {
      draw(shown);
    } catch (error) {
      // Data of another contract may not fit a view, and the frame must still be there to say so.
      reportError(error);
      show(() => broken(error));
    }
  });
}

function draw({ page, view }) {
  const content = h(".stack", { key: page.path }, view.draw());
  render(
    document.getElementById("app"),
    signedIn ? frame({ ...signedIn, page, signOut }, content) : h("main", content),
  );
  const title = `${view.title()} · stopline`;
  if (document.title !== title) document.title = title;
  view.drawn?.();
  if (!page.waiting.size) place.restore();
}

function show(open) {
  shown?.closed.abort();
  const closed = new AbortController();
  const session = signedIn?.session;
  const page = {
    ...here(),
    session,
    mayRun: Boolean(session?.may_run),
    redraw,
    signal: closed.signal,
    waiting: new Set(), // what has yet to bring the data for this address
  };
  shown = { page, closed, view: open(page) };
  redraw();
}

/** A hidden tab fetches nothing, and catches up when it is shown. */
function refresh() {
  if (signedIn && !document.hidden) shown.view.refresh?.();
}

function route() {
  const { path } = here();
  show(VIEWS.get(path) ?? VIEWS_OF_ONE.get(/^(\w+)\/[\w-]+$/.exec(path)?.[1]) ?? missing);
}

function enter(session) {
  const state = (signedIn = { session, ended: new AbortController(), connected: false, lostAt: null });
  route();
  const viewer = [session.version, session.role, session.caller].join();
  listen(viewer, state.ended.signal, ({ change, connected, refusal, status }) => {
    if (change) return document.hidden || shown.view.onChange?.(change);
    // It may have come back as another version, or have stopped accepting the cookie.
    if ((connected && state.lostAt) || status === 401)
      api.session().then(
        (fresh) => Object.assign(state.session, fresh),
        () => {},
      );
    if (connected) refresh();
    Object.assign(state, { connected, refusal, lostAt: connected ? null : (state.lostAt ?? now()) });
    redraw();
  });
}

function leave(reason) {
  signedIn?.ended.abort();
  signedIn = null;
  show((page) => signIn(page, reason, enter));
}

function signOut() {
  api.signOut().then(
    () => leave(),
    (error) => alert(`You are still signed in. ${error.message}`),
  );
}

async function begin() {
  try {
    enter(await api.session());
  } catch (error) {
    if (error.status === 401) return leave();
    show(() => unreachable(error));
    setTimeout(begin, RETRY);
  }
}

addEventListener("hashchange", () => {
  place.arrive();
  if (!signedIn) return;
  const { path, query } = here();
  if (path === shown.page.path) {
    shown.page.query = query;
    shown.view.onQuery?.();
    return redraw();
  }
  route();
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
});
access.addEventListener("refused", () => signedIn && leave("The gateway no longer accepts this sign-in."));
document.addEventListener("visibilitychange", refresh);
setInterval(() => shown && redraw(), TICK);
setInterval(refresh, QUIET_REFRESH);

if (new URLSearchParams(location.search).get("signin") === "failed") {
  history.replaceState(null, "", location.pathname + location.hash);
  leave("The token in that link is not valid.");
} else if ("signedOut" in document.body.dataset) leave();
else begin();
place.arrive();
