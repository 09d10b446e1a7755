"""Framing a stream whose events are too large to parse, such as an image or an answer with logprobs."""

import re
from typing import cast

from stopline.sse import Frame, Framer, FrameTooLargeError
from stopline.wires.json_array import ArrayFramer
from stopline.wires.outline import LARGE_JSON_BYTES, Outline

# In an array's element, or in a server-sent event.
_BEFORE_EVENT = re.compile(rb"(?:\A[^\w{:]*+|(?<!\w)data: *+)(?=\{)")


class LargeFrames:
    """Stands before a framer. A large frame comes out with its bytes as sent, and an outline as its data."""

    def __init__(self, framer: Framer | ArrayFramer) -> None:
        self._framer = framer
        self._waited = 0  # bytes since the last frame
        self._sent = bytearray()  # the large frame, as far as its event goes
        self._outline: Outline | None = None
        self._framed = 0  # how many bytes the framer got in place of `_sent`

    def feed(self, chunk: bytes) -> list[Frame]:
        if self._outline is not None:
            return self._shorten(self._outline, chunk)
        if frames := self._framer.feed(chunk):
            self._waited = 0
            return [self._restore(frames[0]), *frames[1:]]
        waited, self._waited = self._waited, self._waited + len(chunk)
        return self._take_over() if waited <= LARGE_JSON_BYTES < self._waited and not self._sent else []

    def finish(self) -> Frame | None:
        last = self._framer.finish()
        return last and self._restore(last)

    def _take_over(self) -> list[Frame]:
        begun = self._framer.take_unfinished()
        if (before := _BEFORE_EVENT.search(begun)) is None:
            return self._framer.feed(begun)
        self._sent += begun[: before.end()]
        self._outline = Outline()
        self._outline.text += self._sent
        return self.feed(begun[before.end() :])

    def _shorten(self, outline: Outline, chunk: bytes) -> list[Frame]:
        end = outline.feed(chunk)
        self._sent += chunk[: end or None]
        if not end:
            return []
        self._outline, self._framed = None, len(outline.text)
        return self.feed(bytes(outline.text) + chunk[end:])

    def _restore(self, frame: Frame) -> Frame:
        if not self._sent:
            return frame
        raw, name, data = frame
        if len(raw) < self._framed:
            raise FrameTooLargeError("a large frame ends in the middle of its JSON")
        sent, self._sent = self._sent, bytearray()
        sent += raw[self._framed :]
        return cast(bytes, sent), name, data  # too large to copy
