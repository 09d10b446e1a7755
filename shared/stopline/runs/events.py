"""Run events: the one stream that feeds the journal, SSE, metrics, logs and CI outputs."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from stopline.runs.observations import Source
from stopline.runs.record import Decision, Failure, Record


class EventType(StrEnum):
    RUN_QUEUED = "run.queued"
    RUN_STARTED = "run.started"
    RUN_UPDATED = "run.updated"  # a session, a first tool or a descendant changed the record
    ATTEMPT_STARTED = "attempt.started"
    ANSWER = "answer"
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
    record: Record | None = None  # the record after this event; absent from `answer` and `verdict`
    text: str | None = None  # answer: the next piece
    failure: Failure | None = None  # verdict: what the report meant
    source: Source | None = None  # verdict: how the report reached us
    descendant: str | None = None  # verdict: whose report it was, if not the root's
    decision: Decision | None = None  # verdict: what was done about it
    stop_seconds: float | None = None  # attempt.ended: from the deciding evidence to a stopped agent


class Sink(Protocol):
    """Where a surface takes a run's events."""

    def emit(self, event: RunEvent) -> None:
        """Take an event without blocking."""

    async def flush(self) -> None:
        """Return once every event taken so far is durable."""
