"""The state of a run from attempt to attempt: how each ended, and what follows. No I/O and no clock."""

from dataclasses import replace
from functools import reduce

from stopline.durations import format_duration
from stopline.runs import observations as seen
from stopline.runs import policy, turns
from stopline.runs.attempt import AttemptState, Ending, Ruling
from stopline.runs.failures import own_failure, with_note
from stopline.runs.fallbacks import OWN
from stopline.runs.plan import CheckFailed
from stopline.runs.policy import Next
from stopline.runs.record import Decision, EndedBy, Failure, Reason, Record
from stopline.runs.seam import Exit, Outcome
from stopline.runs.situation import Situation
from stopline.runs.usage import plus
from stopline.runs.watching import Watcher
from stopline.verdict import Kind, Label

RESUMES_FOR_A_CUT_ANSWER = 3
RESUMES_FOR_A_FAILED_CHECK = 3
START_AFRESH = "Every resume of its session was rejected, so start the job afresh."


class RunState(Watcher):
    _cancellation: Ruling | None = None
    _restarted = False
    _failed_checks = 0
    _resumed = False  # the present attempt goes on in an earlier one's session

    def restore(self, record: Record, now: float) -> None:
        """Take up a journaled run. Its open attempt, if it has one, is the next to begin."""
        ended = [attempt for attempt in record.attempts if attempt.ended_at]
        reasons = [attempt.next_reason for attempt in ended]
        self.number, self.free_attempts = len(ended), reasons.count(Reason.INTERRUPTED)
        self._failed_checks, self._restarted = reasons.count(Reason.VERIFY), Reason.OVERFLOW in reasons
        self.used_before = reduce(plus, (attempt.usage for attempt in ended), self.used_before)
        for attempt in record.attempts:
            choice = attempt.changed or OWN
            self.fallbacks.current = choice if self.fallbacks.offers(choice) else OWN
            work = self.works[choice.agent]
            work.session = attempt.session or work.session
            if record.tools_ran:
                work.tools.assume_ran()
        if record.tools_ran and record.attempts and self.traits.shows_tools:
            self.history.prove(now)

    def continue_from(self, earlier: Record) -> None:
        """Its key may have changed since, so the run starts unproven."""
        self.works[None].session = earlier.session
        self.works[None].responded = earlier.session is not None

    def begin_attempt(self, now: float, *, resumed: bool = False) -> None:
        self.attempt, self._resumed = AttemptState(), resumed
        self.halt = self._cancellation
        self.number += 1
        self.history.begin_attempt()
        self.clock.resting, self.clock.silent_since = False, now

    def cancel(self, label: Label, detail: str) -> None:
        """End the run on the caller's word, as `cancelled` or `interrupted`. The first word holds."""
        ruling = self._cancellation or Ruling(own_failure(label, detail), Decision.STOP, EndedBy.CANCEL)
        self._cancellation = self.halt = ruling

    def suspend(self) -> None:
        """End the attempt so that another process can go on with the run."""
        if not self.stopping and not self.attempt.turn_over:
            failure = own_failure(Label.INTERRUPTED, "the gateway shut down before the run had ended")
            self.halt = Ruling(failure, Decision.STOP, EndedBy.CANCEL, reason=Reason.INTERRUPTED)

    def succeeded(self, exited: Exit, now: float) -> bool:
        return not self.halt and self._failure(exited, now) is None

    def check_failed(self, check: CheckFailed | None) -> None:
        """The user's check of a finished turn failed or, with `None`, outlasted the deadline."""
        if self.halt:
            return
        if check is None:
            failure = own_failure(Label.TIMED_OUT, f"the check of its work reached {self.clock.limit}")
            self.halt = Ruling(failure, Decision.GIVE_UP, EndedBy.LIMIT)
            return
        self._failed_checks += 1
        failure = own_failure(Label.VERIFY_FAILED, f"{check.summary}\n{check.output}".strip())
        reason, again = Reason.VERIFY if check.ran else None, self._failed_checks > RESUMES_FOR_A_FAILED_CHECK
        self.halt = Ruling(failure, Decision.GIVE_UP, EndedBy.VERDICT, reason=reason, again=again)

    def end_attempt(self, exited: Exit, now: float, jitter: float = 0) -> Ending:
        """Judge the attempt whose agent has left. `jitter`, from 0 to 1, spreads the backoff."""
        attempt = self.attempt
        if exited.outcome in (Outcome.LOST, Outcome.CRASHED) and not self.traits.adoptable:
            self.work.tools.assume_ran()  # it may have worked on unwatched
        self.work.tools.end_attempt()
        if self.clock.resting:
            attempt.waits.clear()
            self.moved_on(now)
        failure = self.halt.failure if self.halt else self._failure(exited, now)
        ending = Ending(None, Decision.DONE, EndedBy.AGENT)
        if failure:
            if exited.detail not in failure.detail:
                failure = with_note(failure, exited.detail)
            if isinstance(attempt.turn, seen.TurnFailed):
                failure = replace(failure, agent_stated=attempt.turn.stated)
            ending = self._after(failure, exited, now, jitter)
        self.used_before, attempt.usage = self.used, type(attempt.usage)()
        return self._with_answer(ending)

    def _with_answer(self, ending: Ending) -> Ending:
        turn, failure = self.attempt.turn, ending.failure
        if isinstance(turn, seen.OutputLimitReached) and ending.reason is Reason.OUTPUT_LIMIT:
            self.earlier_answer += turn.answer
            return ending
        start = self.earlier_answer
        if (
            self.attempt.wrote or ending.decision is Decision.FALL_BACK
        ):  # else the rest is still to be asked for
            self.earlier_answer = ""
        if not isinstance(turn, seen.TurnFinished) or ending.wait is not None:
            return ending
        if failure and not (self.attempt.turn_over and failure.label in _KEEP_THE_ANSWER):
            return ending
        return ending._replace(answer=start + (turn.answer or "") or turn.answer, answer_cut=turn.answer_cut)

    def _failure(self, exited: Exit, now: float) -> Failure | None:
        """Why an attempt that ended by itself failed, if it did."""
        attempt, tools = self.attempt, self.work.tools
        if failure := turns.failure_to_run(exited):
            return failure
        if attempt.exit_overdue:
            exited = exited._replace(code=0)
        if isinstance(attempt.turn, seen.OutputLimitReached):
            return own_failure(Label.AGENT_FAILED, turns.CUT_AT_THE_LIMIT)
        if not isinstance(attempt.turn, seen.TurnFinished):
            return turns.failure_of_unfinished(
                attempt.turn, exited, attempt.troubles[None].cause, attempt.refusal
            )
        if tools.all_refused and not exited.code:
            return own_failure(
                Label.PERMISSION_DENIED, f"all {tools.refused} of the agent's tool calls were refused"
            )
        worked, resumable = attempt.called_a_tool, self.situation(now).can_go_on
        return turns.failure_of_finished(attempt.turn, exited, worked=worked, resumable=resumable)

    def _after(self, failure: Failure, exited: Exit, now: float, jitter: float) -> Ending:
        halt = self.halt
        ended_by = halt.ended_by if halt and halt.ended_by else EndedBy.AGENT
        if halt and not halt.reason and failure.kind is not None and ended_by is EndedBy.VERDICT:
            halt = None  # on a provider's failure, which is judged below like any other
        if halt and not halt.reason:
            return Ending(failure, halt.decision, ended_by)
        if exited.outcome is Outcome.LOST:  # it may still be at work
            return Ending(failure, Decision.STOP if failure.stop else Decision.GIVE_UP, ended_by)
        following = self._next(failure, halt, exited, now, jitter)
        if following.wait is not None and (spent := self.over_budget):
            return Ending(with_note(spent, failure.detail), Decision.GIVE_UP, EndedBy.LIMIT)
        if following.limit:
            wait = policy.announced_wait(failure)
            what = f"a wait of {format_duration(wait)}" if wait else "another attempt"
            failure, ended_by = with_note(failure, f"{what} would pass {following.limit}"), EndedBy.LIMIT
        if following.choice:
            wait = policy.wait_until_it_could_pass(failure, self.situation(now, jitter))
            ready_at = None if wait is None else now + wait
            self.history.change_choice(
                self.fallbacks.change(following.choice, failure, ready_at, self.history.proven)
            )
        why_not = START_AFRESH if self._resume_was_rejected(failure) else following.why_not
        return Ending(
            failure, following.decision, ended_by, following.wait, reason=following.reason, why_not=why_not
        )

    def _next(self, failure: Failure, halt: Ruling | None, exited: Exit, now: float, jitter: float) -> Next:
        reason = halt and halt.reason
        if exited.outcome is Outcome.CRASHED or reason is Reason.INTERRUPTED:
            return self._after_interruption(exited, now)
        if halt and reason and reason is not Reason.STALL:
            self.moved_on(now)
            return policy.after_runaway(reason, self.situation(now), again=halt.again)
        if not halt and isinstance(self.attempt.turn, seen.OutputLimitReached):
            self.cut_answers += 1
            again = self.cut_answers > RESUMES_FOR_A_CUT_ANSWER
            return policy.after_runaway(Reason.OUTPUT_LIMIT, self.situation(now), again=again)
        if not (
            halt
            or failure.kind
            or exited.outcome is Outcome.NOT_STARTED
            or self._on_a_fallback_that_never_worked
        ):
            return Next(Decision.GIVE_UP)
        self.clock.setback()
        self.history.fail(now, looks_final=policy.looks_final(failure))
        self.history.end_attempt(now, billed=failure.kind in (Kind.TRUNCATED, Kind.EMPTY), stalled=bool(halt))
        situation = self.situation(now, jitter)
        if halt:
            staying = policy.after_runaway(Reason.STALL, situation, again=halt.again)
            return policy.or_fall_back(staying, failure, situation)
        return self._after_failure(failure, situation)

    def _after_failure(self, failure: Failure, situation: Situation) -> Next:
        following = policy.after_failure(failure, situation, final=self.attempt.final)
        may_restart = self.limits.restart_on_overflow and not self._restarted
        if following.wait is None and failure.kind is Kind.CONTEXT_OVERFLOW and may_restart:
            self._restarted = True
            return Next(Decision.RESTART, 0, Reason.OVERFLOW)
        return following

    def _after_interruption(self, exited: Exit, now: float) -> Next:
        self.free_attempts += 1
        self.moved_on(now)
        if not self.traits.shows_tools:
            return Next(Decision.STOP if self.halt else Decision.GIVE_UP)
        return policy.go_on(0, Reason.INTERRUPTED, self.situation(now))

    @property
    def _on_a_fallback_that_never_worked(self) -> bool:
        """An agent may refuse a key or a model by itself, and then the next fallback should have its turn."""
        return self.fallbacks.current != OWN and not self.history.proven and self.traits.shows_tools

    def _resume_was_rejected(self, failure: Failure) -> bool:
        rejected = failure.kind is Kind.INVALID_REQUEST or failure.label == Label.AGENT_FAILED
        return rejected and self._resumed and not (self.attempt.responded or self.attempt.wrote)


_KEEP_THE_ANSWER = (Label.PERMISSION_DENIED, Label.VERIFY_FAILED, Label.TIMED_OUT)
