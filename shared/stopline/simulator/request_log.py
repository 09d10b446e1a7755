"""What the simulator remembers, in bounded memory."""

from collections import OrderedDict, deque
from collections.abc import Hashable

import orjson

from stopline.json_values import Object
from stopline.simulator.scripts import StoredPayload

MAX_LOG_BYTES = 16 << 20
MAX_COUNTS = 10_000
MAX_PAYLOADS = 256
MAX_PAYLOAD_BYTES = 1 << 20


class RequestLog:
    """The latest requests, how often each of the latest faults was met, and the latest stored payloads."""

    def __init__(self) -> None:
        self._entries: deque[tuple[str, Object, int]] = deque()
        self._bytes = 0
        self._plays: OrderedDict[Hashable, tuple[int, float]] = OrderedDict()
        self._payloads: OrderedDict[str, StoredPayload] = OrderedDict()

    def count_play(self, fault: Hashable, now: float) -> tuple[int, float]:
        """How often the fault was met, this time included, and when it first was."""
        plays, first_at = self._plays.pop(fault, (0, now))
        self._plays[fault] = plays + 1, first_at
        if len(self._plays) > MAX_COUNTS:
            self._plays.popitem(last=False)
        return plays + 1, first_at

    def add(self, tag: str, entry: Object) -> None:
        size = len(tag) + len(orjson.dumps(entry))
        self._entries.append((tag, entry, size))
        self._bytes += size
        while self._bytes > MAX_LOG_BYTES:
            self._bytes -= self._entries.popleft()[2]

    def entries(self, tag: str) -> list[Object]:
        return [entry for owner, entry, _ in self._entries if owner == tag]

    def store_payload(self, name: str, payload: StoredPayload) -> None:
        self._payloads.pop(name, None)
        self._payloads[name] = payload
        if len(self._payloads) > MAX_PAYLOADS:
            self._payloads.popitem(last=False)

    def payload(self, name: str) -> StoredPayload:
        if name not in self._payloads:
            raise ValueError(f"No payload has the id {name[:100]!r}. Store one with PUT /payload/ID.")
        return self._payloads[name]
