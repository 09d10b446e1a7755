"""The contract as JSON: how records and events are written, and how a reported record is read."""

from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Literal

import orjson
from pydantic import AwareDatetime, Field, TypeAdapter

from stopline.redaction import Redactor
from stopline.runs.record import CONTRACT, Attempt, Descendant, Failure, Origin, Record, State, Surface
from stopline.runs.recorder import MAX_ANSWER

RUN_ID = r"[A-Za-z0-9_-]{1,64}"
RECORD = TypeAdapter(Record)
_NAME_LENGTH = 200
_MOST_PARTS = 1000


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
    created_at: AwareDatetime
    ended_at: AwareDatetime = field()  # no default
    attempts: Annotated[tuple[Attempt, ...], Field(max_length=_MOST_PARTS)] = ()
    descendants: Annotated[tuple[Descendant, ...], Field(max_length=_MOST_PARTS)] = ()


def admitted(report: Report, redactor: Redactor) -> Record:
    """The reporter is not trusted to have bounded and redacted its texts."""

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
        prompt=report.prompt and redactor.detail(report.prompt),
        answer=report.answer and redactor.mask_known(report.answer)[:MAX_ANSWER],
        answer_cut=report.answer_cut or len(report.answer or "") > MAX_ANSWER,
        advice=report.advice and redactor.detail(report.advice),
        failure=failure(report.failure),
        attempts=tuple(map(attempt, report.attempts)),
        descendants=tuple(map(descendant, report.descendants)),
        origin=report.origin and origin(report.origin),
    )
