"""The state of a run: observations and times in, rulings and endings out. No I/O and no clock."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, TypeAlias, assert_never

from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.durations import format_duration
from stopline.rule.classifier import verdict_for
from stopline.runs import observations as seen
from stopline.runs import policy
from stopline.runs.clock import Clock
from stopline.runs.failures import own_failure, provider_failure
from stopline.runs.limits import DEFAULT_ATTEMPTS, Limits
from stopline.runs.record import Decision, EndedBy, Failure, Record
from stopline.runs.seam import Exit, Outcome, Traits
from stopline.runs.trouble import Report, Trouble
from stopline.verdict import Kind, Label

_Awaiting: TypeAlias = seen.ToolStarted | seen.ToolEnded | seen.WaitStarted | seen.WaitEnded


class Ruling(NamedTuple):
    """What to do, in mid-attempt, about a report, a limit or a cancel."""

    failure: Failure
    decision: Decision
    ended_by: EndedBy | None = None  # set when the attempt must end now
    source: seen.Source | None = None
    descendant: str | None = None


class Ending(NamedTuple):
    """How an attempt ended, and what follows."""

    failure: Failure | None
    decision: Decision
    ended_by: EndedBy
    wait: float | None = None  # set when another attempt follows
    answer: str | None = None
    answer_cut: bool = False


class RunState:
    def __init__(self, limits: Limits, traits: Traits, now: float, spent: float = 0) -> None:
        """`spent` is the time that an adopted run has already used of its deadline."""
        self._limits = limits
        self._may_restart = limits.restart_on_overflow
        self._clock = Clock(limits.deadline or math.inf, now, spent)
        self._cancellation: Ruling | None = None
        self.number = 0
        self.tools_ran = False
        self.session: str | None = None
        self._forget_attempt()
        self.learn(traits)

    def learn(self, traits: Traits) -> None:
        """Behind a wrapper script, an agent's traits show only once it prints."""
        self._traits = traits
        self._clock.inactivity = self._limits.inactivity or traits.inactivity or math.inf

    def _forget_attempt(self) -> None:
        self._troubles: defaultdict[str | None, Trouble] = defaultdict(Trouble)
        self._awaited: set[tuple[str | None, str]] = set()  # tools and waits, which rest the clock
        self._called_a_tool = False
        self._clock.resting = False
        self._turn: seen.TurnFinished | seen.TurnFailed | None = None
        self._refusal: str | None = None
        self._doomed: set[str] = set()
        self.halt: Ruling | None = None

    def restore(self, record: Record) -> None:
        """Take up a journaled run. Its open attempt, if it has one, is the next to begin."""
        self.number = sum(attempt.ended_at is not None for attempt in record.attempts)
        self.tools_ran = record.tools_ran
        self.session = next((a.session for a in reversed(record.attempts) if a.session), None)

    def begin_attempt(self, now: float) -> None:
        self._forget_attempt()
        self.halt = self._cancellation
        self.number += 1

    def next_limit(self) -> float:
        """When `tick` next has something to say; infinity if never."""
        return math.inf if self.halt else self._clock.limit_at

    def tick(self, now: float) -> Ruling | None:
        if now < self.next_limit():
            return None
        reached = f"reached {self._clock.limit}"
        if failing := self._troubles[None].failing:
            failure = _with_remark(provider_failure(failing), f"the run {reached}")
        else:
            lingering = isinstance(self._turn, seen.TurnFinished)
            who = "the agent finished a turn but did not exit, and the run" if lingering else "the run"
            failure = own_failure(Label.TIMED_OUT, f"{who} {reached}")
        self.halt = Ruling(failure, Decision.GIVE_UP, EndedBy.LIMIT)
        return self.halt

    def cancel(self, label: Label, detail: str) -> Ruling:
        """End the run on the caller's word, as `cancelled` or `interrupted`. The first word holds."""
        ruling = self._cancellation or Ruling(own_failure(label, detail), Decision.STOP, EndedBy.CANCEL)
        self._cancellation = self.halt = ruling
        return ruling

    def observe(self, observation: seen.Observation, now: float) -> Ruling | None:
        # These two decide whether a retry is safe, so they count even while the agent is being stopped.
        if isinstance(observation, seen.SessionKnown):
            self.session = observation.session
        elif isinstance(observation, seen.ToolStarted):
            self.tools_ran = self._called_a_tool = True
        if self.halt:
            return None
        match observation:
            case seen.Progress():
                self._clock.progress(now)
                if self._traits.shows_tools:  # a text command's output may be its own error message
                    self._troubles[observation.descendant].progress()
            case seen.ToolStarted() | seen.ToolEnded() | seen.WaitStarted() | seen.WaitEnded():
                self._follow(observation, now)
            case seen.StepFinished():
                self._clock.milestone(now)
                self._troubles[observation.descendant].step_finished()
            case seen.StepCut(descendant):
                return self._rule(self._troubles[descendant].cut(), descendant, now)
            case seen.FailureReported(payload, source, status, headers, descendant):
                signal = terminal_signal_from_payload(payload, status=status, headers=headers)
                report = Report(classify_provider_failure(signal), source, signal.status)
                return self._rule(self._troubles[descendant].add(report), descendant, now)
            case seen.PermissionRefused():
                self._refusal = observation.detail
            case seen.TurnFinished() | seen.TurnFailed():
                self._turn = observation
            case seen.DescendantEnded(descendant):
                self._troubles.pop(descendant, None)
                self._doomed.discard(descendant)
                self._awaited = {tool for tool in self._awaited if tool[0] != descendant}
                self._moved_on(now)
            case (
                seen.SessionKnown()
                | seen.DescendantStarted()
                | seen.UsageReported()
                | seen.OutputLimitReached()
            ):
                pass
            case _:
                assert_never(observation)
        return None

    def _follow(self, change: _Awaiting, now: float) -> None:
        match change:
            case seen.WaitStarted(name):
                self._awaited.add((None, name))
            case seen.WaitEnded(name):
                self._awaited.discard((None, name))
            case seen.ToolEnded(call, descendant):
                self._awaited.discard((descendant, call))
            case seen.ToolStarted(call, subagent, descendant):
                self._troubles[descendant].progress()
                self._troubles[descendant].step_finished()
                if not subagent:
                    self._awaited.add((descendant, call))
        self._moved_on(now)

    def _moved_on(self, now: float) -> None:
        self._clock.milestone(now)
        self._clock.resting = bool(self._awaited)

    def _rule(self, report: Report, descendant: str | None, now: float) -> Ruling:
        if descendant is None and report.source in (seen.Source.ERROR, seen.Source.RETRY_NOTICE):
            self._clock.setback()
            if isinstance(self._turn, seen.TurnFinished):
                self._turn = None
        failure = provider_failure(report.verdict)
        waiting = Ruling(failure, Decision.WAIT, None, report.source, descendant)
        ended_by = policy.ends_attempt(report, self._troubles[descendant], self._clock.limit_at - now)
        if ended_by is None:
            return waiting
        if descendant is not None:
            still_trying = report.source is seen.Source.RETRY_NOTICE and descendant not in self._doomed
            if not (still_trying and self._traits.stoppable_descendants):
                return waiting
            self._doomed.add(descendant)
            return waiting._replace(decision=Decision.ABORT_DESCENDANT)
        if ended_by is EndedBy.LIMIT:
            failure = self._past_limit(failure, failure.retry_after)
        decision = Decision.STOP if failure.stop else Decision.GIVE_UP
        self.halt = Ruling(failure, decision, ended_by, report.source)
        return self.halt

    def _past_limit(self, failure: Failure, wait: float | None) -> Failure:
        what = f"a wait of {format_duration(wait)}" if wait else "another attempt"
        return _with_remark(failure, f"{what} would pass {self._clock.limit}")

    def end_attempt(self, left: Exit, now: float, jitter: float = 0) -> Ending:
        """Judge the attempt whose agent has left. `jitter`, from 0 to 1, spreads the backoff."""
        if self._awaited:
            self._awaited.clear()
            self._moved_on(now)
        failure = self.halt.failure if self.halt else self._failure(left)
        if failure is None:
            assert isinstance(self._turn, seen.TurnFinished)
            return Ending(None, Decision.DONE, EndedBy.AGENT, None, *self._turn)
        if left.detail not in failure.detail:
            failure = _with_remark(failure, left.detail)
        if isinstance(self._turn, seen.TurnFailed):
            failure = replace(failure, agent_stated=self._turn.stated)
        if self.halt and self.halt.ended_by in (EndedBy.LIMIT, EndedBy.CANCEL):
            return Ending(failure, self.halt.decision, self.halt.ended_by)
        ended_by = EndedBy.VERDICT if self.halt else EndedBy.AGENT
        if left.outcome is not Outcome.ENDED:  # a lost agent may still be at work
            return Ending(failure, Decision.STOP if failure.stop else Decision.GIVE_UP, ended_by)
        self._clock.setback()
        following = policy.after_failure(failure, self._situation(now, jitter))
        if following.limited:
            return Ending(self._past_limit(failure, failure.retry_after), following.decision, EndedBy.LIMIT)
        if following.decision is Decision.RESTART:
            self._may_restart = False
        return Ending(failure, following.decision, ended_by, following.wait)

    def _situation(self, now: float, jitter: float) -> policy.Situation:
        return policy.Situation(
            number=self.number,
            attempts=self._limits.attempts or (DEFAULT_ATTEMPTS if self._traits.shows_tools else 1),
            time_left=self._clock.limit_at - now,
            must_resume=self.tools_ran,
            can_resume=self.session is not None,
            may_restart=self._may_restart,
            jitter=jitter,
        )

    def _failure(self, left: Exit) -> Failure | None:
        """Why an attempt that ended by itself failed, if it did."""
        if left.outcome is Outcome.NOT_STARTED:
            return own_failure(Label.AGENT_NOT_STARTED, left.detail)
        if left.outcome is Outcome.LOST:
            return own_failure(Label.INTERRUPTED, left.detail)
        cause = self._troubles[None].cause
        if isinstance(self._turn, seen.TurnFinished):
            if left.code:
                return own_failure(Label.AGENT_FAILED, f"the agent answered, then {_exited(left)}")
            if self._turn.answer is None or self._turn.answer.strip() or self._called_a_tool:
                return None
            cause = verdict_for(Kind.EMPTY, "the model's answer held no text and no tool call")
        if cause:
            return provider_failure(cause)
        if self._refusal is not None:
            return own_failure(Label.PERMISSION_DENIED, self._refusal)
        reason = self._turn.detail if isinstance(self._turn, seen.TurnFailed) else ""
        return own_failure(Label.AGENT_FAILED, reason or f"the agent {_exited(left)}")


def _exited(left: Exit) -> str:
    if not left.code:
        return "ended without finishing its turn"
    last_line = left.stderr.strip().rpartition("\n")[2]
    return f"exited with code {left.code}" + (f": {last_line}" if last_line else ", without detail")


def _with_remark(failure: Failure, remark: str) -> Failure:
    return replace(failure, detail=f"{failure.detail} ({remark})")
