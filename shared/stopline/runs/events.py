"""Run events: the one stream that feeds the journal, SSE, metrics, logs and CI outputs."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from stopline.runs.observations import Source
from stopline.runs.record import (
    MAX_TOOL_CALLS,
    Decision,
    Failure,
    Record,
    ToolCall,
    ToolCounts,
    ToolState,
    Usage,
)


class EventType(StrEnum):
    RUN_QUEUED = "run.queued"
    RUN_STARTED = "run.started"
    RUN_UPDATED = "run.updated"  # a session, a first tool or a descendant changed the record
    ATTEMPT_STARTED = "attempt.started"
    ANSWER = "answer"
    TOOL_STARTED = "tool.started"
    TOOL_ENDED = "tool.ended"
    USAGE = "usage"
    VERDICT = "verdict"
    ATTEMPT_ENDED = "attempt.ended"
    RUN_ENDED = "run.ended"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunEvent:
    """Something that happened in a run. Its texts are already redacted."""

    type: EventType
    run: str
    at: datetime
    attempt: int | None = None
    record: Record | None = None  # the record after this event; only on `run.*` and `attempt.*`
    text: str | None = None  # answer: the next piece
    failure: Failure | None = None  # verdict: what the report meant
    source: Source | None = None  # verdict: how the report reached us
    descendant: str | None = None  # verdict: whose report it was, if not the root's
    decision: Decision | None = None  # verdict: what was done about it
    stop_seconds: float | None = None  # attempt.ended: from the deciding evidence to a stopped agent
    tool_call: ToolCall | None = None  # tool.started, tool.ended
    usage: Usage | None = None  # usage: of the whole run so far


def record_after(record: Record, *events: RunEvent) -> Record:
    """Tool calls and usage have small events, which change the record without carrying it."""
    changes: list[RunEvent] = []
    for event in events:
        if event.record:
            record, changes = event.record, []
        elif event.usage or event.tool_call:
            changes.append(event)
    if not changes:
        return record
    usage, calls, counts = record.usage, list(record.tool_calls), asdict(record.tool_counts)
    for event in changes:
        usage = event.usage or usage
        if (call := event.tool_call) and call.state is ToolState.RUNNING:
            calls.append(call)
            counts["total"] += 1
        elif call:
            counts[call.state] += 1
            if calls and (at := call.number - calls[0].number) >= 0:
                calls[at : at + 1] = [call]
    kept = tuple(calls[-MAX_TOOL_CALLS:])
    return replace(record, usage=usage, tool_calls=kept, tool_counts=ToolCounts(**counts))


class Sink(Protocol):
    """Where a surface takes a run's events."""

    def emit(self, event: RunEvent) -> None:
        """Take an event without blocking."""

    async def flush(self) -> None:
        """Return once every event taken so far is durable."""
