"""Framing a stream whose events are too large to parse, such as an image or an answer with logprobs."""

import re
from typing import cast

from stopline.sse import Frame, Framer, FrameTooLargeError
from stopline.wires.json_array import ArrayFramer
from stopline.wires.outline import LARGE_JSON_BYTES, Outline

# What comes before the JSON object: in an array's element, or in a server-sent event.
_BEFORE_JSON = re.compile(rb"(?:\A[^\w{:]*+|(?<!\w)data: *+)(?=\{)")


class LargeFrames:
    """Stands before a framer. A large frame comes out with its bytes as sent, and an outline as its data.

    Once a frame proves large, its JSON goes to an `Outline`. The framer gets that outline in the JSON's
    place, and the original bytes are put back into the frame that it makes.
    """

    def __init__(self, framer: Framer | ArrayFramer) -> None:
        self._framer = framer
        self._bytes_since_frame = 0
        self._outline: Outline | None = None  # while the large JSON is arriving
        self._original = bytearray()  # the large frame, up to the end of its JSON
        self._outline_size = 0  # how many bytes the framer got in place of `_original`

    def feed(self, chunk: bytes) -> list[Frame]:
        if self._outline is not None:
            return self._feed_outline(self._outline, chunk)
        if frames := self._framer.feed(chunk):
            self._bytes_since_frame = 0
            return [self._with_original(frames[0]), *frames[1:]]
        before = self._bytes_since_frame
        self._bytes_since_frame += len(chunk)
        turned_large = before <= LARGE_JSON_BYTES < self._bytes_since_frame
        return self._start_outline() if turned_large and not self._original else []

    def finish(self) -> Frame | None:
        last = self._framer.finish()
        return last and self._with_original(last)

    def _start_outline(self) -> list[Frame]:
        unfinished = self._framer.take_unfinished()
        if (before_json := _BEFORE_JSON.search(unfinished)) is None:
            return self._framer.feed(unfinished)
        self._original += unfinished[: before_json.end()]
        self._outline = Outline()
        self._outline.text += self._original
        return self.feed(unfinished[before_json.end() :])

    def _feed_outline(self, outline: Outline, chunk: bytes) -> list[Frame]:
        json_end = outline.feed(chunk)
        self._original += chunk[: json_end or None]
        if not json_end:
            return []
        text = self._original if outline.lacks_fields else outline.text
        self._outline, self._outline_size = None, len(text)
        return self.feed(bytes(text) + chunk[json_end:])

    def _with_original(self, frame: Frame) -> Frame:
        if not self._original:
            return frame
        raw, name, data = frame
        if len(raw) < self._outline_size:
            raise FrameTooLargeError("a large frame ends in the middle of its JSON")
        original, self._original = self._original, bytearray()
        original += raw[self._outline_size :]
        return cast(bytes, original), name, data  # too large to copy
