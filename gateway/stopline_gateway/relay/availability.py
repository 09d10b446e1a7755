"""What this replica is using, skipping and probing now."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import inf
from time import monotonic

from stopline.relay.health import MEMORY_SECONDS, Availability, UpstreamHealth
from stopline.verdict import Label
from stopline_gateway.relay.model_names import ModelNames

MOST_SKIPS = 50  # for each upstream
_LONGEST_WAIT_SECONDS = 3650 * 86400  # a longer one may not fit in a date


@dataclass(frozen=True, slots=True, kw_only=True)
class Skip:
    """Something that requests pass over while they have another choice. A null key or model means all."""

    key: str | None
    model: str | None
    state: Availability
    label: Label
    detail: str
    stop: bool
    failures: int
    since: datetime
    until: datetime  # when the next probe is due
    resets_at: datetime | None  # if the provider announced a long wait
    everyone: bool  # else only for the callers that met the failure
    callers_fault: bool  # their own key, headers or model


class UpstreamState:
    """One upstream, as it stands when this is made."""

    def __init__(
        self,
        name: str,
        health: UpstreamHealth,
        served_at: Mapping[tuple[str, str, str], float],
        failed_at: Mapping[tuple[str, str, str], float],
        names: ModelNames,
    ) -> None:
        self._now, self._clock = datetime.now(UTC), monotonic()
        self._served_at, self._failed_at = (
            {(key, model): at for (upstream, key, model), at in times.items() if upstream == name}
            for times in (served_at, failed_at)
        )
        failed = _latest(self._failed_at)
        self.failed_last = failed > max(_latest(self._served_at), self._clock - MEMORY_SECONDS)
        found: dict[tuple[object, ...], Skip] = {}
        for skip in self._skips(health, names):
            found.setdefault((skip.key, skip.model, skip.label, skip.callers_fault), skip)
            if len(found) == MOST_SKIPS:
                break
        self.skips = list(found.values())

    def state(self, key: str | None = None, model: str | None = None) -> Availability:
        """Of the upstream, or of one key or model. What has been served since it was skipped is in use."""
        served, failed = (_latest(times, key, model) for times in (self._served_at, self._failed_at))
        states = {
            skip.state
            for skip in self.skips
            if not skip.callers_fault and _meets(key, skip.key) and _meets(model, skip.model)
            if served == -inf or self._time(served) < skip.since
        }
        if states:
            return Availability.PROBING if Availability.PROBING in states else Availability.SKIPPED
        recent = self._clock - max(served, failed) < MEMORY_SECONDS
        return Availability.IN_USE if recent else Availability.IDLE

    def _skips(self, health: UpstreamHealth, names: ModelNames) -> Iterator[Skip]:
        """The operator's own first, and among them the latest."""
        for scope, streak in sorted(health.streaks.items(), key=lambda it: (it[1].personal, -it[1].last_at)):
            state = streak.availability(self._clock)
            if streak.skipped_at is not None and state is not Availability.IDLE:
                wait = min(streak.verdict.retry_after or 0, _LONGEST_WAIT_SECONDS)
                yield Skip(
                    key=scope.key,
                    model=scope.model and names.shown(scope.model),
                    state=state,
                    label=streak.verdict.label,
                    detail=streak.verdict.detail,
                    stop=streak.verdict.stop,
                    failures=streak.failures,
                    since=self._time(streak.skipped_at),
                    until=self._time(streak.until),
                    resets_at=self._time(streak.last_at + wait) if wait >= 60 else None,
                    everyone=streak.everyone and not streak.personal,
                    callers_fault=streak.personal,
                )

    def _time(self, clock: float) -> datetime:
        return self._now + timedelta(seconds=clock - self._clock)


def _latest(
    times: Mapping[tuple[str, str], float], key: str | None = None, model: str | None = None
) -> float:
    """Of all keys and models, or of one."""
    wanted = (at for its, at in times.items() if _meets(key, its[0]) and _meets(model, its[1]))
    return max(wanted, default=-inf)


def _meets(asked: str | None, skipped: str | None) -> bool:
    return asked is None or skipped is None or asked == skipped
