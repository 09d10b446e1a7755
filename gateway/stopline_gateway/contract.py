"""The contract as JSON: how records and events are written, and how a reported record is read."""

from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field, TypeAdapter

from stopline.redaction import NO_DETAIL, Redactor
from stopline.runs.events import RunEvent
from stopline.runs.observations import MAX_ANSWER
from stopline.runs.record import (
    CONTRACT,
    MAX_TOOL_CALLS,
    Attempt,
    Descendant,
    Origin,
    Record,
    State,
    Surface,
    ToolCall,
)
from stopline.runs.redacting import redacted
from stopline_gateway.errors import pattern

RUN_ID = r"[A-Za-z0-9_-]{1,64}"
RECORD = TypeAdapter(Record)
EVENT = TypeAdapter(RunEvent)
_MAJOR = CONTRACT.partition(".")[0]
_VERSION = pattern(rf"^{_MAJOR}(\.[0-9]{{1,9}}){{2}}$", f"should be {_MAJOR}.x.y, which this gateway reads")
_WEB = ("https://", "http://")
_NAME_LENGTH = 200
_MOST_PARTS = 1000
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_CLOCK_SKEW = timedelta(days=1)


Metadata = Annotated[
    dict[
        Annotated[
            str,
            Field(pattern=pattern(r"^[A-Za-z0-9_.:/-]{1,64}$", "a key is 1 to 64 letters, digits or _.:/-")),
        ],
        Annotated[
            str,
            Field(max_length=500, pattern=pattern(r"^[^\x00-\x1f]*$", "should be one line, without tabs")),
        ],
    ],
    Field(max_length=16),
]


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(Record):
    """The record of a finished run of the action, in any version of this major contract."""

    contract: Annotated[str, Field(pattern=_VERSION)] = CONTRACT
    id: Annotated[str, Field(pattern=pattern(f"^{RUN_ID}$", "should be 1 to 64 letters, digits, '_' or '-'"))]
    surface: Literal[Surface.ACTION]
    state: Literal[State.SUCCEEDED, State.FAILED, State.CANCELLED] = field()  # no default
    created_at: datetime | None = None  # type: ignore[assignment]  # the attempts' times can stand in
    attempts: Annotated[tuple[Attempt, ...], Field(max_length=_MOST_PARTS)] = ()
    descendants: Annotated[tuple[Descendant, ...], Field(max_length=_MOST_PARTS)] = ()
    tool_calls: Annotated[tuple[ToolCall, ...], Field(max_length=MAX_TOOL_CALLS)] = ()
    metadata: Metadata = field(default_factory=dict)


def admitted(report: Report, redactor: Redactor) -> Record:
    """The reporter is not trusted to have bounded and redacted its texts. Raises `ValueError`."""
    if (report.state is State.SUCCEEDED) != (report.failure is None):
        raise ValueError("failure: should be null if the run succeeded, and only then")
    times = [
        _checked("attempts", at) for part in report.attempts for at in (part.started_at, part.ended_at) if at
    ]
    created_at = report.created_at or report.started_at or min(times, default=report.ended_at)
    ended_at = report.ended_at or max(times, default=None)
    if not created_at or not ended_at:
        raise ValueError("ended_at: is required in a record without attempts")

    def name(text: str | None) -> Any:
        return text and text[:_NAME_LENGTH]

    clean = redacted(Record(**{part.name: getattr(report, part.name) for part in fields(Record)}), redactor)
    failure, origin = clean.failure, clean.origin
    link = origin and origin.job_url
    return replace(
        clean,
        id=report.id,
        agent=name(clean.agent) or NO_DETAIL,
        created_at=_checked("created_at", created_at),
        started_at=report.started_at and _checked("started_at", report.started_at),
        ended_at=_checked("ended_at", ended_at),
        answer=clean.answer and clean.answer[:MAX_ANSWER],
        answer_cut=report.answer_cut or len(report.answer or "") > MAX_ANSWER,
        failure=failure and replace(failure, label=name(failure.label), kind=name(failure.kind)),
        origin=origin and Origin(name(origin.repository), link if link and link.startswith(_WEB) else None),
        # A reporter must not put its run among a caller's, or pass it off as another run's sequel.
        caller=None,
        parent=None,
    )


def _checked(where: str, at: datetime) -> datetime:
    """A run from the future would head every list, and outlive any retention."""
    if at.tzinfo is None:
        raise ValueError(f"{where}: {at.isoformat()} needs an offset, such as Z")
    if not _EARLIEST <= at <= datetime.now(UTC) + _CLOCK_SKEW:
        raise ValueError(f"{where}: {at.isoformat()} is before 2000 or over a day ahead: check the clock")
    return at
