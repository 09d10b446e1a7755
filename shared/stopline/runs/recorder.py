"""Keeps a run's record and announces each change. Every text is redacted and bounded here."""

import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from stopline.redaction import Redactor
from stopline.runs.advice import advice
from stopline.runs.events import EventType, RunEvent, Sink
from stopline.runs.observations import MAX_ANSWER
from stopline.runs.record import (
    Attempt,
    Descendant,
    DescendantState,
    EndedBy,
    Failure,
    Record,
    State,
    Surface,
)
from stopline.runs.seam import Exit
from stopline.runs.state import Ending, Ruling
from stopline.verdict import Label

MAX_DESCENDANTS = 100
MAX_WAITING_VERDICTS = 1000


def new_record(surface: Surface, agent: str, prompt: str | None, redactor: Redactor) -> Record:
    """A queued run. Ids sort by time."""
    return Record(
        id=f"run_{time.time_ns() // 1000:014x}{os.urandom(5).hex()}",
        surface=surface,
        agent=agent,
        created_at=_now(),
        prompt=redactor.detail(prompt) if prompt else None,
    )


class Recorder:
    def __init__(self, record: Record, sink: Sink, redactor: Redactor) -> None:
        self.record = record
        self._sink = sink
        self._redactor = redactor
        self._live_answer = redactor.stream()
        self._live_room = MAX_ANSWER
        self._verdict_room = MAX_WAITING_VERDICTS

    @property
    def open_attempt(self) -> Attempt | None:
        return next((a for a in self.record.attempts[-1:] if a.ended_at is None), None)

    def run_started(self) -> None:
        self._change(EventType.RUN_STARTED, state=State.RUNNING, started_at=_now())

    def attempt_started(self, number: int) -> None:
        self._live_answer, self._live_room = self._redactor.stream(), MAX_ANSWER
        self._change(EventType.ATTEMPT_STARTED, attempts=(*self.record.attempts, Attempt(number, _now())))

    def attempt_changed(self, **changes: Any) -> None:
        attempts = self._with_attempt(**changes)
        if attempts != self.record.attempts:
            self._change(EventType.RUN_UPDATED, attempts=attempts)

    def tools_ran(self) -> None:
        if not self.record.tools_ran:
            self._change(EventType.RUN_UPDATED, tools_ran=True)

    def answer_grew(self, text: str) -> None:
        if self._live_room > 0:
            self._emit_answer(self._live_answer.feed(text[: self._live_room]))
            self._live_room -= len(text)

    def verdict(self, ruling: Ruling) -> None:
        failure = self._redacted(ruling.failure)
        self._verdict_room -= 1
        if self._verdict_room < 0 and ruling.ended_by is None:
            return
        self._emit(
            EventType.VERDICT,
            failure=failure,
            source=ruling.source,
            descendant=ruling.descendant,
            decision=ruling.decision,
        )

    def descendant_started(self, name: str, title: str) -> None:
        listed = [other for other in self.record.descendants if other.id != name]
        if len(listed) >= MAX_DESCENDANTS:  # a finished one is the least worth keeping
            listed.remove(next((d for d in listed if d.state is DescendantState.SUCCEEDED), listed[0]))
        earlier = next((other.title for other in self.record.descendants if other.id == name), "")
        started = Descendant(name, self._redactor.stated(title) if title else earlier)
        self._change(EventType.RUN_UPDATED, descendants=(*listed, started))

    def descendant_ended(self, name: str, failed: bool, failure: Failure | None) -> None:
        state = DescendantState.UNKNOWN if failed else DescendantState.SUCCEEDED
        failure = self._redacted(failure) if failed and failure else None
        descendants = tuple(
            replace(d, state=state, failure=failure) if d.id == name else d for d in self.record.descendants
        )
        self._change(EventType.RUN_UPDATED, descendants=descendants)

    def attempt_ended(self, ending: Ending, left: Exit, stop_seconds: float | None) -> None:
        if self._live_room >= 0:  # past the bound, what is held back may be half a secret
            self._emit_answer(self._live_answer.finish())
        answer = ending.answer and self._redactor.mask_known(ending.answer)
        self._change(
            EventType.ATTEMPT_ENDED,
            stop_seconds,
            answer=answer and answer[:MAX_ANSWER],
            answer_cut=ending.answer_cut or len(answer or "") > MAX_ANSWER,
            attempts=self._with_attempt(
                ended_at=_now(),
                exit_code=left.code,
                stderr=self._redactor.tail(left.stderr) if left.stderr.strip() else "",
                failure=ending.failure and self._redacted(ending.failure),
                decision=ending.decision,
                wait=ending.wait and round(ending.wait, 3),
            ),
            descendants=tuple(
                replace(d, state=DescendantState.UNKNOWN) if d.state is DescendantState.RUNNING else d
                for d in self.record.descendants
            ),
        )

    def run_ended(self, failure: Failure | None, ended_by: EndedBy) -> Record:
        state = State.SUCCEEDED
        if failure:
            state = State.CANCELLED if failure.label == Label.CANCELLED else State.FAILED
        self._change(
            EventType.RUN_ENDED,
            state=state,
            ended_by=ended_by,
            ended_at=_now(),
            failure=failure and self._redacted(failure),
            advice=failure and advice(failure, self.record.tools_ran),
        )
        return self.record

    def _redacted(self, failure: Failure) -> Failure:
        stated = failure.agent_stated
        return replace(
            failure,
            detail=self._redactor.detail(failure.detail),
            agent_stated=self._redactor.stated(stated) if stated else None,
        )

    def _with_attempt(self, **changes: Any) -> tuple[Attempt, ...]:
        *earlier, current = self.record.attempts
        return (*earlier, replace(current, **changes))

    def _change(self, event: EventType, stop_seconds: float | None = None, **changes: Any) -> None:
        self.record = replace(self.record, **changes)
        self._emit(event, record=self.record, stop_seconds=stop_seconds)

    def _emit_answer(self, text: str) -> None:
        if text:
            self._emit(EventType.ANSWER, text=text)

    def _emit(self, event: EventType, **fields: Any) -> None:
        attempt = len(self.record.attempts) or None
        self._sink.emit(RunEvent(type=event, run=self.record.id, at=_now(), attempt=attempt, **fields))


def _now() -> datetime:
    return datetime.now(UTC)
