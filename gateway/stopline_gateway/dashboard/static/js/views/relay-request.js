// The story of one relayed request: what was skipped, each try, and what its caller got.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, instant, plural, tokens } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { link } from "../lib/router.js";
import { badge, card, excerpt, labelBadge, loaded, meta, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { evidence } from "../parts/verdict.js";
import { keyName, remedyLook, requestLook } from "../parts/words.js";
import { deadEnd } from "./dead-ends.js";
import { row } from "./run-entries.js";

export function relayRequest(page) {
  const id = page.path.slice("relay/".length);
  const story = new Resource(page, (signal) => api.relayRequest(id, signal));

  function draw() {
    if (story.error?.status === 404)
      return deadEnd(
        "search",
        "No such request",
        story.error.message,
        h("a.button", { href: link("relay") }, "Show the relay"),
      );
    return loaded(story, (request) => [
      head(request),
      card(
        "Tries",
        null,
        h("ol.card-body", [
          request.notes.map((note, place) =>
            row(`note ${place}`, request.at, { mark: "info", content: h("p.soft.wrap", note) }),
          ),
          request.tries.map((one, place) => row(place, one.at, tryRow(one))),
        ]),
      ),
    ]);
  }

  const refresh = () => story.data?.outcome === null && story.refresh();
  return { title: () => "Request", draw, refresh, onChange: refresh };
}

const head = (request) =>
  h(
    ".run-head",
    h(
      "nav.row.faint.small",
      { "aria-label": "Breadcrumb" },
      h("a.link", { href: link("relay") }, "Relay"),
      icon("right"),
      "Request",
    ),
    h(
      ".run-heading",
      h("h1", request.id),
      h(
        ".row.level.wraps",
        badge(requestLook(request)),
        meta(
          [
            "sent to ",
            h("a.link", { href: link("relay", { upstream: request.upstream }) }, request.upstream),
          ],
          request.model && `model ${request.model}`,
          request.caller && `caller ${request.caller}`,
          time(request.at, instant),
          `took ${duration(request.seconds)}`,
        ),
      ),
    ),
  );

function tryRow({ upstream, key, model, seconds, status, failure, remedy, probe, usage }) {
  const look = remedy && remedyLook(remedy);
  return {
    mark: failure ? "alert" : "relay",
    tone: failure ? (look?.tone === "bad" ? "bad" : "warn") : "good",
    content: [
      h(
        ".row.level.wraps",
        h("strong", upstream),
        meta(
          `key: ${keyName(key)}`,
          model,
          status && `HTTP ${status}`,
          duration(seconds),
          probe && "a probe",
          usage && plural(tokens(usage), "token"),
        ),
      ),
      failure && [
        h(
          ".row.level.wraps.small",
          labelBadge(failure.label, "neutral"),
          meta(
            failure.kind,
            ["evidence: ", evidence(failure.evidence)],
            failure.retry_after > 0 && `retry after ${duration(failure.retry_after)}`,
          ),
        ),
        excerpt(failure.detail),
      ],
    ],
    outcome: look && badge(look),
  };
}
