"""A request's story: each try that was made for it, and why others were not."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select

from stopline.relay.events import Remedy, RequestEnded, RequestOutcome
from stopline.runs.failures import provider_failure
from stopline.runs.record import Failure
from stopline.wires.tokens import Tokens
from stopline_gateway.contract import to_json
from stopline_gateway.journal.tables import microseconds, relay_stories
from stopline_gateway.relay.model_names import ModelNames

KEPT_STORIES = 100_000
KEPT_FOR = timedelta(days=7, minutes=1)  # the window of a week starts on a whole minute
UNSERVED = (RequestOutcome.FAILED, RequestOutcome.CUT, RequestOutcome.GAVE_UP)


@dataclass(slots=True)
class RelayUsage:
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class StoryTry:
    upstream: str
    key: str  # the name of a stored key, or empty for the caller's own
    model: str
    at: datetime
    seconds: float
    status: int | None
    failure: Failure | None
    remedy: Remedy | None
    probe: bool
    usage: RelayUsage | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Story:
    """What became of one relayed request. While it is open it has no `outcome`."""

    id: str
    at: datetime
    upstream: str
    model: str
    caller: str
    outcome: RequestOutcome | None
    served_by: str | None
    seconds: float
    tries: list[StoryTry]
    notes: list[str]


def went_wrong(request: RequestEnded) -> bool:
    return request.outcome is RequestOutcome.GAVE_UP or any(one.verdict for one in request.tries)


def story_of(request: RequestEnded, names: ModelNames, *, ended: bool = True) -> Story:
    now, clock = datetime.now(UTC), monotonic()
    tries = [
        StoryTry(
            upstream=one.upstream,
            key=one.key,
            model=one.model and names.shown(one.model),
            at=now - timedelta(seconds=clock - one.started),
            seconds=round(one.seconds, 3),
            status=one.status,
            failure=provider_failure(one.verdict) if one.verdict else None,
            remedy=one.remedy,
            probe=one.probe,
            usage=None if one.tokens == Tokens() else RelayUsage(*one.tokens),
        )
        for one in request.tries
    ]
    return Story(
        id=request.id,
        at=now - timedelta(seconds=clock - request.arrived),
        upstream=request.upstream,
        model=request.model and names.shown(request.model),
        caller=request.caller,
        outcome=request.outcome if ended else None,
        served_by=request.served_by,
        seconds=round(clock - request.arrived, 3),
        tries=tries,
        notes=list(request.notes),
    )


def add_stories(connection: Connection, stories: list[Story]) -> None:
    rows = [
        {
            **{name: getattr(story, name) for name in ("id", "upstream", "caller", "outcome")},
            "at": microseconds(story.at + timedelta(seconds=story.seconds)),  # its end, as the totals go by
            "data": to_json(story).decode(),
        }
        for story in stories
    ]
    if rows:
        connection.execute(insert(relay_stories), rows)


def has_story(connection: Connection, id: str) -> bool:
    return find_story(connection, id, None) is not None


def find_story(connection: Connection, id: str, caller: str | None) -> str | None:
    """As JSON. With a `caller`, only one of its own."""
    query = select(relay_stories.c.data).where(relay_stories.c.id == id)
    found: str | None = connection.scalar(
        query if caller is None else query.where(relay_stories.c.caller == caller)
    )
    return found


class StoryFilter(NamedTuple):
    upstream: str | None
    caller: str | None
    outcomes: Sequence[str]  # none for any
    since: Sequence[datetime]  # it ended at or after each

    def conditions(self) -> list[ColumnElement[bool]]:
        row, names = relay_stories.c, {"upstream": self.upstream, "caller": self.caller}
        found = [row[name] == value for name, value in names.items() if value is not None]
        found += [row.outcome.in_(self.outcomes)] if self.outcomes else []
        return [*found, *(row.at >= microseconds(at) for at in self.since)]


def count_stories(connection: Connection, wanted: StoryFilter) -> int:
    query = select(func.count()).select_from(relay_stories).where(*wanted.conditions())
    return connection.execute(query).scalar_one()


def list_stories(
    connection: Connection, wanted: StoryFilter, before: tuple[int, str] | None, limit: int
) -> list[tuple[int, str, str]]:
    """The last to end comes first: each one's time, id and JSON."""
    row = relay_stories.c
    query = select(row.at, row.id, row.data).where(*wanted.conditions())
    if before is not None:
        query = query.where(row.at <= before[0], or_(row.at < before[0], row.id < before[1]))
    found = connection.execute(query.order_by(row.at.desc(), row.id.desc()).limit(limit))
    return [(at, id, data) for at, id, data in found]


def prune_stories(connection: Connection, now: datetime) -> None:
    at = relay_stories.c.at
    last_kept = connection.scalar(select(at).order_by(at.desc()).offset(KEPT_STORIES).limit(1))
    connection.execute(delete(relay_stories).where(at <= max(last_kept or 0, microseconds(now - KEPT_FOR))))
