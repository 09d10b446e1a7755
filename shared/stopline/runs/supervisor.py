"""The one supervisor: it carries the policy's decisions out, for both surfaces and every agent."""

import asyncio
import contextlib
import math
import os
import time
from datetime import UTC, datetime

from stopline.redaction import Redactor
from stopline.runs import observations as seen
from stopline.runs.events import Sink
from stopline.runs.failures import own_failure
from stopline.runs.limits import Limits
from stopline.runs.plan import Plan
from stopline.runs.record import Attempt, Decision, EndedBy, Failure, Record, State
from stopline.runs.recorder import Recorder
from stopline.runs.seam import AbortDescendant, Agent, Exit, Outcome, Stop, Turn
from stopline.runs.state import Ending, Ruling, RunState
from stopline.verdict import Label

CONTINUE = (
    "The model provider failed and interrupted you. Continue the task from where you stopped. "
    "Do not repeat tool calls that have already run. End with your whole answer."
)
RESTARTED = (
    "An earlier try at this task ran out of context, so some of its work may already be in place. "
    "Check before you redo anything. The task:"
)


class Supervisor:
    """Takes one run from its record, queued or left running by a dead gateway, to its end."""

    def __init__(
        self,
        record: Record,
        agent: Agent,
        prompt: str | None,
        limits: Limits,
        sink: Sink,
        redactor: Redactor,
        plan: Plan | None = None,
    ) -> None:
        self._agent = self.agent = agent
        self._prompt = prompt
        self._sink = sink
        self._recorder = Recorder(record, sink, redactor)
        self._limits = limits
        self._link: _Link | None = None
        self._cancellation: tuple[Label, str] | None = None
        self._cancelled = asyncio.Event()
        self.answer: str | None = None  # whole and unmasked, for the one who asked

    @property
    def record(self) -> Record:
        return self._recorder.record

    def cancel(self, detail: str) -> None:
        self._end_as(Label.CANCELLED, detail)

    def interrupt(self, detail: str) -> None:
        self._end_as(Label.INTERRUPTED, detail)

    def _end_as(self, label: Label, detail: str) -> None:
        self._cancellation = self._cancellation or (label, detail)
        self._cancelled.set()
        if self._link:
            self._link.cancel(label, detail)

    async def run(self) -> Record:
        recorder = self._recorder
        if self.record.state is State.QUEUED and not self._cancellation:
            recorder.run_started()
        spent = _seconds_since(self.record.started_at)
        state = RunState(self._limits, self._agent.traits, time.monotonic(), spent)
        state.restore(self.record)
        if self.record.attempts and not recorder.open_attempt:  # adopted between two attempts
            last = self.record.attempts[-1]
            if last.wait is None:
                return recorder.run_ended(last.failure, EndedBy.AGENT)
            if not self._agent.traits.adoptable:
                self.interrupt("the gateway that ran this agent went away")
            await self._pause(last.wait - _seconds_since(last.ended_at))
        while not self._cancellation or recorder.open_attempt:
            ending = await self._attempt(state)
            if ending.wait is None:
                self.answer = ending.answer
                return recorder.run_ended(ending.failure, ending.ended_by)
            await self._pause(ending.wait)
        return recorder.run_ended(own_failure(*self._cancellation), EndedBy.CANCEL)

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._cancelled.wait()

    async def _attempt(self, state: RunState) -> Ending:
        state.begin_attempt(time.monotonic())
        adopted = self._recorder.open_attempt
        turn = self._turn(state, adopted)
        if not adopted:
            self._recorder.attempt_started(state.number)
        self._link = link = _Link(self._agent, state, self._recorder, self._sink)
        try:
            if self._cancellation:
                link.cancel(*self._cancellation)
            left = await self._agent.attempt(turn, link)
        except Exception as error:  # a fault of ours must still end the run, and say why
            import logging

            logging.getLogger("stopline").exception("could not follow run %s", turn.run)
            left = Exit(Outcome.LOST, detail=f"stopline could not follow the agent: {error!r}")
        finally:
            link.close()
            self._link = None
        if left.outcome is not Outcome.NOT_STARTED and not self._agent.traits.shows_tools:
            self._recorder.tools_ran()
        now = time.monotonic()
        state.learn(self._agent.traits)
        ending = state.end_attempt(left, now, jitter=os.urandom(1)[0] / 256)
        self._recorder.attempt_ended(ending, left, link.halted_at and now - link.halted_at)
        return ending

    def _turn(self, state: RunState, adopted: Attempt | None) -> Turn:
        turn = Turn(self.record.id, state.number, self._prompt)
        if adopted:  # without a handle no prompt has left, unless the agent keeps none
            turn = turn._replace(adopt=adopted.handle or (None if self._agent.traits.adoptable else turn.run))
        decisions = [attempt.decision for attempt in self.record.attempts if attempt.decision]
        if decisions[-1:] == [Decision.RESUME]:
            return turn._replace(prompt=CONTINUE, resume=state.session)
        if Decision.RESTART in decisions:
            return turn._replace(prompt=f"{RESTARTED}\n\n{self._prompt}")
        return turn


