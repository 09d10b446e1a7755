"""Which choice one request tries next, given health and the request's own failures."""

import random
from collections.abc import Mapping

from stopline.relay.choices import UpstreamChoice
from stopline.relay.failed_try import FailedTry
from stopline.relay.health import FailureStreak, UpstreamHealth, Use
from stopline.relay.inbound import Inbound

BACKOFF_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 5.0  # a longer wait is the caller's to decide on
RETRY_WINDOW_SECONDS = 60.0


class Candidates:
    """The choices that are left. One that health skips goes last, but is never dropped for that."""

    def __init__(
        self,
        inbound: Inbound,
        choices: list[UpstreamChoice],
        health: Mapping[str, UpstreamHealth],
        notes: list[str],
    ) -> None:
        self.waiting = choices
        self.retry_until = inbound.arrived + RETRY_WINDOW_SECONDS
        self._inbound = inbound
        self._health = health
        self._notes = notes

    def peek(self, now: float) -> UpstreamChoice:
        if len(self.waiting) == 1:
            return self.waiting[0]
        skipped: list[tuple[bool, bool, int]] = []
        for choice in self.waiting:
            if (streak := self._skips(choice, now)) is None:
                return choice
            skipped.append((streak.hangs(now), not streak.verdict.retryable, len(skipped)))
        return self.waiting[min(skipped)[2]]  # a quick failure costs least

    def take(self, now: float) -> UpstreamChoice | None:
        while self.waiting:
            choice = self.peek(now)
            at = self.waiting.index(choice)
            for passed in self.waiting[:at]:
                self._explain_skip(passed, now)
            del self.waiting[at]
            if not choice.retries or (
                max(now, choice.not_before) <= self.retry_until
                and self._health[choice.upstream.name].spend_retry(now)
            ):
                return choice
        return None

    def has_other_upstream(self, choice: UpstreamChoice, now: float) -> bool:
        """Whether one is left that has not failed, for this request or lately for others."""
        for other in self.waiting:
            if other.upstream is not choice.upstream and not (other.tried or self._skips(other, now)):
                return True
        return False

    def after_failure(
        self, failed: FailedTry, scope: Use | None, streak: FailureStreak | None, now: float
    ) -> None:
        choice = failed.choice
        if failed.ends_request:
            # The upstream that was asked for is never left out on a fallback's word.
            self.waiting = [other for other in self.waiting if choice.is_fallback and not other.is_fallback]
            return
        if failed.blames_request:
            if not failed.belongs_elsewhere:  # its other keys would say the same
                self.waiting = [other for other in self.waiting if other.upstream is not choice.upstream]
            return
        about_key = scope is not None and scope.key is not None
        if not about_key:
            self._put_other_keys_last(choice, try_one=not failed.forbids_retry)
        if (wait := _retry_wait(failed)) is not None:
            # A lone failure is likely to pass. After any other, a retry comes behind every fresh choice.
            repeated_or_slow = streak is not None and (streak.failures > 1 or streak.hangs(now))
            lone = not (about_key or failed.transfer.stalled or repeated_or_slow)
            if lone and self.has_other_upstream(choice, now):  # nobody waits for that: one retry, at once
                lone = not (choice.retries or failed.verdict.retry_after)
                wait = 0 if lone else wait
            choice.retries += 1
            choice.not_before = now + wait
            self.waiting.insert(0 if lone else len(self.waiting), choice)

    def _put_other_keys_last(self, failed: UpstreamChoice, *, try_one: bool) -> None:
        """Another key seldom helps when a whole upstream fails, so only one is tried, once."""
        keys = [it for it in self.waiting if it.upstream is failed.upstream and not it.tried]
        self.waiting = [it for it in self.waiting if it not in keys]
        if keys and try_one and not failed.is_last_resort:
            keys[0].is_last_resort = True
            self.waiting.append(keys[0])

    def _skips(self, choice: UpstreamChoice, now: float) -> FailureStreak | None:
        health = self._health[choice.upstream.name]
        return health.skips(choice.use(self._inbound), self._inbound.sender, now) if health.streaks else None

    def _explain_skip(self, choice: UpstreamChoice, now: float) -> None:
        if not choice.tried and (streak := self._skips(choice, now)):
            key = f" with the key {choice.key_name}" if choice.key else ""
            verdict = streak.verdict
            # Its detail may quote another caller's request, so only the label is told.
            note = f"{choice.upstream.name}{key} was skipped, since it had lately failed as {verdict.label}."
            if note not in self._notes:
                self._notes.append(note)


def _retry_wait(failed: FailedTry) -> float | None:
    """How long to wait before asking the same choice again, or None not to."""
    choice = failed.choice
    if choice.retries >= choice.upstream.retries or choice.is_last_resort or failed.fault.oversized:
        return None
    backoff = min(BACKOFF_SECONDS * 2**choice.retries, LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
    wait: float = max(backoff, failed.verdict.retry_after or 0)
    return wait if failed.invites_retry and wait <= LONGEST_WAIT_SECONDS else None
