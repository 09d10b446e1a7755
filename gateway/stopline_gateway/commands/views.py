"""Records as lines for a terminal. Every text in a record is another program's, and passes `_plain`."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import click

from stopline.durations import format_duration
from stopline.json_values import Object
from stopline.runs.record import Decision, DescendantState, EndedBy, State
from stopline.verdict import Evidence, Label

STDERR_LINES = 8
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
    Decision.RESUME: "resume the session, as a tool had run",
    Decision.RESTART: "restart in a fresh session",
    Decision.GIVE_UP: "give up",
    Decision.ABORT_DESCENDANT: "abort the descendant alone",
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
        line = "  ".join([*cells, _cut(row[-1], room) if room >= 12 else ""]).rstrip()
        yield click.style(line, bold=True) if row is rows[0] else line


def explanation(run: Object, waiting_on: Sequence[Object], width: int) -> Iterator[str]:
    """The outcome and what to do first, then how it came about."""
    # Words stay whole, so that a link can be followed.
    wrapper = textwrap.TextWrapper(max(width - _MARGIN, 30), break_long_words=False, break_on_hyphens=False)
    for name, text in _sections(run, waiting_on):
        if name is None:
            yield text
            continue
        for number, line in enumerate(wrapper.wrap(_plain(text))):
            yield click.style(f"  {'' if number else name}".ljust(_MARGIN), dim=True) + line


def title(run: Object) -> str:
    state = click.style(_plain(run["state"]), fg=_COLOURS.get(run["state"]), bold=True)
    took = f" {'after' if run['ended_at'] else 'for'} {_took(run)}" if run["started_at"] else ""
    return f"{_plain(run['id'])} {state}{took}"


def _sections(run: Object, waiting_on: Sequence[Object]) -> Iterator[tuple[str | None, str]]:
    """Named fields of raw text; a field without a name is a finished line."""
    yield None, title(run)
    if run["failure"]:
        yield "Cause", _cause(run["failure"])
    yield "Next", run["advice"] or ""
    yield None, ""
    yield "Agent", f"{run['agent']}, run by the {run['surface']}"
    yield "CI job", " ".join(filter(None, (run["origin"] or {}).values()))
    yield "Created", _when(run["created_at"])
    if run["ended_at"]:
        yield "Ended", f"{_when(run['ended_at'])}, by {_ENDINGS.get(run['ended_by'], run['ended_by'])}"
    yield "Prompt", _cut(_plain(run["prompt"] or ""), 200)
    yield "Answer", _cut(_plain(run["answer"] or ""), 400)
    for attempt in run["attempts"]:
        yield from _attempt(attempt, run["failure"])
    for event in waiting_on:
        yield "Reported", f"{_age(event['at'])} ago: {_cause(event['failure'])}"
        yield "Verdict", _verdict(event["failure"])
        yield "Decision", _decision(event["decision"])
    yield from _descendants(run["descendants"])


def _attempt(attempt: Object, cause: Object | None) -> Iterator[tuple[str | None, str]]:
    failure, decision = attempt["failure"], attempt["decision"]
    outcome = "failed after" if failure else "succeeded after" if attempt["ended_at"] else "running for"
    if failure and failure["label"] == Label.CANCELLED:
        outcome = "cancelled after"
    code = "" if attempt["exit_code"] is None else f", exit code {attempt['exit_code']}"
    yield None, ""
    yield None, click.style(f"Attempt {attempt['number']}", bold=True) + f" {outcome} {_took(attempt)}{code}"
    if failure:
        yield "Cause", f"{failure['label']}, as above" if failure == cause else _cause(failure)
        yield "Verdict", _verdict(failure)
    if failure and decision:
        wait = f", after {format_duration(attempt['wait'])}" if attempt["wait"] else ""
        yield "Decision", _decision(decision) + wait
    stderr = [line for line in attempt["stderr"].splitlines() if _plain(line)] if failure else []
    for number, line in enumerate(stderr[-STDERR_LINES:]):
        yield "" if number else "Stderr", line


def _descendants(descendants: Sequence[Object]) -> Iterator[tuple[str | None, str]]:
    if not descendants:
        return
    unfinished = [each for each in descendants if each["state"] != DescendantState.SUCCEEDED]
    succeeded = len(descendants) - len(unfinished)
    yield None, ""
    yield None, click.style("Descendants", bold=True) + f" {succeeded} of {len(descendants)} succeeded"
    for each in unfinished:
        cause = f": {_cause(each['failure'])}" if each["failure"] else ""
        yield _plain(each["state"]).capitalize(), f"{each['title'] or each['id']}{cause}"


def _cause(failure: Object) -> str:
    stated = f" (agent stated: {failure['agent_stated']})" if failure.get("agent_stated") else ""
    return f"{failure['label']}: {failure['detail']}{stated}"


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
    agent = _cut(_plain(run["agent"]), 24)
    took = _took(run) if run["started_at"] else "-"
    cells = [run["id"], agent, run["state"], _age(run["created_at"]), took, failure.get("label", "-"), about]
    return [_plain(cell) for cell in cells]


def _when(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S %Z} ({_age(moment)} ago)"


def _age(moment: str) -> str:
    return format_duration(round(_seconds(moment, None)))


def _took(span: Object) -> str:
    return format_duration(_seconds(span["started_at"], span["ended_at"]))


def _seconds(start: str, end: str | None) -> float:
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return max(0, (until - datetime.fromisoformat(start)).total_seconds())  # two machines' clocks differ


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 1]}…"


def _plain(text: str) -> str:
    """Without colour codes, line breaks or anything else that a terminal would obey."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in click.unstyle(text))
    return " ".join(text.split())
