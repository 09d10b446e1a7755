"""A run's record as Markdown, for the summary page of a GitHub Actions job."""

import re
from datetime import UTC, datetime

from stopline.durations import format_duration
from stopline.jobs.log_lines import counted, label_and_kind, tool_line, totals, what_changed
from stopline.runs.record import Attempt, Failure, Record

# GitHub drops a summary of more than 1 MiB. The record bounds each text, and this bounds their number.
_ATTEMPTS_SHOWN = 20
_CALLS_SHOWN = 100


def step_summary(record: Record) -> str:
    """Words from an agent or a provider appear only in code, where Markdown and HTML mean nothing."""
    failure = record.failure
    blocks = [f"### stopline: {_code_span(record.agent)} {record.state}", totals(record)]
    if failure:
        blocks += [f"**{failure.label}**: {record.advice or ''}", _code_block(_cause(failure))]
    if record.resets_at:
        blocks.append(f"The limit resets at {record.resets_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC.")
    shown = record.attempts[-_ATTEMPTS_SHOWN:]
    if len(shown) < record.attempt_count:
        blocks.append(f"The last {len(shown)} of {record.attempt_count} attempts:")
    if shown:
        header = "| Attempt | Why | Took | Outcome | Evidence | Exit code | Decision |"
        blocks.append("\n".join([header, "|--:|---|--:|---|---|--:|---|", *map(_row, shown)]))
    blocks += (_details(attempt, attempt.failure) for attempt in shown if attempt.failure)
    if record.tool_calls:
        blocks.append(_tool_calls(record))
    return "\n\n".join(["", *blocks]) + "\n"


def _tool_calls(record: Record) -> str:
    shown = record.tool_calls[-_CALLS_SHOWN:]
    title = counted(record.tool_counts.total, "tool call")
    if len(shown) < record.tool_counts.total:
        title = f"The last {len(shown)} of {title}"
    lines = "\n".join(tool_line(call, width=None, colour=False) for call in shown)
    return f"<details><summary>{title}</summary>\n\n{_code_block(lines)}\n\n</details>"


def _row(attempt: Attempt) -> str:
    failure = attempt.failure
    outcome = label_and_kind(failure) if failure else "succeeded"
    why = (attempt.reason or "").replace("_", " ")
    if changed := what_changed(attempt):
        why += " with " + _code_span(changed.replace("|", "¦"))  # even in code, a bar ends the cell
    decision = (attempt.decision or "").replace("_", " ")
    cells = (
        attempt.number,
        why,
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
