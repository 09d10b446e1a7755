"""All that the policy knows of one run."""

import math
from collections import defaultdict
from dataclasses import dataclass

from stopline.runs.failures import own_failure
from stopline.runs.limits import Limits
from stopline.runs.policy.attempt import AttemptState, Ruling
from stopline.runs.policy.clock import Clock
from stopline.runs.policy.fallbacks import Fallbacks
from stopline.runs.policy.history import History
from stopline.runs.policy.situation import Situation
from stopline.runs.policy.tools import Tools
from stopline.runs.record import Decision, EndedBy, Failure, Reason, Usage
from stopline.runs.seam import Traits
from stopline.runs.usage import plus
from stopline.verdict import Label


@dataclass(slots=True)
class Work:
    """What one agent has done in a run. A fallback agent has its own."""

    tools: Tools
    session: str | None = None
    responded: bool = False


class RunFacts:
    def __init__(
        self, limits: Limits, traits: Traits, now: float, spent: float, fallbacks: Fallbacks
    ) -> None:
        self.limits = limits
        self.traits = traits  # behind a wrapper, they show only once the agent prints
        self.fallbacks = fallbacks
        self.history = History()
        self.clock = Clock(limits.deadline or math.inf, limits.inactivity or math.inf, now, spent)
        self.works: defaultdict[str | None, Work] = defaultdict(lambda: Work(Tools(limits.tool_timeout)))
        self.attempt = AttemptState()
        self.halt: Ruling | None = None  # why the present attempt is being ended
        self.number = 0  # of the present attempt
        self.free_attempts = 0  # cut short by a gateway's restart, so they count against no limit
        self.used_before = Usage()  # by the attempts that have ended
        self.earlier_answer = ""  # the parts that ran into the output limit
        self.cut_answers = 0
        self.failed_checks = 0
        self.restarted = False  # after an overflow

    @property
    def work(self) -> Work:
        return self.works[self.fallbacks.current.agent]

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

    @property
    def idle(self) -> bool:
        """The agent has ended its turn, and nothing is pending that could give it another."""
        attempt = self.attempt
        return attempt.turn_over and not (attempt.waits or attempt.descendants or self.work.tools.pending)

    def situation(self, now: float, jitter: float = 0) -> Situation:
        work = self.work
        return Situation(
            now=now,
            limits=self.limits,
            traits=self.traits,
            history=self.history,
            fallbacks=self.fallbacks,
            number=self.number - self.free_attempts,
            time_remaining=self.clock.limit_at - now,
            nearest_limit=self.clock.limit,
            tools_ran=work.tools.ran,
            has_work=work.tools.ran or work.responded,
            has_session=work.session is not None,
            jitter=jitter,
        )

    def milestone(self, now: float) -> None:
        """A tool or a wait began or ended, so the time without progress starts anew."""
        self.clock.milestone(now)
        self.clock.resting = bool(self.attempt.waits) or self.work.tools.running

    def halt_at_limit(self, failure: Failure) -> Ruling:
        self.halt = Ruling(failure, Decision.GIVE_UP, EndedBy.LIMIT)
        return self.halt

    def halt_runaway(self, failure: Failure, reason: Reason, *, again: bool) -> Ruling:
        decision = Decision.GIVE_UP if again or not self.work.session else Decision.RESUME
        self.halt = Ruling(failure, decision, EndedBy.LIMIT, reason=reason, again=again)
        return self.halt
