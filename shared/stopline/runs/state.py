"""The way into the policy: tell it what happens in a run and when, and it says what to do."""

from stopline.runs.failures import own_failure
from stopline.runs.limits import Limits
from stopline.runs.observations import Observation
from stopline.runs.plan import CheckFailed, Continuation
from stopline.runs.policy import adoption, ending, observing, timers
from stopline.runs.policy.attempt import AttemptState, Ending, Ruling
from stopline.runs.policy.facts import RunFacts
from stopline.runs.policy.fallbacks import Fallbacks
from stopline.runs.record import Choice, Decision, EndedBy, Reason, Record, Usage
from stopline.runs.seam import Exit, Traits
from stopline.verdict import Label


class RunState:
    """Times are seconds on any steady clock."""

    def __init__(
        self, limits: Limits, traits: Traits, now: float, spent: float = 0, fallbacks: Fallbacks | None = None
    ) -> None:
        """`spent` is the time that an adopted run has already used of its deadline."""
        self.facts = RunFacts(limits, traits, now, spent, fallbacks or Fallbacks())
        self._cancellation: Ruling | None = None
        self._checking = False

    @property
    def traits(self) -> Traits:
        return self.facts.traits

    @traits.setter
    def traits(self, traits: Traits) -> None:
        self.facts.traits = traits

    @property
    def choice(self) -> Choice:
        return self.facts.fallbacks.current

    @property
    def halt(self) -> Ruling | None:
        return self.facts.halt

    @property
    def stopping(self) -> bool:
        return self.facts.stopping

    @property
    def earlier_answer(self) -> str:
        return self.facts.earlier_answer

    @property
    def used(self) -> Usage:
        return self.facts.used

    @property
    def tools_ran(self) -> bool:
        return any(work.tools.ran for work in self.facts.works.values())

    def restore(self, record: Record, now: float) -> bool:
        """Take up a journaled run, and say whether it can go on. An open attempt is the next to begin."""
        return adoption.restore(self.facts, record, now)

    def continue_from(self, continuation: Continuation) -> None:
        """Go on in an earlier run's sessions. Its key may have changed since, so the run starts unproven."""
        own = {None: continuation.earlier.session}
        for agent, session in (own if continuation.sessions is None else continuation.sessions).items():
            work = self.facts.works[agent]
            work.session, work.responded = session, session is not None

    def begin_attempt(self, now: float, *, resumed: bool = False) -> None:
        run, self._checking = self.facts, False
        run.attempt, run.halt = AttemptState(started_at=now, resumed=resumed), self._cancellation
        run.number += 1
        run.history.begin_attempt(now)
        run.clock.resting, run.clock.silent_since = False, now

    def observe(self, observation: Observation, now: float, date: float | None = None) -> Ruling | None:
        """`date`, in seconds since the epoch, is for a report that names a point in time."""
        return observing.observe(self.facts, observation, now, date)

    def next_limit(self) -> float:
        """When `tick` next has something to say; infinity if never."""
        return timers.next_limit(self.facts)

    def tick(self, now: float) -> Ruling | None:
        """Look at the time. An agent that is only late to exit gets no ruling, but is `stopping` too."""
        return timers.tick(self.facts, now)

    def cancel(self, label: Label, detail: str) -> None:
        """End the run on the caller's word, as `cancelled` or `interrupted`. The first word holds."""
        ruling = self._cancellation or Ruling(own_failure(label, detail), Decision.STOP, EndedBy.CANCEL)
        self._cancellation = self.facts.halt = ruling

    def suspend(self) -> None:
        """End the attempt so that another process can go on. An agent that is about to exit is left to."""
        nearly_over = self.stopping or self.facts.attempt.turn_over
        if not self.halt and (self._checking or not nearly_over):
            failure = own_failure(Label.INTERRUPTED, "the gateway shut down before the run had ended")
            self.facts.halt = Ruling(failure, Decision.STOP, EndedBy.CANCEL, reason=Reason.INTERRUPTED)

    def succeeded(self, exited: Exit, now: float) -> bool:
        return ending.failure_of(self.facts, exited, now) is None

    def begin_check(self) -> float:
        """The user's check of a finished turn is bound by the deadline alone. Says when that falls."""
        self._checking = self.facts.clock.resting = True
        return self.facts.clock.limit_at

    def check_failed(self, check: CheckFailed | None) -> None:
        """The check failed or, with `None`, outlasted the deadline."""
        ending.check_failed(self.facts, check)

    def end_attempt(self, exited: Exit, now: float, jitter: float = 0) -> Ending:
        """Judge the attempt whose agent has left. `jitter`, from 0 to 1, spreads the backoff."""
        return ending.end_attempt(self.facts, exited, now, jitter)
