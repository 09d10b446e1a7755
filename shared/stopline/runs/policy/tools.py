"""The tool calls of a run, as the policy needs them: what is open, what has run, and what repeats."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from stopline.runs.limits import DEFAULT_TOOL_TIMEOUT
from stopline.runs.observations import ToolEnded, ToolStarted
from stopline.runs.policy.loops import REPEATS, EndedCall, LoopFinder
from stopline.runs.record import ToolState

CALLS_BETWEEN_LOOPS = 20
REFUSALS_TO_FAIL = 3


class OpenCall(NamedTuple):
    started: ToolStarted
    since: float
    timeout: float

    @property
    def due_at(self) -> float:
        return self.since + self.timeout


class Loop(NamedTuple):
    names: list[str]
    again: bool  # too little other work came since the last one


class Tools:
    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._open: dict[tuple[str | None, str], OpenCall] = {}
        # Those with a time limit. It is the same for all, so the oldest is due first.
        self._timed: OrderedDict[tuple[str | None, str], OpenCall] = OrderedDict()
        self._finders: defaultdict[str | None, LoopFinder] = defaultdict(LoopFinder)
        self._last_cycle: set[Hashable] = set()
        self._other_calls = 0  # since the last loop
        self._ran = False
        self._refused_in_turn = 0
        self.refused = 0  # in one turn, at most
        self.timed_out = False

    @property
    def ran(self) -> bool:
        return self._ran or bool(self._open)

    @property
    def all_refused(self) -> bool:
        return self.refused >= REFUSALS_TO_FAIL and not self.ran

    @property
    def pending(self) -> bool:
        return bool(self._open)

    @property
    def running(self) -> bool:
        """A subagent does not count, since its own progress shows."""
        return any(not call.started.subagent for call in self._open.values())

    @property
    def due(self) -> OpenCall | None:
        """The open call whose time runs out first."""
        return next(iter(self._timed.values()), None)

    def started_with(self, call: OpenCall) -> list[str]:
        """Names the open calls of about that age. Some agents report a batch only once it has all ended."""
        batch = [other.started for other in self._open.values() if abs(other.since - call.since) < 1]
        return [(each.name or "a tool") + (f" ({each.input})" if each.input else "") for each in batch]

    def assume_ran(self) -> None:
        self._ran = True

    def start(self, started: ToolStarted, now: float) -> None:
        default = math.inf if started.may_run_long or started.subagent else DEFAULT_TOOL_TIMEOUT
        key = started.descendant, started.call
        call = self._open.setdefault(key, OpenCall(started, now, self._timeout or default))
        if call.timeout < math.inf:
            self._timed[key] = call

    def end(self, ended: ToolEnded, now: float) -> Loop | None:
        if not (call := self._open.pop((ended.descendant, ended.call), None)):
            return None
        self._timed.pop((ended.descendant, ended.call), None)
        if ended.state is ToolState.REFUSED:
            self._refused_in_turn += 1
            self.refused = max(self.refused, self._refused_in_turn)
        else:
            self._ran = True
        name, hashes = call.started.name, (call.started.input_hash, ended.result_hash)
        identity = None if None in hashes else (name, *hashes)
        self._other_calls += identity not in self._last_cycle
        if not (cycle := self._finders[ended.descendant].add(EndedCall(identity, now - call.since, name))):
            return None
        own = REPEATS * sum(part.identity not in self._last_cycle for part in cycle)
        again = bool(self._last_cycle) and self._other_calls - own < CALLS_BETWEEN_LOOPS
        self._last_cycle, self._other_calls = {part.identity for part in cycle}, 0
        self._finders.clear()
        return Loop([part.name for part in cycle], again)

    def loop_reported(self) -> bool:
        """The agent found a loop itself. Says whether too little other work came since the last one."""
        again = bool(self._last_cycle) and self._other_calls < CALLS_BETWEEN_LOOPS
        self.assume_looped()
        return again

    def assume_looped(self, calls_since: int = 0) -> None:
        """There was a loop, whose calls we don't know."""
        self._last_cycle, self._other_calls = {"unknown"}, calls_since
        self._finders.clear()

    def end_turn(self) -> None:
        """The same call in turn after turn is what the caller asks for."""
        self._refused_in_turn = 0
        self._finders.clear()

    def end_descendant(self, descendant: str) -> None:
        for key in [key for key in self._open if key[0] == descendant]:
            self._ran = True
            del self._open[key]
            self._timed.pop(key, None)
        self._finders.pop(descendant, None)

    def end_attempt(self) -> None:
        self._ran = self.ran
        self._open.clear()
        self._timed.clear()
