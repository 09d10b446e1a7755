"""Upstreams, and what the relay remembers of how they have been doing."""

import time
from dataclasses import dataclass, field

BUILT_IN = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
HOLD_SECONDS = 10.0
STALL_SECONDS = 600.0
RETRIES = 2
MAX_REQUESTS = 10_000
MAX_BUFFERED_BYTES = 1 << 30  # of request bodies that a retry may still need

BUDGET = 50.0
BUDGET_PER_SECOND = 1.0
BUDGET_PER_SUCCESS = 0.2
DEMOTED_SECONDS = 60.0
MAX_DEMOTED_KEYS = 10_000


@dataclass(frozen=True, slots=True)
class Upstream:
    name: str
    url: str
    fallback: tuple[str, ...] = ()
    key: str | None = field(default=None, repr=False)
    key_header: str | None = None  # by default, the one that the wire's own vendor reads
    model: str | None = None  # replaces the caller's when this upstream is a fallback
    proxy: str | None = field(default=None, repr=False)
    hold: float = HOLD_SECONDS
    stall: float = STALL_SECONDS
    retries: int = RETRIES


class Health:
    """One upstream's retry budget, and the keys that it lately turned away."""

    def __init__(self) -> None:
        self.failing = True  # for all we know: the journal may end on a failure from before a restart
        self._budget = BUDGET
        self._refilled_at = time.monotonic()
        self._demoted_until: dict[int, float] = {}

    def spend_retry(self) -> bool:
        """In an outage the budget runs dry, and each request then costs the upstream one try."""
        now = time.monotonic()
        self._budget = min(BUDGET, self._budget + (now - self._refilled_at) * BUDGET_PER_SECOND)
        self._refilled_at = now
        if self._budget < 1:
            return False
        self._budget -= 1
        return True

    def note_success(self, key: int, retries: int) -> None:
        """Retries that helped were no storm, so they are paid back."""
        self.failing = False
        self._budget = min(BUDGET, self._budget + BUDGET_PER_SUCCESS + retries)
        self._demoted_until.pop(key, None)

    def demote(self, key: int) -> None:
        """By key, so that one caller's spent key does not send everyone to the fallback."""
        self._demoted_until.pop(key, None)
        if len(self._demoted_until) >= MAX_DEMOTED_KEYS:
            del self._demoted_until[next(iter(self._demoted_until))]
        self._demoted_until[key] = time.monotonic() + DEMOTED_SECONDS

    def is_demoted(self, key: int) -> bool:
        return self._demoted_until.get(key, 0.0) > time.monotonic()
