"""A run in mid-attempt: observations and times in, rulings out. No I/O and no clock."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import assert_never

from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.durations import format_duration
from stopline.rule.tables.codes import RETRY_REASONS
from stopline.runs import observations as seen
from stopline.runs import policy, reports
from stopline.runs.attempt import AttemptState, Ruling
from stopline.runs.clock import Clock
from stopline.runs.failures import own_failure, provider_failure, with_note
from stopline.runs.fallbacks import Fallbacks
from stopline.runs.history import History
from stopline.runs.limits import Limits
from stopline.runs.loops import REPEATS
from stopline.runs.record import Decision, EndedBy, Failure, Reason, ToolState, Usage
from stopline.runs.seam import Traits
from stopline.runs.situation import Situation
from stopline.runs.tools import Tools
from stopline.runs.trouble import JudgedReport
from stopline.runs.usage import plus
from stopline.verdict import Label

EXIT_SECONDS = 10.0  # for an agent to exit once its turn is over


@dataclass(slots=True)
class Work:
    """What one agent has done in a run. A fallback agent has its own."""

    tools: Tools
    session: str | None = None
    responded: bool = False


class Watcher:
    def __init__(
        self, limits: Limits, traits: Traits, now: float, spent: float = 0, fallbacks: Fallbacks | None = None
    ) -> None:
        """`spent` is the time that an adopted run has already used of its deadline."""
        self.limits, self.traits = limits, traits  # behind a wrapper, traits show only once the agent prints
        self.fallbacks = fallbacks or Fallbacks()
        self.history = History()
        self.clock = Clock(limits.deadline or math.inf, limits.inactivity or math.inf, now, spent)
        self.attempt = AttemptState()
        self.number = 0
        self.free_attempts = 0  # cut short by a gateway's restart, so they count against no limit
        self.halt: Ruling | None = None
        self.earlier_answer = ""  # the parts that ran into the output limit
        self.cut_answers = 0
        self.used_before = Usage()  # by the attempts that have ended
        self.works: defaultdict[str | None, Work] = defaultdict(lambda: Work(Tools(limits.tool_timeout)))

    @property
    def work(self) -> Work:
        return self.works[self.fallbacks.current.agent]

    @property
    def tools_ran(self) -> bool:
        return any(work.tools.ran for work in self.works.values())

    @property
    def used(self) -> Usage:
        return plus(self.used_before, self.attempt.usage.total)

    @property
    def over_budget(self) -> Failure | None:
        if not (most := self.limits.max_tokens) or (tokens := self.used.tokens or 0) <= most:
            return None
        return own_failure(Label.OVER_BUDGET, f"the run used {tokens:,} tokens, and its limit is {most:,}")

    @property
    def stopping(self) -> bool:
        return self.halt is not None or self.attempt.exit_overdue

    def situation(self, now: float, jitter: float = 0) -> Situation:
        work = self.work
        return Situation(
            now=now,
            limits=self.limits,
            traits=self.traits,
            history=self.history,
            fallbacks=self.fallbacks,
            number=self.number - self.free_attempts,
            time_left=self.clock.limit_at - now,
            nearest_limit=self.clock.limit,
            tools_ran=work.tools.ran,
            has_work=work.tools.ran or work.responded,
            has_session=work.session is not None,
            jitter=jitter,
        )

    def observe(self, observation: seen.Observation, now: float, date: float | None = None) -> Ruling | None:
        """`date`, in seconds since the epoch, is for a report that names a point in time."""
        attempt = self.attempt
        # These say whether a retry is safe and what was used, so they count while the agent is stopped too.
        match observation:
            case seen.Progress():
                return None if self.stopping else self._progress(observation, now)
            case seen.SessionKnown(session):
                self.work.session = session
                return None
            case seen.ToolStarted():
                return self._tool_started(observation, now)
            case seen.ToolEnded():
                return self._tool_ended(observation, now)
            case seen.UsageReported():
                attempt.usage.add(observation)
                return self._check_budget() if attempt.tool_was_last else None  # an answer may be the last
            case _ if self.stopping:
                return None
            case seen.StepFinished():
                self._step_finished(observation, now)
            case seen.LoopReported(detail):
                failure = own_failure(Label.AGENT_LOOPED, detail)
                return self.end_runaway(failure, Reason.LOOP, again=self.work.tools.loop_reported())
            case seen.StepCut(descendant):
                return self._rule(attempt.troubles[descendant].cut(), descendant, now)
            case seen.FailureReported(payload, source, status, headers, descendant):
                signal = terminal_signal_from_payload(payload, status=status, headers=headers, now=date)
                verdict, final = classify_provider_failure(signal), signal.retry_reason in RETRY_REASONS
                report = JudgedReport(verdict, source, signal.status, final)
                return self._rule(attempt.troubles[descendant].add(report), descendant, now)
            case seen.TurnFinished() | seen.TurnFailed() | seen.OutputLimitReached():
                self._turn_ended(observation, now)
            case _:
                self._follow(observation, now)
        return None

    def _follow(
        self,
        change: seen.WaitStarted
        | seen.WaitEnded
        | seen.DescendantStarted
        | seen.DescendantEnded
        | seen.PermissionRefused,
        now: float,
    ) -> None:
        attempt = self.attempt
        match change:
            case seen.PermissionRefused(detail):
                attempt.refusal = detail
                return
            case seen.DescendantStarted(descendant):
                attempt.descendants.add(descendant)
                return
            case seen.WaitStarted(name):
                attempt.waits.add(name)
                attempt.exit_due_at = math.inf  # what it waits for may give it another turn
            case seen.WaitEnded(name):
                attempt.waits.discard(name)
            case seen.DescendantEnded(descendant):
                attempt.troubles.pop(descendant, None)
                attempt.doomed.discard(descendant)
                attempt.descendants.discard(descendant)
                self.work.tools.end_descendant(descendant)
            case _:
                assert_never(change)
        self.moved_on(now)

    def _progress(self, progress: seen.Progress, now: float) -> Ruling | None:
        attempt = self.attempt
        if not self.traits.shows_tools:  # a text command's output may be its own error message
            self.clock.progress(now)
            if progress.text:
                self.history.recover()
        elif not progress.text.isspace():
            self.clock.progress(now)
            attempt.troubles[progress.descendant].progress()
            attempt.go_on()
            if progress.text:
                attempt.wrote = attempt.step_has_text = True
                attempt.tool_was_last = False
        return None

    def _tool_started(self, tool: seen.ToolStarted, now: float) -> Ruling | None:
        attempt = self.attempt
        self.work.tools.start(tool, now)
        attempt.called_a_tool = True
        if self.stopping:
            return None
        attempt.troubles[tool.descendant].progress()
        attempt.troubles[tool.descendant].step_finished()
        attempt.go_on()
        if tool.descendant is None:
            self.earlier_answer, self.cut_answers = "", 0
            attempt.tool_was_last, attempt.step_has_text = True, False
        self._responded(tool.descendant, now)
        self.moved_on(now)
        return self._check_budget()

    def _tool_ended(self, tool: seen.ToolEnded, now: float) -> Ruling | None:
        loop = self.work.tools.end(tool, now)
        if self.stopping:
            return None
        self.moved_on(now)
        if tool.state is not ToolState.INTERRUPTED:  # a long tool must not use up the patience
            self.history.recover()
        if not loop:
            return None
        calls = f"the same {len(loop.names)} calls" if loop.names[1:] else "the same call"
        detail = (
            f"the agent made {calls} ({', '.join(loop.names)}) {REPEATS} times over, with the same results"
        )
        return self.end_runaway(own_failure(Label.AGENT_LOOPED, detail), Reason.LOOP, again=loop.again)

    def _step_finished(self, step: seen.StepFinished, now: float) -> None:
        attempt = self.attempt
        attempt.troubles[step.descendant].step_finished()
        self.clock.milestone(now)
        if step.descendant is not None or (attempt.step_has_text and not step.tapped):
            self._responded(step.descendant, now)
        if step.descendant is None and not step.tapped:
            attempt.step_has_text = False

    def _responded(self, descendant: str | None, now: float) -> None:
        # An agent's retry notices need not say whose they are, so a subagent's response ends a streak too.
        self.history.recover()
        if descendant is None:
            self.history.prove(now)
            self.attempt.responded = self.work.responded = True

    def _turn_ended(
        self, turn: seen.TurnFinished | seen.TurnFailed | seen.OutputLimitReached, now: float
    ) -> None:
        attempt = self.attempt
        attempt.turn, attempt.turn_over = turn, True
        if not (attempt.waits or attempt.descendants or self.work.tools.pending):
            attempt.exit_due_at = now + EXIT_SECONDS
        whole = isinstance(turn, seen.TurnFinished) and not turn.ended_empty and (turn.answer or "").strip()
        if whole:
            self.work.tools.end_turn()
        if self.traits.shows_tools and (whole or isinstance(turn, seen.OutputLimitReached)):
            self._responded(None, now)

    def moved_on(self, now: float) -> None:
        self.clock.milestone(now)
        self.clock.resting = bool(self.attempt.waits) or self.work.tools.running

    def _check_budget(self) -> Ruling | None:
        if self.stopping or not (failure := self.over_budget):
            return None
        self.halt = Ruling(failure, Decision.GIVE_UP, EndedBy.LIMIT)
        return self.halt

    def end_runaway(self, failure: Failure, reason: Reason, *, again: bool) -> Ruling:
        decision = Decision.GIVE_UP if again or not self.work.session else Decision.RESUME
        self.halt = Ruling(failure, decision, EndedBy.LIMIT, reason=reason, again=again)
        return self.halt

    def _rule(self, report: JudgedReport, descendant: str | None, now: float) -> Ruling:
        attempt, failure = self.attempt, provider_failure(report.verdict)
        trouble, own = (
            attempt.troubles[descendant],
            report.source in (seen.Source.ERROR, seen.Source.RETRY_NOTICE),
        )
        if own or reports.dooms(report, trouble):
            self.history.fail(now, looks_final=descendant is None and policy.looks_final(failure))
        if own and descendant is None:
            self.clock.setback()
            attempt.step_has_text = False
            if not isinstance(attempt.turn, seen.TurnFailed):
                attempt.turn = None
                attempt.go_on()
        situation, wait = self.situation(now), failure.retry_after or 0
        retrying = report.source is seen.Source.RETRY_NOTICE or (report.source is seen.Source.TAP and wait)
        if retrying and situation.failing_for < situation.longest_wait:  # patience counts now, not silence
            self.clock.silent_since = max(self.clock.silent_since, now + wait)
        waiting = Ruling(failure, Decision.WAIT, None, report.source, descendant)
        if descendant is not None:
            hopeless = reports.dooms(report, trouble) or reports.waits_too_long(report, situation)
            still_trying = report.source is seen.Source.RETRY_NOTICE and descendant not in attempt.doomed
            if not (hopeless and still_trying and self.traits.stoppable_descendants):
                return waiting
            attempt.doomed.add(descendant)
            return waiting._replace(decision=Decision.ABORT_DESCENDANT)
        reaction = reports.react(report, trouble, situation)
        if own:
            attempt.wake_at, attempt.final = now + reaction.wake_in, report.final
        return self._end_on(failure, report.source, now) if reaction.ends_attempt else waiting

    def _end_on(self, failure: Failure, source: seen.Source | None, now: float) -> Ruling:
        self.history.fail(now)
        expected = policy.after_failure(failure, self.situation(now), final=self.attempt.final)
        self.halt = Ruling(failure, expected.decision, EndedBy.VERDICT, source)
        return self.halt

    @property
    def stall(self) -> float:
        default = None if self.limits.inactivity else self.traits.inactivity
        if self.attempt.turn_over and not self.traits.exits_after_turn:
            default = None  # a wrapper script may have more to do
        return self.limits.stall or default or math.inf

    def next_limit(self) -> float:
        """When `tick` next has something to say; infinity if never."""
        if self.stopping:
            return math.inf
        return min(self.clock.limit_at, self._exit_due_at, self._wake_at, self._tool_due_at, self._stall_at)

    @property
    def _exit_due_at(self) -> float:
        return self.attempt.exit_due_at if self.traits.exits_after_turn else math.inf

    @property
    def _wake_at(self) -> float:
        waiting = self.history.streak and self.attempt.troubles[None].failing
        return self.attempt.wake_at if waiting else math.inf

    @property
    def _tool_due_at(self) -> float:
        call = self.work.tools.due
        return call.since + call.timeout if call else math.inf

    @property
    def _stall_at(self) -> float:
        return math.inf if self.clock.resting else self.clock.silent_since + self.stall

    def tick(self, now: float) -> Ruling | None:
        """Look at the time. An agent that is only late to exit gets no ruling, but is `stopping` too."""
        if now < self.next_limit():
            return None
        attempt, failing = self.attempt, self.attempt.troubles[None].failing
        idle = attempt.turn_over and not (attempt.waits or attempt.descendants or self.work.tools.pending)
        if idle and self.traits.exits_after_turn:
            attempt.exit_overdue = True
            return None
        if now >= self.clock.limit_at:
            self.halt = Ruling(self.timed_out(self.clock.limit), Decision.GIVE_UP, EndedBy.LIMIT)
            return self.halt
        if failing and now >= self._wake_at:
            return self._end_on(replace(provider_failure(failing), retry_after=None), None, now)
        if (call := self.work.tools.due) and now >= self._tool_due_at:
            calls = ", or of ".join(self.work.tools.started_with(call))
            detail = f"the tool timeout of {format_duration(call.timeout)} ended a call of {calls}"
            again, self.work.tools.timed_out = self.work.tools.timed_out, True
            return self.end_runaway(own_failure(Label.TIMED_OUT, detail), Reason.TOOL_TIMEOUT, again=again)
        again = attempt.turn_over or bool(self.history.streak and self.history.streak.stalls)
        failure = self.timed_out(f"the stall limit of {format_duration(self.stall)} without progress")
        return self.end_runaway(failure, Reason.STALL, again=again)

    def timed_out(self, limit: str) -> Failure:
        """While the provider is failing, its label says more."""
        if failing := self.attempt.troubles[None].failing:
            return with_note(provider_failure(failing), f"the run reached {limit}")
        finished = self.attempt.turn_over and isinstance(self.attempt.turn, seen.TurnFinished)
        who = "the agent finished a turn but did not exit, and the run" if finished else "the run"
        return own_failure(Label.TIMED_OUT, f"{who} reached {limit}")
