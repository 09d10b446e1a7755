"""A run's record as Markdown, for the summary page of a GitHub Actions job."""

import re
from datetime import datetime

from stopline.durations import format_duration
from stopline.runs.record import Attempt, Failure, Record

# GitHub drops a summary of more than 1 MiB. The record bounds each text, and this bounds their number.
_ATTEMPTS_SHOWN = 20


def step_summary(record: Record) -> str:
    """Words from an agent or a provider appear only in code, where Markdown and HTML mean nothing."""
    failure = record.failure
    blocks = [f"### stopline: {_code_span(record.agent)} {record.state}"]
    if failure:
        blocks += [f"**{failure.label}**: {record.advice or ''}", _code_block(_cause(failure))]
    shown = record.attempts[-_ATTEMPTS_SHOWN:]
    if len(shown) < len(record.attempts):
        blocks.append(f"The last {len(shown)} of {len(record.attempts)} attempts:")
    if shown:
        header = "| Attempt | Took | Outcome | Evidence | Exit code | Decision |\n|--:|--:|---|---|--:|---|"
        blocks.append("\n".join([header, *map(_row, shown)]))
    blocks += (_details(attempt, attempt.failure) for attempt in shown if attempt.failure)
    return "\n\n".join(["", *blocks]) + "\n"


def _row(attempt: Attempt) -> str:
    failure = attempt.failure
    outcome = "succeeded"
    if failure:
        outcome = f"{failure.label} ({failure.kind})" if failure.kind else failure.label
    decision = (attempt.decision or "").replace("_", " ")
    cells = (
        attempt.number,
        _elapsed(attempt.started_at, attempt.ended_at),
        outcome,
        failure.evidence if failure else "",
        "" if attempt.exit_code is None else attempt.exit_code,
        f"{decision} after {format_duration(attempt.wait)}" if attempt.wait else decision,
    )
    return f"| {' | '.join(map(str, cells))} |"


def _details(attempt: Attempt, failure: Failure) -> str:
    blocks = [
        f"<details><summary>Why attempt {attempt.number} failed</summary>",
        _code_block(_cause(failure)),
    ]
    if attempt.stderr.strip():
        blocks += ["The end of its stderr:", _code_block(attempt.stderr.rstrip())]
    return "\n\n".join([*blocks, "</details>"])


def _cause(failure: Failure) -> str:
    return (
        f"{failure.detail}\n(agent stated: {failure.agent_stated})"
        if failure.agent_stated
        else failure.detail
    )


def _elapsed(start: datetime, end: datetime | None) -> str:
    return format_duration((end - start).total_seconds()) if end else ""


def _code_block(text: str) -> str:
    fence = _backticks_longer_than_any_in(text) + "``"
    return f"{fence}text\n{text}\n{fence}"


def _code_span(text: str) -> str:
    text = " ".join(text[:100].split())
    mark = _backticks_longer_than_any_in(text)
    return f"{mark} {text} {mark}"


def _backticks_longer_than_any_in(text: str) -> str:
    return max(re.findall("`+", text), key=len, default="") + "`"
