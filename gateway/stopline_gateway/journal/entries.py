"""Events on their way into the journal, and as they come out of it."""

import asyncio
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Row

from stopline.runs.events import RunEvent
from stopline.runs.record import Record
from stopline_gateway.contract import RECORD, to_json
from stopline_gateway.journal.sealing import StoredPrompt
from stopline_gateway.journal.tables import microseconds

_BRIEF_ANSWER = 1000
_BRIEF_TOOL_CALLS = 5
_EVENT_FIELDS = [field.name for field in fields(RunEvent) if field.name != "record"]


class StoredEvent(NamedTuple):
    """A row of `events`."""

    id: int
    at: int
    type: str
    run: str | None
    upstream: str | None
    data: str
    record: str | None
    brief: str | None = None
    caller: str | None = None


class Idempotency(NamedTuple):
    """Digests of a caller's key and of the request that it came with."""

    key: str
    request: str


class Task(NamedTuple):
    """What a run is to do."""

    prompt: StoredPrompt
    earlier: Record | None = None  # the run in whose session it goes on
    follow_up: bool = False  # the prompt is new to that session

    @classmethod
    def of_row(cls, row: Row[Any]) -> "Task":
        earlier = RECORD.validate_json(row.earlier) if row.earlier else None
        return cls(StoredPrompt(row.prompt, row.sealed), earlier, row.follow_up)

    @property
    def session(self) -> str | None:
        return self.earlier.session if self.earlier else None


class Opening(NamedTuple):
    """What comes with a run's first event. A reported run has none of it."""

    task: Task | None = None
    idempotency: Idempotency | None = None
    awaited: bool = False  # its caller waits for its end
    finishes: str | None = None  # the run whose job it takes over


class Duplicate(NamedTuple):
    """The run that already has an opening's id or key."""

    run: str
    request: str | None = None


@dataclass(slots=True, eq=False)
class Entry:
    event: object  # what listeners get
    row: StoredEvent  # its id is given when it is written
    record: Record | None = None
    opening: Opening | None = None
    cell: tuple[str, ...] = ()  # where a relay event counts in `relay_counts`, and how many times
    count: int = 1
    settled: asyncio.Future[None] | None = None  # made only when someone waits
    refusal: Duplicate | Exception | None = None
    started: bool = False  # the run that it opens is this replica's to start now
    saved: bool = False  # the backlog's file has it


def run_entry(event: RunEvent, opening: Opening | None = None, caller: str | None = None) -> Entry:
    caller = event.record.caller if event.record else caller
    data = {name: value for name in _EVENT_FIELDS if (value := getattr(event, name)) is not None}
    record, brief = (to_json(it).decode() if it else None for it in (event.record, _brief(event.record)))
    at = microseconds(event.at)
    row = StoredEvent(0, at, event.type, event.run, None, to_json(data).decode(), record, brief, caller)
    return Entry(event, row, event.record, opening)


def _brief(record: Record | None) -> Record | None:
    if not record:
        return None
    brief = record
    if record.answer and len(record.answer) > _BRIEF_ANSWER:
        brief = replace(brief, answer=record.answer[:_BRIEF_ANSWER], answer_cut=True)
    if len(record.tool_calls) > _BRIEF_TOOL_CALLS:
        brief = replace(brief, tool_calls=record.tool_calls[-_BRIEF_TOOL_CALLS:])
    return None if brief is record else brief


def relay_entry(kind: str, upstream: str, at: datetime, event: object) -> Entry:
    data = {"type": kind, "upstream": upstream, "at": at} | orjson.loads(to_json(event))
    row = StoredEvent(0, microseconds(at), kind, None, upstream, to_json(data).decode(), None)
    label = data.get("label") or (data.get("failure") or {}).get("label") or ""
    return Entry(
        event, row, cell=(upstream, kind, label, data.get("remedy") or ""), count=data.get("count", 1)
    )
