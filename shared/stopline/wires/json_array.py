"""A framer for Gemini's stream without `alt=sse`: one JSON array, sent an element at a time."""

import re

from stopline.sse import Frame

_OUTSIDE_STRING = re.compile(rb'["\[\]{}]')
# Up to the closing quote, or to the buffer's end, or to a backslash that ends the buffer.
_STRING_BODY = re.compile(rb'[^"\\]*+(?:\\.[^"\\]*+)*+', re.DOTALL)


class ArrayFramer:
    """Each element is a frame whose bytes start with the bracket or comma before it.

    It finds boundaries and validates nothing. Its caller bounds how much it is fed between frames.
    """

    def __init__(self) -> None:
        self.elements = 0
        self.closed = False
        self._buffer = bytearray()
        self._scanned = 0
        self._element_start = 0
        self._depth = 0
        self._in_string = False

    def feed(self, chunk: bytes) -> list[Frame]:
        buffer, frames, taken = self._buffer, [], 0
        buffer += chunk
        while (mark := self._next_bracket()) is not None:
            if buffer[mark] in b"[{":
                self._depth += 1
                if self._depth == 2:
                    self._element_start = mark
                continue
            self._depth -= 1
            if self._depth > 1:
                continue
            self.closed = self._depth <= 0
            data = None if self.closed else bytes(buffer[self._element_start : mark + 1])
            frames.append((bytes(buffer[taken : mark + 1]), b"", data))
            self.elements += 1
            taken = mark + 1
        del buffer[:taken]
        self._scanned -= taken
        self._element_start -= taken
        return frames

    def finish(self) -> Frame | None:
        return (bytes(self._buffer), b"", None) if self._buffer else None

    def take_unfinished(self) -> bytes:
        """Give back the bytes of the element that has begun, as if they had not been fed."""
        raw, self._buffer = bytes(self._buffer), bytearray()
        self._scanned, self._depth, self._in_string = 0, min(self.elements, 1), False
        return raw

    def _next_bracket(self) -> int | None:
        buffer = self._buffer
        while not self.closed:
            if self._in_string:
                body = _STRING_BODY.match(buffer, self._scanned)
                assert body is not None  # it matches the empty string
                self._scanned = body.end()
                if buffer[self._scanned : self._scanned + 1] != b'"':
                    return None
                self._in_string = False
                self._scanned += 1
            found = _OUTSIDE_STRING.search(buffer, self._scanned)
            self._scanned = found.end() if found else len(buffer)
            if found is None:
                return None
            if found[0] != b'"':
                return found.start()
            self._in_string = True
        return None
