"""The contract as JSON: how records and events are written, and how a reported record is read."""

from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import orjson
from pydantic import Field, TypeAdapter

from stopline.redaction import Redactor
from stopline.runs.observations import MAX_ANSWER
from stopline.runs.record import CONTRACT, Attempt, Descendant, Failure, Origin, Record, State, Surface

RUN_ID = r"[A-Za-z0-9_-]{1,64}"
RECORD = TypeAdapter(Record)
_NAME_LENGTH = 200
_MOST_PARTS = 1000
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_CLOCK_SKEW = timedelta(days=1)


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(Record):
    """The record of a finished run of the action, in any version of this major contract."""

    contract: Annotated[str, Field(pattern=rf"^{CONTRACT.partition('.')[0]}(\.[0-9]{{1,9}}){{2}}$")] = (
        CONTRACT
    )
    id: Annotated[str, Field(pattern=f"^{RUN_ID}$")]
    surface: Literal[Surface.ACTION]
    state: Literal[State.SUCCEEDED, State.FAILED, State.CANCELLED] = field()  # no default
    created_at: datetime | None = None  # type: ignore[assignment]  # the attempts' times can stand in
    attempts: Annotated[tuple[Attempt, ...], Field(max_length=_MOST_PARTS)] = ()
    descendants: Annotated[tuple[Descendant, ...], Field(max_length=_MOST_PARTS)] = ()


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

    def name(text: str) -> str:
        return redactor.detail(text)[:_NAME_LENGTH]

    def failure(given: Failure | None) -> Failure | None:
        return given and replace(
            given,
            label=name(given.label),
            kind=given.kind and name(given.kind),
            detail=redactor.detail(given.detail),
            agent_stated=given.agent_stated and redactor.stated(given.agent_stated),
        )

    def attempt(given: Attempt) -> Attempt:
        return replace(
            given,
            stderr=redactor.tail(given.stderr),
            failure=failure(given.failure),
            session=given.session and name(given.session),
            handle=given.handle and name(given.handle),
        )

    def descendant(given: Descendant) -> Descendant:
        title = given.title and redactor.detail(given.title)
        return Descendant(name(given.id), title, given.state, failure(given.failure))

    def origin(given: Origin) -> Origin:
        link = given.job_url or ""
        return Origin(
            given.repository and name(given.repository),
            redactor.detail(link) if link.startswith(("https://", "http://")) else None,
        )

    return replace(
        Record(**{part.name: getattr(report, part.name) for part in fields(Record)}),
        agent=name(report.agent),
        created_at=_checked("created_at", created_at),
        started_at=report.started_at and _checked("started_at", report.started_at),
        ended_at=_checked("ended_at", ended_at),
        prompt=report.prompt and redactor.detail(report.prompt),
        answer=report.answer and redactor.mask_known(report.answer)[:MAX_ANSWER],
        answer_cut=report.answer_cut or len(report.answer or "") > MAX_ANSWER,
        advice=report.advice and redactor.detail(report.advice),
        failure=failure(report.failure),
        attempts=tuple(map(attempt, report.attempts)),
        descendants=tuple(map(descendant, report.descendants)),
        origin=report.origin and origin(report.origin),
    )


def _checked(where: str, at: datetime) -> datetime:
    """A run from the future would head every list, and outlive any retention."""
    if at.tzinfo is None:
        raise ValueError(f"{where}: {at.isoformat()} needs an offset, such as Z")
    if not _EARLIEST <= at <= datetime.now(UTC) + _CLOCK_SKEW:
        raise ValueError(f"{where}: {at.isoformat()} is before 2000 or over a day ahead: check the clock")
    return at
