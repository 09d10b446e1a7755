// How the contract's values read on a page. This is wording only: a value that is missing here is shown as it is.

function wording(table, fallback = (value) => value) {
  const words = (value) => (Object.hasOwn(table, value) ? table[value] : fallback(value));
  words.known = Object.keys(table);
  return words;
}

export const labelTitle = wording({
  "provider-auth": "Credentials rejected",
  "provider-quota-exceeded": "Quota spent",
  "model-not-found": "Model not found",
  "context-overflow": "Context window exceeded",
  "provider-rejected-request": "Request rejected",
  "provider-rate-limited": "Rate limited",
  "provider-unavailable": "Provider unavailable",
  unclassified: "Unclassified failure",
  "agent-failed": "Agent failed",
  "agent-not-started": "Agent did not start",
  "agent-looped": "Agent went in circles",
  "verify-failed": "Check failed",
  "over-budget": "Over budget",
  "permission-denied": "Permission denied",
  "timed-out": "Timed out",
  interrupted: "Interrupted",
  cancelled: "Cancelled",
});

export const stateLook = wording(
  {
    queued: { text: "Queued", tone: "neutral", icon: "queued" },
    running: { text: "Running", tone: "busy", icon: "running" },
    succeeded: { text: "Succeeded", tone: "good", icon: "succeeded" },
    failed: { text: "Failed", tone: "bad", icon: "failed" },
    cancelled: { text: "Cancelled", tone: "neutral", icon: "cancelled" },
    unknown: { text: "Unknown", tone: "warn", icon: "unknown" },
  },
  (text) => ({ text, tone: "neutral", icon: "unknown" }),
);

const toned = (text) => ({ text, tone: "neutral" });

export const healthLook = wording(
  {
    failing: { text: "Failing", tone: "bad" },
    held: { text: "Held", tone: "bad" },
    paused: { text: "Paused", tone: "warn" },
    degraded: { text: "Degraded", tone: "warn" },
    healthy: { text: "Healthy", tone: "good" },
    idle: { text: "Idle", tone: "neutral" },
  },
  toned,
);

export const decisionLook = wording(
  {
    wait: { text: "Wait for the agent", tone: "neutral" },
    stop: { text: "Stop", tone: "bad" },
    retry: { text: "Retry", tone: "warn" },
    resume: { text: "Resume the session", tone: "warn" },
    restart: { text: "Restart in a new session", tone: "warn" },
    fall_back: { text: "Fall back", tone: "warn" },
    give_up: { text: "Give up", tone: "bad" },
    abort_descendant: { text: "Abort the descendant", tone: "warn" },
    done: { text: "Done", tone: "good" },
  },
  toned,
);

export const reasonWords = wording({
  start: null,
  failure: "after a failure that can pass",
  doubt: "since the run had been working",
  announced_wait: "after the wait that the provider asked for",
  stall: "after a stall",
  output_limit: "to finish an answer that was cut",
  loop: "after a loop of tool calls",
  tool_timeout: "after a tool that hung",
  verify: "after the check failed",
  overflow: "in a new session, after an overflow",
  fallback: "on a fallback",
  interrupted: "after the gateway restarted",
  continued: "from where an earlier run stopped",
  follow_up: "in an earlier run's session",
});

/** What an attempt used in place of the run's own key, model or agent. */
export const choiceWords = (changed) =>
  Object.entries(changed ?? {})
    .filter(([, value]) => value)
    .map(([kind, value]) => `${kind} ${value}`);

export const toolLook = wording(
  {
    succeeded: { text: "Succeeded", tone: "good", icon: "terminal" },
    failed: { text: "Failed", tone: "warn", icon: "terminal" },
    refused: { text: "Refused", tone: "warn", icon: "cancelled" },
    interrupted: { text: "Interrupted", tone: "neutral", icon: "terminal" },
  },
  stateLook,
);

export const remedyLook = wording(
  {
    retry: { text: "Retried", tone: "neutral" },
    fallback: { text: "Fell back", tone: "warn" },
    error: { text: "Error returned", tone: "bad" },
    cut: { text: "Stream cut", tone: "bad" },
    none: { text: "No caller was waiting", tone: "warn" },
  },
  toned,
);

export const availabilityLook = wording(
  {
    in_use: { text: "In use", tone: "good" },
    skipped: { text: "Skipped", tone: "bad" },
    probing: { text: "Probing", tone: "warn" },
    idle: { text: "Idle", tone: "neutral" },
  },
  toned,
);

export const requestOutcomeLook = wording(
  {
    succeeded: { text: "Served", tone: "good" },
    unserved: { text: "Not served", tone: "bad" },
    failed: { text: "An error", tone: "bad" },
    cut: { text: "A cut stream", tone: "bad" },
    gave_up: { text: "Gave up waiting", tone: "warn" },
    cancelled: { text: "Cancelled", tone: "neutral" },
    passed: { text: "The provider's reply", tone: "neutral" },
    refused: { text: "Refused", tone: "neutral" },
  },
  toned,
);

export function requestLook({ outcome, upstream, served_by: servedBy }) {
  if (!outcome) return { text: "Under way", tone: "busy" };
  const diverted = outcome === "succeeded" && servedBy !== upstream;
  return diverted ? { text: `Served by ${servedBy}`, tone: "busy" } : requestOutcomeLook(outcome);
}

export const unserved = ({ failed, cut, gave_up: gaveUp }) => failed + cut + gaveUp;
export const keyName = (name) => name || "the caller's own";

export const evidenceMeaning = wording(
  {
    structured: "A status, code, error name or announced wait",
    established: "A provider's or an agent's own fixed wording",
    hint: "Loose wording, which only suggests the kind",
    none: "Nothing in the payload is known",
  },
  () => null,
);

export const sourceName = wording({
  error: "final error",
  retry_notice: "retry notice",
  warning: "warning",
  tap: "seen by the tap",
});
export const surfaceName = wording({ gateway: "Gateway", action: "CI" });
export const endedByName = wording({
  agent: "The agent",
  verdict: "A verdict",
  limit: "A limit",
  cancel: "A cancel",
});
export const windowName = wording({ "1h": "hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days" });

export const isActive = (run) => run.state === "queued" || run.state === "running";

/** The record of a long outage leaves out attempts that only repeat a failure. */
export const attemptCount = (run) => run.attempts.at(-1)?.number ?? 0;
export const isRescued = (run) => run.state === "succeeded" && run.attempts.length > 1;

export function runTitle(run) {
  return (
    run.prompt?.trim().split("\n", 1)[0] ||
    `Run of ${run.agent}${run.origin?.repository ? ` in ${run.origin.repository}` : ""}`
  );
}
