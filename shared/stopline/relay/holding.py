"""Whether a response is still kept from its caller, so that another try could take its place."""

import math

from stopline.relay.limits import TryLimits

MAX_PREAMBLE_BYTES = 4 << 20
MAX_HELD_BYTES = 64 << 20


class BufferSpace:
    """The bytes of request bodies and held responses, over all open requests."""

    __slots__ = ("limit", "used")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0


class ResponseHold:
    """Past a limit of time or size the response is let go, and then streams like any other."""

    __slots__ = ("_counted", "_space", "_until_content", "expired", "keeps_content")

    def __init__(self, limits: TryLimits, space: BufferSpace) -> None:
        self.keeps_content = limits.holds_content
        self.expired = limits.hold == 0
        self._until_content = limits.first_content < math.inf
        self._space = space
        self._counted = 0

    def lets_go(self, size: int, *, has_content: bool) -> bool:
        if self.keeps_content:
            space = self._space
            space.used += size - self._counted
            self._counted = size
            if size > MAX_HELD_BYTES or space.used > space.limit:
                return True
            return self.expired and (has_content or not self._until_content)
        return has_content or size > MAX_PREAMBLE_BYTES or (self.expired and not self._until_content)

    def end(self) -> None:
        self._space.used -= self._counted
        self._counted = 0
