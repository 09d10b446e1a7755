"""What the simulator remembers of past requests, in bounded memory."""

from collections import OrderedDict, deque

import orjson

from stopline.json_values import Object

MAX_LOG_BYTES = 16 << 20
MAX_TAGS = 10_000


class RequestLog:
    """The latest requests, and how often each of the latest tags has met its scenario."""

    def __init__(self) -> None:
        self._entries: deque[tuple[str, Object, int]] = deque()
        self._bytes = 0
        self._plays: OrderedDict[str, int] = OrderedDict()

    def count_play(self, tag: str) -> int:
        plays = self._plays[tag] = self._plays.pop(tag, 0) + 1
        if len(self._plays) > MAX_TAGS:
            self._plays.popitem(last=False)
        return plays

    def add(self, tag: str, entry: Object) -> None:
        size = len(tag) + len(orjson.dumps(entry))
        self._entries.append((tag, entry, size))
        self._bytes += size
        while self._bytes > MAX_LOG_BYTES:
            self._bytes -= self._entries.popleft()[2]

    def entries(self, tag: str) -> list[Object]:
        return [entry for owner, entry, _ in self._entries if owner == tag]
