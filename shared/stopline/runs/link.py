"""The supervisor's side of one attempt: it applies each observation as it comes, and watches the limits."""

import asyncio
import math
import time

from stopline.runs import observations as seen
from stopline.runs.awake import AwakeClock
from stopline.runs.events import Sink
from stopline.runs.handle import Handle
from stopline.runs.policy.attempt import Ruling
from stopline.runs.record import Decision, Failure, ToolState
from stopline.runs.recorder import Recorder
from stopline.runs.seam import AbortDescendant, Agent, Exit, Stop
from stopline.runs.state import RunState


class AttemptLink:
    def __init__(
        self, agent: Agent, state: RunState, recorder: Recorder, sink: Sink, clock: AwakeClock
    ) -> None:
        self._agent = agent
        self._state = state
        self._recorder = recorder
        self._sink = sink
        self._clock = clock
        self._orders: asyncio.Queue[Stop | AbortDescendant] = asyncio.Queue()  # one a session at most
        self._descendant_failures: dict[str, Failure] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._timer_check: asyncio.Handle | None = None
        self._stop_ordered = False
        self._closed = False
        self.halted_at: float | None = None  # when a verdict ended the attempt
        self.follow_the_state()

    @property
    def earlier_answer(self) -> str:
        return self._state.earlier_answer

    @property
    def failure(self) -> Failure | None:
        return self._recorder.record.failure

    def would_go_on(self, report: seen.FailureReported | None) -> bool:
        from copy import deepcopy

        state, now = deepcopy(self._state), self._clock.now()
        if report:
            state.observe(report, now, time.time())
        return state.end_attempt(Exit(code=0), now).wait is not None

    def observe(self, observation: seen.Observation) -> None:
        if self._closed:
            return
        now, recorder = self._clock.now(), self._recorder
        self._state.traits = self._agent.traits
        if (
            self._state.stopping
            and isinstance(observation, seen.ToolEnded)
            and observation.state is ToolState.FAILED
        ):
            observation = observation._replace(state=ToolState.INTERRUPTED)  # it was we who killed it
        ruling = self._state.observe(observation, now, time.time())
        match observation:
            case seen.Progress(text, None) if text:
                recorder.answer_grew(text)
            case seen.ToolStarted():
                recorder.tool_started(observation)
            case seen.ToolEnded():
                recorder.tool_ended(observation)
            case seen.UsageReported():
                recorder.usage_changed(self._state.used)
            case seen.SessionKnown(session):
                recorder.attempt_changed(session=session)
            case seen.DescendantStarted(name, title):
                recorder.descendant_started(name, title)
            case seen.DescendantEnded(name, failed):
                recorder.descendant_ended(name, failed, self._descendant_failures.pop(name, None))
        if ruling:
            self._carry_out(ruling, now)
        self.follow_the_state()

    async def order(self) -> Stop | AbortDescendant:
        return await self._orders.get()

    async def commit(self, handle: str) -> None:
        calls_before = self._recorder.record.tool_counts.total
        self._recorder.attempt_changed(handle=str(Handle(handle, calls_before)))
        await self._sink.flush()

    def close(self) -> None:
        self._closed = True
        del self._agent  # it refers back to us, and would keep the run's output until a rare collection
        for handle in filter(None, (self._timer, self._timer_check)):
            handle.cancel()

    def _carry_out(self, ruling: Ruling, now: float) -> None:
        if ruling.source:  # a runaway is no report of a failure; the attempt's end tells of it
            self._recorder.verdict(ruling)
        if ruling.ended_by:
            self.halted_at = now
        elif ruling.descendant is not None:
            self._descendant_failures[ruling.descendant] = ruling.failure
            if ruling.decision is Decision.ABORT_DESCENDANT:
                self._orders.put_nowait(AbortDescendant(ruling.descendant))

    def follow_the_state(self) -> None:
        if self._state.stopping and not self._stop_ordered:
            self._stop_ordered = True
            self._orders.put_nowait(Stop(finished=self._state.halt is None))
        if not self._timer_check:  # once for all the events of one read
            self._timer_check = asyncio.get_running_loop().call_soon(self._check_timer)

    def _check_timer(self) -> None:
        """Progress only ever moves a limit later, so the timer is left alone until it fires."""
        self._timer_check = None
        if (limit := self._state.next_limit()) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = limit
            self._timer = asyncio.get_running_loop().call_later(limit - self._clock.now(), self._tick)

    def _tick(self) -> None:
        self._timer_at = math.inf
        self._state.traits = self._agent.traits
        self._state.tick(self._clock.now())
        self.follow_the_state()
