"""Finds an agent that makes the same tool calls over and over, with the same results."""

from collections.abc import Hashable
from typing import NamedTuple

LONGEST_CYCLE = 4
REPEATS = 10
POLLING_SECONDS = 5.0  # an agent that waits this long between looks is waiting for something


class EndedCall(NamedTuple):
    identity: Hashable | None  # of its name, input and result; `None` if some of that is hidden
    seconds: float
    name: str


class LoopFinder:
    """For one session."""

    def __init__(self) -> None:
        self._recent: list[EndedCall] = []
        self._matches = [0] * LONGEST_CYCLE  # for each length: calls in a row like the one that far back

    def add(self, call: EndedCall) -> list[EndedCall] | None:
        """The cycle, if this call completes its tenth round."""
        if call.identity is None or call.seconds >= POLLING_SECONDS:
            self._recent, self._matches = [], [0] * LONGEST_CYCLE
            return None
        for back, earlier in enumerate(reversed(self._recent)):
            self._matches[back] = self._matches[back] + 1 if earlier.identity == call.identity else 0
        self._recent = [*self._recent, call][-LONGEST_CYCLE:]
        for length, matches in enumerate(self._matches, 1):
            if matches >= length * (REPEATS - 1):
                return self._recent[-length:]
        return None
