"""How many more runs may start, within the limits on load. No I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class ConcurrencyLimit(NamedTuple):
    """At most so many runs of these agents at once."""

    agents: frozenset[str]
    most: int
    shared: bool  # among all replicas; otherwise it holds for each


class Replica(NamedTuple):
    """This gateway, as the queue sees it."""

    owner: int = 0  # names this process in `jobs`
    machine: str = ""
    runs: int = 0  # how many it may carry at once; none while it shuts down
    queue: int = 0
    queue_bytes: int = 0
    agents: Mapping[str, tuple[ConcurrencyLimit, ...]] = {}


class Room:
    def __init__(self, replica: Replica, started: Iterable[tuple[str, int | None, int]]) -> None:
        """`started` has an agent, an owner, and the number of such runs."""
        self._replica = replica
        self._here: Counter[str] = Counter()
        self._everywhere: Counter[str] = Counter()
        for agent, owner, number in started:
            self._everywhere[agent] += number
            self._here[agent] += number if owner == replica.owner else 0

    def free(self, agent: str) -> int:
        if agent not in self._replica.agents:
            return 0
        free = self._replica.runs - self._here.total()
        for limit in self._replica.agents[agent]:
            running = self._everywhere if limit.shared else self._here
            free = min(free, limit.most - sum(running[name] for name in limit.agents))
        return max(free, 0)

    def take(self, agent: str) -> bool:
        if not self.free(agent):
            return False
        self._here[agent] += 1
        self._everywhere[agent] += 1
        return True
