"""Records as lines for a terminal. Every text in a record is another program's, and passes `plain`."""

import textwrap
from collections.abc import Iterator, Sequence

import click

from stopline.durations import format_duration
from stopline.jobs.log_lines import counted
from stopline.json_values import Object
from stopline.runs.record import Decision, DescendantState, EndedBy, Reason, State
from stopline.verdict import Evidence, Label
from stopline_gateway.commands.wording import age, cause, cut, local_time, plain, took, when

STDERR_LINES = 8
TOOL_CALLS = 10
WIDE = 120
_MARGIN = 12
_COLOURS: dict[str, str] = {State.SUCCEEDED: "green", State.FAILED: "red", State.RUNNING: "cyan"}
_EVIDENCE: dict[str, str] = {
    Evidence.STRUCTURED: "structured evidence (a status, code or announced wait)",
    Evidence.ESTABLISHED: "established evidence (the provider's own fixed wording)",
    Evidence.HINT: "a hint (loose wording, which never stops a run)",
    Evidence.NONE: "no evidence",
}
_DECISIONS: dict[str, str] = {
    Decision.WAIT: "wait for the agent to recover",
    Decision.STOP: "stop, with no further attempt",
    Decision.RETRY: "retry from the start",
    Decision.RESUME: "resume the session",
    Decision.RESTART: "restart in a fresh session",
    Decision.FALL_BACK: "fall back",
    Decision.GIVE_UP: "give up",
    Decision.ABORT_DESCENDANT: "abort the descendant alone",
}
_REASONS: dict[str, str] = {
    Reason.DOUBT: "to see whether the failure would last",
    Reason.ANNOUNCED_WAIT: "after the wait that the provider announced",
    Reason.STALL: "after a stall",
    Reason.OUTPUT_LIMIT: "to go on with an answer that reached the output limit",
    Reason.LOOP: "to break a loop",
    Reason.TOOL_TIMEOUT: "after a tool hung",
    Reason.VERIFY: "because the check of the work failed",
    Reason.OVERFLOW: "after the context overflowed",
    Reason.FALLBACK: "as a fallback",
    Reason.INTERRUPTED: "after a crash or a restart of the gateway",
    Reason.CONTINUED: "to finish the parent's job",
    Reason.FOLLOW_UP: "to follow the parent up",
}
_ENDINGS: dict[str, str] = {
    EndedBy.AGENT: "the agent",
    EndedBy.VERDICT: "a verdict",
    EndedBy.LIMIT: "a limit",
    EndedBy.CANCEL: "a cancel",
}


def table(runs: Sequence[Object], width: int | None) -> Iterator[str]:
    """One line a run. The last column is cut to `width`, or left out where it has no room."""
    rows = [["RUN", "AGENT", "STATE", "AGE", "TOOK", "LABEL", "DETAIL"], *map(_row, runs)]
    if width is not None and width < WIDE:  # an id's end is its random part, and `why` takes that
        rows = [[row[0][-10:], *row[1:]] for row in rows]
    widths = [max(len(row[column]) for row in rows) for column in range(6)]
    room = 200 if width is None else width - sum(widths) - 2 * len(widths)
    for row in rows:
        cells = [cell.ljust(size) for cell, size in zip(row, widths, strict=False)]
        if row[2] in _COLOURS:
            cells[2] = click.style(cells[2], fg=_COLOURS[row[2]])
        line = "  ".join([*cells, cut(row[-1], room) if room >= 12 else ""]).rstrip()
        yield click.style(line, bold=True) if row is rows[0] else line


def explanation(run: Object, waiting_on: Sequence[Object], width: int, queue: str = "") -> Iterator[str]:
    """The outcome and what to do first, then how it came about."""
    # Words stay whole, so that a link can be followed.
    wrapper = textwrap.TextWrapper(max(width - _MARGIN, 30), break_long_words=False, break_on_hyphens=False)
    for name, text in _sections(run, waiting_on, queue):
        if name is None:
            yield text
            continue
        for number, line in enumerate(wrapper.wrap(plain(text))):
            yield click.style(f"  {'' if number else name}".ljust(_MARGIN), dim=True) + line


def title(run: Object) -> str:
    state = click.style(plain(run["state"]), fg=_COLOURS.get(run["state"]), bold=True)
    lasted = f" {'after' if run['ended_at'] else 'for'} {took(run)}" if run["started_at"] else ""
    return f"{plain(run['id'])} {state}{lasted}"


