"""Keeps a run's record and announces each change. Every text is redacted and bounded here."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from stopline.redaction import Redactor
from stopline.runs.advice import advice
from stopline.runs.events import EventType, RunEvent, Sink, record_after
from stopline.runs.live_text import LiveText
from stopline.runs.observations import MAX_ANSWER, ToolEnded, ToolStarted
from stopline.runs.policy.attempt import Ending, Ruling
from stopline.runs.record import (
    MAX_TOOL_CALLS,
    Attempt,
    Choice,
    Descendant,
    DescendantState,
    EndedBy,
    Failure,
    Reason,
    Record,
    State,
    Surface,
    ToolCall,
    Usage,
)
from stopline.runs.redacting import redacted
from stopline.runs.seam import Exit
from stopline.runs.tool_log import ToolLog
from stopline.runs.usage import minus
from stopline.verdict import Kind, Label

MAX_DESCENDANTS = 100
ALL_ATTEMPTS_UP_TO = 100
REPEATS_KEPT = 20
MAX_WAITING_VERDICTS = 1000
_LONGEST_RESET = 1e9
_AFTER_A_FAILURE = (Reason.FAILURE, Reason.DOUBT, Reason.ANNOUNCED_WAIT, Reason.FALLBACK)


def new_record(surface: Surface, agent: str, prompt: str | None, redactor: Redactor) -> Record:
    """A queued run. Ids sort by time."""
    return Record(
        id=f"run_{time.time_ns() // 1000:014x}{os.urandom(5).hex()}",
        surface=surface,
        agent=agent,
        created_at=datetime.now(UTC),
        prompt=redactor.detail(prompt) if prompt else None,
    )


class Recorder:
    def __init__(self, record: Record, sink: Sink, redactor: Redactor) -> None:
        self._record = record
        self._unapplied: list[RunEvent] = []  # a new record for each tool call would be slow
        self._sink = sink
        self._redactor = redactor
        self._live_text = LiveText(redactor)
        self._verdict_room = MAX_WAITING_VERDICTS
        self._tools = ToolLog(record, redactor)
        self._tools_ran = record.tools_ran  # for certain: a call that is under way may yet be refused
        times = [at for a in record.attempts[-1:] for at in (a.started_at, a.ended_at) if at]
        self._last, self._last_steady = max([record.created_at, *times]), time.monotonic()

    @property
    def record(self) -> Record:
        if self._unapplied:
            self._record, self._unapplied = record_after(self._record, *self._unapplied), []
        return self._record

    @property
    def open_attempt(self) -> Attempt | None:
        return next((a for a in self.record.attempts[-1:] if a.ended_at is None), None)

    def run_started(self) -> None:
        self._change(EventType.RUN_STARTED, state=State.RUNNING, started_at=self._now())

    def attempt_started(
        self, number: int, reason: Reason | str | None, changed: Choice | None, session: str | None
    ) -> None:
        self._live_text = LiveText(self._redactor)
        attempt = Attempt(number, self._now(), session=session, reason=reason, changed=changed)
        earlier = self.record.attempts if number <= ALL_ATTEMPTS_UP_TO else _without_old_repeats(self.record)
        self._change(EventType.ATTEMPT_STARTED, attempts=(*earlier, attempt), resets_at=None)

    def attempt_changed(self, **changes: Any) -> None:
        attempts = self._with_attempt(**changes)
        if attempts != self.record.attempts:
            self._change(EventType.RUN_UPDATED, attempts=attempts)

    def tools_ran(self) -> None:
        self._tools_ran = True
        self._tools_may_run()

    def _tools_may_run(self) -> None:
        if not self._record.tools_ran:
            self._change(EventType.RUN_UPDATED, tools_ran=True)

    def tool_started(self, tool: ToolStarted) -> None:
        self._tools_may_run()
        if call := self._tools.start(tool, self._record.attempt_count, self._now()):
            self._emit_answer(self._live_text.pause())  # the text before a call is shown before it
            self._emit(EventType.TOOL_STARTED, tool_call=call)

    def tool_ended(self, tool: ToolEnded) -> None:
        self._tools_ended(filter(None, [self._tools.end(tool, self._now())]))

    def _tools_ended(self, calls: Iterable[ToolCall]) -> None:
        for call in calls:
            self._emit(EventType.TOOL_ENDED, tool_call=call)

    def usage_changed(self, usage: Usage) -> None:
        if usage != self.record.usage:
            self._emit(EventType.USAGE, usage=usage)

    def usage_of_attempt(self, before: Usage) -> Usage:
        """As journaled, for an adopted attempt."""
        return minus(self.record.usage, before)

    def answer_grew(self, text: str) -> None:
        self._emit_answer(self._live_text.feed(text))

    def verdict(self, ruling: Ruling) -> None:
        failure = redacted(ruling.failure, self._redactor)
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
        self._tools_ended(self._tools.interrupt(self._now(), name))
        state = DescendantState.UNKNOWN if failed else DescendantState.SUCCEEDED
        failure = redacted(failure, self._redactor) if failed and failure else None
        descendants = tuple(
            replace(d, state=state, failure=failure) if d.id == name else d for d in self.record.descendants
        )
        self._change(EventType.RUN_UPDATED, descendants=descendants)

    def attempt_ended(
        self, ending: Ending, exited: Exit, usage: Usage, stop_seconds: float | None, *, tools_ran: bool
    ) -> None:
        self._tools_ended(self._tools.interrupt(self._now()))
        self._tools_ran |= tools_ran
        self._emit_answer(self._live_text.finish())
        answer = ending.answer and self._redactor.mask_known(ending.answer)
        self._change(
            EventType.ATTEMPT_ENDED,
            stop_seconds,
            tools_ran=self._tools_ran,
            resets_at=_resets_at(ending.failure, self._now()),
            answer=answer and answer[:MAX_ANSWER],
            answer_cut=ending.answer_cut or len(answer or "") > MAX_ANSWER,
            attempts=self._with_attempt(
                ended_at=self._now(),
                exit_code=exited.code,
                stderr=self._redactor.tail(exited.stderr) if exited.stderr.strip() else "",
                failure=ending.failure and redacted(ending.failure, self._redactor),
                decision=ending.decision,
                next_reason=ending.reason,
                usage=usage,
                wait=ending.wait and round(ending.wait, 3),
            ),
            descendants=tuple(
                replace(d, state=DescendantState.UNKNOWN) if d.state is DescendantState.RUNNING else d
                for d in self.record.descendants
            ),
        )

    def run_ended(self, failure: Failure | None, ended_by: EndedBy, why_not: str = "") -> Record:
        state = State.SUCCEEDED
        if failure:
            state = State.CANCELLED if failure.label == Label.CANCELLED else State.FAILED
        if (
            failure
            and not self.record.resets_at
            and (failure.kind or failure.label == Label.AGENT_NOT_STARTED)
        ):
            self._record = replace(self.record, resets_at=self._reset_of_another_choice())
        if failure and self.record.attempts and self.record.attempts[-1].wait is not None:
            self._record = replace(self.record, answer=None)  # it was only the start of one
        self._change(
            EventType.RUN_ENDED,
            state=state,
            ended_by=ended_by,
            ended_at=self._now(),
            failure=failure and redacted(failure, self._redactor),
            advice=failure and advice(failure, self.record.tools_ran, why_not, self.record.surface),
        )
        return self.record

    def _now(self) -> datetime:
        """A clock that is set back must not give a negative duration."""
        steady = time.monotonic()
        self._last = max(datetime.now(UTC), self._last + timedelta(seconds=steady - self._last_steady))
        self._last_steady = steady
        return self._last

    def _reset_of_another_choice(self) -> datetime | None:
        """When the fallbacks have failed too, the first reset still to come says when to try again."""
        latest = {attempt.changed: attempt for attempt in self.record.attempts}.values()
        resets = (_resets_at(attempt.failure, attempt.ended_at) for attempt in latest if attempt.ended_at)
        return min((at for at in resets if at and at > self._now()), default=None)

    def _with_attempt(self, **changes: Any) -> tuple[Attempt, ...]:
        *earlier, current = self.record.attempts
        return (*earlier, replace(current, **changes))

    def _change(self, event: EventType, stop_seconds: float | None = None, **changes: Any) -> None:
        self._record = replace(self.record, **changes)
        self._emit(event, record=self._record, stop_seconds=stop_seconds)

    def _emit_answer(self, text: str) -> None:
        if text:
            self._emit(EventType.ANSWER, text=text)

    def _emit(self, event: EventType, **fields: Any) -> None:
        attempt = self._record.attempt_count or None
        happened = RunEvent(type=event, run=self._record.id, at=self._now(), attempt=attempt, **fields)
        if happened.tool_call or happened.usage:
            self._unapplied.append(happened)
        if len(self._unapplied) > MAX_TOOL_CALLS:
            self._record = self.record
        self._sink.emit(happened)


def _resets_at(failure: Failure | None, now: datetime) -> datetime | None:
    """A short wait beside another kind of failure is only the agent's own backoff."""
    if not failure or not (wait := failure.retry_after):
        return None
    announced = wait >= 60 or (failure.kind in (Kind.QUOTA, Kind.RATE_LIMIT) and not failure.stop)
    return now + timedelta(seconds=min(wait, _LONGEST_RESET)) if announced else None


def _without_old_repeats(record: Record) -> list[Attempt]:
    """Many events carry the whole record, so the journal of a long outage would grow with its square."""
    with_calls = {call.attempt for call in record.tool_calls}
    last = {(a.changed, bool(a.session)): a.number for a in record.attempts}  # these hold the sessions
    repeats = [
        attempt.number
        for attempt in record.attempts[1:]
        if attempt.next_reason in _AFTER_A_FAILURE
        and not (attempt.usage.tokens or attempt.number in with_calls)
    ]
    dropped = set(repeats[:-REPEATS_KEPT]) - set(last.values())
    return [attempt for attempt in record.attempts if attempt.number not in dropped]