class _Link:
    """One attempt: applies each observation as it comes, and watches the limits."""

    def __init__(self, agent: Agent, state: RunState, recorder: Recorder, sink: Sink) -> None:
        self._agent = agent
        self._state = state
        self._recorder = recorder
        self._sink = sink
        self._orders: asyncio.Queue[Stop | AbortDescendant] = asyncio.Queue()  # one a session at most
        self._descendant_failures: dict[str, Failure] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._stopping = False
        self._closed = False
        self.earlier_answer = ""
        self.halted_at: float | None = None  # when a verdict ended the attempt
        self._watch_limits()

    def observe(self, observation: seen.Observation) -> None:
        if self._closed:
            return
        now = time.monotonic()
        self._state.learn(self._agent.traits)
        ruling = self._state.observe(observation, now)
        match observation:
            case seen.Progress(text, None) if text:
                self._recorder.answer_grew(text)
            case seen.ToolStarted():
                self._recorder.tools_ran()
            case seen.SessionKnown(session):
                self._recorder.attempt_changed(session=session)
            case seen.DescendantStarted(name, title):
                self._recorder.descendant_started(name, title)
            case seen.DescendantEnded(name, failed):
                self._recorder.descendant_ended(name, failed, self._descendant_failures.pop(name, None))
        if ruling:
            self._carry_out(ruling, now)
        self._watch_limits()

    async def order(self) -> Stop | AbortDescendant:
        return await self._orders.get()

    async def commit(self, handle: str) -> None:
        self._recorder.attempt_changed(handle=handle)
        await self._sink.flush()

    def cancel(self, label: Label, detail: str) -> None:
        self._state.cancel(label, detail)
        self._stop()

    def close(self) -> None:
        self._closed = True
        del self._agent  # it refers back to us, and would keep the run's output until a rare collection
        if self._timer:
            self._timer.cancel()

    def _carry_out(self, ruling: Ruling, now: float) -> None:
        self._recorder.verdict(ruling)
        if ruling.ended_by:
            self.halted_at = now
            self._stop()
        elif ruling.descendant is not None:
            self._descendant_failures[ruling.descendant] = ruling.failure
            if ruling.decision is Decision.ABORT_DESCENDANT:
                self._orders.put_nowait(AbortDescendant(ruling.descendant))

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._orders.put_nowait(Stop())

    def _watch_limits(self) -> None:
        # Progress only ever moves a limit later, so the timer is left alone until it fires.
        limit = self._state.next_limit()
        if limit < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = limit
            self._timer = asyncio.get_running_loop().call_later(limit - time.monotonic(), self._tick)

    def _tick(self) -> None:
        self._timer_at = math.inf
        if self._state.tick(time.monotonic()):
            self._stop()
        self._watch_limits()


def _seconds_since(moment: datetime | None) -> float:
    return (datetime.now(UTC) - moment).total_seconds() if moment else 0
