"""The one supervisor: it carries the policy's decisions out, for both surfaces and every agent."""

import asyncio
import contextlib
import math
import os
import time
from datetime import UTC, datetime

from stopline.redaction import Redactor
from stopline.runs.awake import AwakeClock
from stopline.runs.events import Sink
from stopline.runs.failures import own_failure
from stopline.runs.handle import Handle
from stopline.runs.limits import Limits
from stopline.runs.link import AttemptLink
from stopline.runs.plan import Plan
from stopline.runs.policy.attempt import Ending
from stopline.runs.policy.fallbacks import OWN, Fallbacks
from stopline.runs.prompts import Prompts
from stopline.runs.record import Attempt, EndedBy, Record, State
from stopline.runs.recorder import Recorder
from stopline.runs.seam import Agent, Exit, Outcome, Turn
from stopline.runs.state import RunState
from stopline.verdict import Label

_NAP = 30.0


class Supervisor:
    """Takes one run from its record, queued or left running by another gateway, to its end."""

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
        self._own_agent = self.agent = agent  # `agent` is the one that made the last attempt
        self._plan = plan = plan or Plan()
        self._sink = sink
        self._redactor = redactor.plus(v for values in plan.fallback_env.values() for v in values.values())
        self._recorder = Recorder(record, sink, self._redactor)
        self._prompts = Prompts(prompt, plan, record, self._redactor)
        self._limits = limits
        self._clock = AwakeClock()
        self._state: RunState | None = None
        self._link: AttemptLink | None = None
        self._cancellation: tuple[Label, str] | None = None
        self._suspended = False
        self._woken = asyncio.Event()
        self.answer: str | None = None  # whole and unmasked, for the one who asked

    @property
    def record(self) -> Record:
        return self._recorder.record

    def cancel(self, detail: str) -> None:
        self._end_as(Label.CANCELLED, detail)

    def interrupt(self, detail: str) -> None:
        self._end_as(Label.INTERRUPTED, detail)

    def suspend(self) -> None:
        """Stop the agent, and have `run` return the record unfinished if another supervisor can go on."""
        self._suspended = True
        if self._state and self._link:
            self._state.suspend()
        self._wake()

    def _end_as(self, label: Label, detail: str) -> None:
        self._cancellation = self._cancellation or (label, detail)
        if self._state:
            self._state.cancel(label, detail)
        self._wake()

    def _wake(self) -> None:
        self._woken.set()
        if self._link:
            self._link.follow_the_state()

    async def run(self) -> Record:
        recorder = self._recorder
        if self.record.state is State.QUEUED and not self._woken.is_set():
            recorder.run_started()
        with self._clock:
            self._state = state = self._new_state()
            can_go_on = state.restore(self.record, self._clock.now())
            if self.record.attempts and not recorder.open_attempt:  # adopted between two attempts
                last = self.record.attempts[-1]
                if last.wait is None or not can_go_on:
                    return recorder.run_ended(last.failure, EndedBy.AGENT)
                await self._pause(last.wait - _seconds_since(last.ended_at))
            while not self._woken.is_set() or (self._cancellation and recorder.open_attempt):
                ending = await self._attempt(state)
                if ending.wait is None:
                    self.answer = ending.answer
                    return recorder.run_ended(ending.failure, ending.ended_by, ending.why_not)
                await self._pause(ending.wait)
        if self._cancellation:
            return recorder.run_ended(own_failure(*self._cancellation), EndedBy.CANCEL)
        return self.record

    def _new_state(self) -> RunState:
        plan, now = self._plan, self._clock.now()
        fallbacks = Fallbacks(plan.fallback_env, plan.fallback_models, plan.fallback_agents)
        state = RunState(
            self._limits, self.agent.traits, now, _seconds_since(self.record.started_at), fallbacks
        )
        if plan.continuation:
            state.continue_from(plan.continuation)
        if self._cancellation:
            state.cancel(*self._cancellation)
        return state

    async def _pause(self, seconds: float) -> None:
        """A provider's reset comes by the calendar, which goes on while the machine is suspended."""
        steady, calendar = time.monotonic() + seconds, time.time() + seconds
        while (
            not self._woken.is_set() and (rest := min(steady - time.monotonic(), calendar - time.time())) > 0
        ):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(rest, _NAP)):
                    await self._woken.wait()

    async def _attempt(self, state: RunState) -> Ending:
        choice, adopted = state.choice, self._recorder.open_attempt
        self.agent = agent = self._plan.fallback_agents[choice.agent] if choice.agent else self._own_agent
        state.traits = agent.traits
        turn = await self._turn(state, adopted)
        state.begin_attempt(self._clock.now(), resumed=turn.resume is not None)
        if not adopted:
            changed = None if choice == OWN else choice
            self._recorder.attempt_started(turn.number, self._prompts.reason, changed, turn.resume)
        if self._prompts.builds_on_tools:
            self._recorder.tools_ran()
        if self._suspended:
            state.suspend()
        self._link = link = AttemptLink(agent, state, self._recorder, self._sink, self._clock)
        try:
            exited = await agent.attempt(turn, link)
        except Exception as error:  # a fault of ours must still end the run, and say why
            import logging

            logging.getLogger("stopline").exception("could not follow run %s", turn.run)
            exited = Exit(Outcome.LOST, detail=f"stopline could not follow the agent: {error!r}")
        finally:
            link.close()
            self._link = None
        stop_seconds = link.halted_at and self._clock.now() - link.halted_at
        state.traits = agent.traits
        await self._verify(state, exited)
        attempt = state.facts.attempt
        usage = attempt.usage.total
        if adopted and usage.tokens is None:  # the agent has not told again what was journaled
            usage = attempt.usage.total = self._recorder.usage_of_attempt(state.facts.used_before)
        ending = state.end_attempt(exited, self._clock.now(), jitter=os.urandom(1)[0] / 256)
        self._prompts.attempt_ended(ending, heard=attempt.responded, cut=bool(state.earlier_answer))
        unseen = exited.outcome is not Outcome.NOT_STARTED and not agent.traits.shows_tools
        self._recorder.attempt_ended(ending, exited, usage, stop_seconds, tools_ran=state.tools_ran or unseen)
        return ending

    async def _turn(self, state: RunState, adopted: Attempt | None) -> Turn:
        choice, work = state.choice, state.facts.work
        session = work.session if (work.tools.ran or work.responded or self._prompts.resumes) else None
        prompt, resume = await self._prompts.next(self.record, choice.agent, session)
        turn = Turn(
            self.record.id, state.facts.number + 1, prompt, resume, model=choice.model, used=state.used
        )
        if choice.env:
            turn = turn._replace(environment=self._plan.fallback_env[choice.env])
        if adopted:  # without a handle no prompt has left, unless the agent keeps none
            handle = Handle.parse(adopted.handle).for_agent
            turn = turn._replace(adopt=handle or (None if self.agent.traits.adoptable else turn.run))
        return turn

    async def _verify(self, state: RunState, exited: Exit) -> None:
        if not self._plan.verify or not state.succeeded(exited, self._clock.now()):
            return
        deadline_at = state.begin_check()
        checking = asyncio.ensure_future(self._plan.verify(self.record.id))
        woken = asyncio.ensure_future(self._woken.wait())
        try:
            while not (checking.done() or woken.done()) and (rest := deadline_at - self._clock.now()) > 0:
                timeout = None if math.isinf(rest) else rest
                await asyncio.wait([checking, woken], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            checking.cancel()
            woken.cancel()
            await asyncio.wait([checking, woken])
        if not checking.cancelled():
            if failed := checking.result():
                state.check_failed(failed)
        elif self._suspended:
            state.suspend()
        else:
            state.check_failed(None)


def _seconds_since(then: datetime | None) -> float:
    return max((datetime.now(UTC) - then).total_seconds(), 0) if then else 0
