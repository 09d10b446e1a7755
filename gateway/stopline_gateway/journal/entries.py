"""Events on their way into the journal, and as they come out of it."""

import asyncio
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import NamedTuple

import orjson

from stopline.runs.events import RunEvent
from stopline.runs.record import Record
from stopline_gateway.contract import to_json
from stopline_gateway.journal.sealing import StoredPrompt
from stopline_gateway.journal.tables import microseconds

_BRIEF_ANSWER = 1000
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


class Idempotency(NamedTuple):
    """Digests of a caller's key and of the request that it came with."""

    key: str
    request: str


class Opening(NamedTuple):
    """What comes with a run's first event. A reported run has neither."""

    prompt: StoredPrompt | None = None
    idempotency: Idempotency | None = None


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
    duplicate: Duplicate | None = None


def run_entry(event: RunEvent, opening: Opening | None = None) -> Entry:
    data = {name: value for name in _EVENT_FIELDS if (value := getattr(event, name)) is not None}
    record, brief = (to_json(it).decode() if it else None for it in (event.record, _brief(event.record)))
    at = microseconds(event.at)
    row = StoredEvent(0, at, event.type, event.run, None, to_json(data).decode(), record, brief)
    return Entry(event, row, event.record, opening)


def _brief(record: Record | None) -> Record | None:
    if record and record.answer and len(record.answer) > _BRIEF_ANSWER:
        return replace(record, answer=record.answer[:_BRIEF_ANSWER], answer_cut=True)
    return None


def relay_entry(kind: str, upstream: str, at: datetime, event: object) -> Entry:
    data = {"type": kind, "upstream": upstream, "at": at} | orjson.loads(to_json(event))
    row = StoredEvent(0, microseconds(at), kind, None, upstream, to_json(data).decode(), None)
    label = data.get("label") or (data.get("failure") or {}).get("label") or ""
    return Entry(
        event, row, cell=(upstream, kind, label, data.get("remedy") or ""), count=data.get("count", 1)
    )
