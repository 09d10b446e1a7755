"""Relay events on their way to the journal. A storm of failures must not become a storm of writes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from stopline.relay.events import Remedy, TryEnded, UpstreamRecovered
from stopline.runs.failures import provider_failure
from stopline.runs.record import Failure

WINDOW_SECONDS = 5.0


@dataclass(frozen=True, slots=True, kw_only=True)
class RelayFailure:
    type: Literal["relay.failure"] = "relay.failure"
    at: datetime
    upstream: str
    failure: Failure
    remedy: Remedy
    status: int | None
    fallback: str | None
    request: str | None = None
    callers_fault: bool = False  # its own key, headers or request
    count: int = 1  # how often the same failure came; the other fields are of the latest


@dataclass(frozen=True, slots=True, kw_only=True)
class RelayRecovery:
    type: Literal["relay.recovered"] = "relay.recovered"
    at: datetime
    upstream: str


Note = RelayFailure | RelayRecovery


class Coalescer:
    """Writes a new failure at once. If the same one repeats, it writes one note a window, with a count.

    Notes are written in the order of their times, so an upstream's last one tells how it stands.
    """

    def __init__(self, write: Callable[[Note], None], window: float = WINDOW_SECONDS) -> None:
        self._write = write
        self._window = window
        self._seen: set[tuple[object, ...]] = set()
        self._held: dict[tuple[object, ...], Note] = {}
        self._timer: asyncio.TimerHandle | None = None

    def take(self, event: TryEnded | UpstreamRecovered) -> None:
        key, note = _note(event)
        if key in self._seen:
            earlier = self._held.pop(key, None)
            if isinstance(earlier, RelayFailure) and isinstance(note, RelayFailure):
                note = replace(note, count=earlier.count + 1)
            self._held[key] = note
        else:
            self._seen.add(key)
            self._write_held()
            self._write(note)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._window, self._turn)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        self._write_held()

    def _turn(self) -> None:
        self._seen = set(self._held)  # a storm that goes on stays summed
        self.close()
        if self._seen:
            self._timer = asyncio.get_running_loop().call_later(self._window, self._turn)

    def _write_held(self) -> None:
        held, self._held = self._held, {}
        for note in held.values():
            self._write(note)


def _note(event: TryEnded | UpstreamRecovered) -> tuple[tuple[object, ...], Note]:
    """The note, and what makes two of them alike. Details differ in request ids, so they don't count."""
    now = datetime.now(UTC)
    if isinstance(event, UpstreamRecovered):
        return (event.upstream,), RelayRecovery(at=now, upstream=event.upstream)
    verdict = event.verdict
    assert verdict is not None
    assert event.remedy is not None
    note = RelayFailure(
        at=now,
        upstream=event.upstream,
        failure=provider_failure(verdict),
        remedy=event.remedy,
        status=event.status,
        fallback=event.fallback,
        request=event.request,
        callers_fault=event.callers_fault,
    )
    meaning = (verdict.kind, verdict.evidence, verdict.stop, verdict.retryable)
    return (note.upstream, *meaning, note.remedy, note.status, note.fallback, note.callers_fault), note
