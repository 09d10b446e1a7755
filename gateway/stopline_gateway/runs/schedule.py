"""Which queued run starts next, within the limits on load. No I/O."""

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping

from stopline_gateway.config.file import LoadLimits
from stopline_gateway.errors import BusyError


class Schedule:
    """Oldest first, except that an agent at its own limit holds up no other."""

    def __init__(self, limits: LoadLimits, concurrency: Mapping[str, int | None]) -> None:
        self._limits = limits
        self._concurrency = concurrency
        self._queues: defaultdict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)
        self._held: Counter[str] = Counter()  # by agent: being admitted, queued or running
        self._bytes = 0
        self.running: Counter[str] = Counter()

    def queued(self, agent: str) -> int:
        return len(self._queues.get(agent, ()))

    def check_room(self, agent: str, size: int) -> None:
        held = self._held + Counter([agent])
        could_run = sum(min(number, self._most(name)) for name, number in held.items())
        if held.total() - min(could_run, self._limits.runs) > self._limits.queue:
            raise BusyError(f"the queue is full at {self._limits.queue} runs (limits.queue)")
        if self._bytes + size > self._limits.queue_bytes:
            raise BusyError(f"unfinished runs hold {self._bytes} bytes of prompts (limits.queue_bytes)")

    def hold(self, agent: str, size: int) -> None:
        self._held[agent] += 1
        self._bytes += size

    def enqueue(self, agent: str, run: str) -> None:
        self._queues[agent][run] = None

    def start(self, agent: str, run: str) -> None:
        self._queues[agent].pop(run, None)
        self.running[agent] += 1

    def forget(self, agent: str, run: str, size: int, *, started: bool) -> None:
        self._queues[agent].pop(run, None)
        self.running[agent] -= started
        self._held[agent] -= 1
        self._bytes -= size

    def next_run(self) -> str | None:
        if self.running.total() >= self._limits.runs:
            return None
        ready = (queue for agent, queue in self._queues.items() if self.running[agent] < self._most(agent))
        return min((next(iter(queue)) for queue in ready if queue), default=None)  # ids sort by time

    def _most(self, agent: str) -> float:
        return self._concurrency.get(agent) or math.inf
