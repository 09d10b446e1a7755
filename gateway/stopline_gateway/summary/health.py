"""Which agents and upstreams need a person, and how the others stand. Verdicts are read, never remade."""

from dataclasses import fields
from datetime import timedelta
from typing import Any

import orjson
from sqlalchemy import Connection, select

from stopline.runs.advice import advice
from stopline.runs.record import Failure
from stopline_gateway.journal.queries import record_of
from stopline_gateway.journal.tables import datetime_of, events
from stopline_gateway.summary.ledgers import (
    DAY,
    MINUTE,
    RUNS,
    SECOND,
    Ledger,
    Periods,
    Spell,
    Standing,
    Subject,
)
from stopline_gateway.summary.models import Alarm, Health

FAILURES_IN_A_ROW = 3
DEGRADED_SHARE = 0.1
RECENT_MINUTES = 15
MOST_ALARMS = 50  # for each ledger; CI jobs choose their agents' names
_LONGEST_WAIT = 3650 * DAY  # a longer one may not fit in a date


class Assessment:
    """One ledger's subjects, as they stand at `now` (in seconds)."""

    def __init__(self, connection: Connection, ledger: Ledger, now: int) -> None:
        self._connection = connection
        self._ledger = ledger
        self._now = now
        recent = Periods(MINUTE, MINUTE, RECENT_MINUTES + 1, (now // MINUTE - RECENT_MINUTES) * MINUTE)
        self._shares = ledger.failing_shares(connection, recent)
        self.standings = ledger.standings(connection, now)
        down = [(it.failed_at, subject) for subject, it in self.standings.items() if _is_down(it)]
        alarms = {subject: self._alarm(subject) for _, subject in sorted(down, reverse=True)[:MOST_ALARMS]}
        self.alarms = {subject: alarm for subject, alarm in alarms.items() if alarm}

    def health(self, subject: Subject) -> Health:
        standing = self.standings.get(subject, Standing())
        if subject in self.alarms:
            return Health.FAILING
        if _is_down(standing) or self._shares.get(subject, 0) >= DEGRADED_SHARE:
            return Health.DEGRADED
        return Health.HEALTHY if standing.succeeded_at else Health.IDLE

    def _alarm(self, subject: Subject) -> Alarm | None:
        spells = self._ledger.spells(
            self._connection, subject, self.standings[subject].succeeded_at, self._now
        )
        persistent = sum(spell.unbroken for spell in spells) >= FAILURES_IN_A_ROW
        candidates = [alarm for spell in spells if (alarm := self._candidate(subject, spell))]
        stopped = [alarm for alarm in candidates if alarm.stop]
        return next(iter(stopped or (candidates if persistent else ())), None)

    def _candidate(self, subject: Subject, spell: Spell) -> Alarm | None:
        """None once the spell is over: a day after its last failure or when its announced wait ends."""
        latest = self._stored(self._ledger.latest(self._connection, subject, spell))
        if not latest.get("failure"):  # pruned
            return None
        failure = Failure(**{field.name: latest["failure"].get(field.name) for field in fields(Failure)})
        wait = min(failure.retry_after or 0, _LONGEST_WAIT)
        resets = wait >= MINUTE and not failure.retryable
        if self._now >= spell.last_at / SECOND + (wait if resets else DAY):
            return None
        return Alarm(
            subject="agent" if self._ledger is RUNS else "upstream",
            name=subject[0],
            surface=latest.get("surface"),
            label=spell.label,
            detail=failure.detail,
            stop=failure.stop,
            count=spell.failures,
            since=datetime_of(spell.first_at),
            resets_at=datetime_of(spell.last_at) + timedelta(seconds=wait) if resets else None,
            advice=latest.get("advice") or advice(failure, tools_ran=False),
            run=latest.get("id"),
            repository=(latest.get("origin") or {}).get("repository"),
        )

    def _stored(self, reference: str | int | None) -> dict[str, Any]:
        """A run's record, or a relay event."""
        if isinstance(reference, str):
            text = record_of(self._connection, reference)
        else:
            text = self._connection.scalar(select(events.c.data).where(events.c.id == reference))
        stored: dict[str, Any] = orjson.loads(text or "{}")
        return stored


def _is_down(standing: Standing) -> bool:
    return standing.failed_at > standing.succeeded_at