def _sections(run: Object, waiting_on: Sequence[Object], queue: str) -> Iterator[tuple[str | None, str]]:
    """Named fields of raw text; a field without a name is a finished line."""
    yield None, title(run)
    if run["failure"]:
        yield "Cause", cause(run["failure"])
    yield "Next", run["advice"] or ""
    yield "Resets", local_time(run["resets_at"]) if run.get("resets_at") and run["failure"] else ""
    yield "Queue", queue
    yield None, ""
    yield "Agent", f"{run['agent']}, run by the {run['surface']}"
    yield "Caller", run.get("caller") or ""
    yield "Parent", run.get("parent") or ""
    yield "Metadata", ", ".join(f"{key}={value}" for key, value in run.get("metadata", {}).items())
    yield "CI job", " ".join(filter(None, (run["origin"] or {}).values()))
    yield "Created", when(run["created_at"])
    if run["ended_at"]:
        yield "Ended", f"{when(run['ended_at'])}, by {_ENDINGS.get(run['ended_by'], run['ended_by'])}"
    yield "Prompt", cut(plain(run["prompt"] or ""), 200)
    yield "Answer", cut(plain(run["answer"] or ""), 400)
    yield "Usage", _usage(run.get("usage") or {})
    for attempt in run["attempts"]:
        yield from _attempt(attempt, run["failure"])
    for event in waiting_on:
        yield "Reported", f"{age(event['at'])} ago: {cause(event['failure'])}"
        yield "Verdict", _verdict(event["failure"])
        yield "Decision", _decision(event["decision"])
    yield from _tool_calls(run)
    yield from _descendants(run["descendants"])


def _attempt(attempt: Object, outcome_of_run: Object | None) -> Iterator[tuple[str | None, str]]:
    failure, decision = attempt["failure"], attempt["decision"]
    outcome = "failed after" if failure else "succeeded after" if attempt["ended_at"] else "running for"
    if failure and failure["label"] == Label.CANCELLED:
        outcome = "cancelled after"
    code = "" if attempt["exit_code"] is None else f", exit code {attempt['exit_code']}"
    yield None, ""
    yield None, click.style(f"Attempt {attempt['number']}", bold=True) + f" {outcome} {took(attempt)}{code}"
    if attempt.get("reason") not in (None, Reason.START, Reason.FAILURE):
        yield "Made", _REASONS.get(attempt["reason"]) or str(attempt["reason"])
    changed: Object = attempt.get("changed") or {}
    yield "Using", " and ".join(str(name) for name in changed.values() if name)
    if failure:
        yield "Cause", f"{failure['label']}, as above" if failure == outcome_of_run else cause(failure)
        yield "Verdict", _verdict(failure)
    if failure and decision:
        wait = f", after {format_duration(attempt['wait'])}" if attempt["wait"] else ""
        yield "Decision", _decision(decision) + wait
    stderr = [line for line in attempt["stderr"].splitlines() if plain(line)] if failure else []
    for number, line in enumerate(stderr[-STDERR_LINES:]):
        yield "" if number else "Stderr", line


def _usage(usage: Object) -> str:
    kinds = {"input": "in", "cache_read": "of them from the cache", "output": "out"}
    known = {words: usage.get(f"{kind}_tokens") for kind, words in kinds.items()}
    tokens = ", ".join(f"{number:,} {words}" for words, number in known.items() if number is not None)
    cost = f"${usage['cost_usd']:.4f}" if usage.get("cost_usd") else ""
    return "; ".join(filter(None, (tokens and f"Tokens: {tokens}", cost)))


def _tool_calls(run: Object) -> Iterator[tuple[str | None, str]]:
    counts, calls = dict(run.get("tool_counts") or {}), run.get("tool_calls", [])[-TOOL_CALLS:]
    if not (total := counts.pop("total", 0)):
        return
    outcomes = "".join(f", {number:,} {plain(state)}" for state, number in counts.items() if number)
    shown = f"; the last {len(calls)}:" if total > len(calls) else ""
    yield None, ""
    yield None, click.style("Tools", bold=True) + f" {counted(total, 'call')}{outcomes}{shown}"
    for call in calls:
        seconds = "" if call["seconds"] is None else f" ({format_duration(call['seconds'])})"
        state = "Stopped" if call["state"] == "interrupted" else plain(call["state"]).capitalize()
        yield state, cut(plain(f"{call['name']}: {call['input']}"), 200) + seconds


def _descendants(descendants: Sequence[Object]) -> Iterator[tuple[str | None, str]]:
    if not descendants:
        return
    unfinished = [each for each in descendants if each["state"] != DescendantState.SUCCEEDED]
    succeeded = len(descendants) - len(unfinished)
    yield None, ""
    yield None, click.style("Descendants", bold=True) + f" {succeeded} of {len(descendants)} succeeded"
    for each in unfinished:
        why = f": {cause(each['failure'])}" if each["failure"] else ""
        yield plain(each["state"]).capitalize(), f"{each['title'] or each['id']}{why}"


def _verdict(failure: Object) -> str:
    if not failure.get("kind"):
        return ""
    evidence = _EVIDENCE.get(failure["evidence"], failure["evidence"])
    facts = [f"{failure['kind']}, on {evidence}", "retryable" if failure["retryable"] else "not retryable"]
    if failure.get("retry_after"):
        facts.append(f"announced wait: {format_duration(failure['retry_after'])}")
    return "; ".join(facts)


def _decision(decision: str) -> str:
    return _DECISIONS.get(decision, decision)


def _row(run: Object) -> list[str]:
    failure = run["failure"] or {}
    about = failure.get("detail") or run["prompt"] or (run["origin"] or {}).get("repository") or ""
    agent = cut(plain(run["agent"]), 24)
    lasted = took(run) if run["started_at"] else "-"
    cells = [run["id"], agent, run["state"], age(run["created_at"]), lasted, failure.get("label", "-"), about]
    return [plain(cell) for cell in cells]
