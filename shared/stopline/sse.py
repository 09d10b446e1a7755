"""Reading and writing server-sent events, as the WHATWG HTML standard defines them."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator
from typing import NamedTuple, TypeAlias

# The closing frame of a Responses stream repeats the whole answer, generated images included.
MAX_FRAME_BYTES = 64 << 20
MAX_FRAME_LINES = 100_000

# Nearly every frame from a provider, or else all that is left. One search for them all takes a fifth of the
# time of going line by line. The first is for a chunk with no CR, where `.` is much faster than a class.
_USUAL_FRAMES = re.compile(rb"((?:event: (.*+)\n)?data: (.*+)\n\n|(?s:.+))")
_USUAL_FRAMES_WITH_CR = re.compile(rb"((?:event: ([^\r\n]*+)\r?\n)?data: ([^\r\n]*+)\r?\n\r?\n|(?s:.+))")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_ID_FIELD = re.compile(rb"id(?<![^\r\n]id)(?:: ?+([^\r\n\0]*+))?(?=[\r\n])")

# The lines up to a blank one: their bytes as sent, the event's name or nothing, and its data. The data is
# None if the standard dispatches nothing, as for a comment. Joined, the frames' bytes are the stream itself.
Frame: TypeAlias = tuple[bytes, bytes, bytes | None]


class ServerEvent(NamedTuple):
    """What a client of a stream gets."""

    id: str  # the last that the stream gave, as `Last-Event-ID` takes it
    name: str  # "message" if the frame names none
    data: bytes


def encode_event(data: bytes, name: str = "", *, id: int | None = None, newline: bytes = b"\n") -> bytes:
    """One frame. `data` must hold no line break, and compact JSON never does."""
    head = b"" if id is None else b"id: %d%b" % (id, newline)
    if name:
        head += b"event: %b%b" % (name.encode(), newline)
    return b"".join((head, b"data: ", data, newline, newline))


class FrameTooLargeError(ValueError):
    """A frame passed a limit. The framer that raised this is of no further use."""


class Framer:
    """Bytes in, frames out, in linear time however the bytes are split.

    `id` and `retry` fields only matter to a client that reconnects, so they are left to `EventReader`.
    """

    __slots__ = ("_after_cr", "_at_start", "_data", "_event", "_limit", "_lines", "_partial", "_size")

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()  # a line whose end has not come
        self._lines: list[bytes] = []
        self._size = 0
        self._event = b""
        self._data: list[bytes] = []
        self._at_start = True
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that this chunk completes."""
        if self._lines or self._partial:
            if (blank := _BLANK_LINE.search(chunk)) is None:
                return self._read_lines(chunk)
            # Only the frame that was split needs the slow way.
            return self._read_lines(chunk[: blank.end()]) + self.feed(chunk[blank.end() :])
        if not 0 < len(chunk) <= self._limit:
            return self._read_lines(chunk)
        frames: list[Frame] = (_USUAL_FRAMES_WITH_CR if 0x0D in chunk else _USUAL_FRAMES).findall(chunk)
        rest = b"" if frames[-1][2] else frames.pop()[0]
        if frames:
            self._at_start = self._after_cr = False
        return frames + self._read_lines(rest) if rest else frames

    def _read_lines(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        lines, data = self._lines, self._data
        for line in self._whole_lines(chunk):
            lines.append(line)
            self._size += len(line)
            field = line.rstrip(b"\r\n")
            if self._at_start:
                field, self._at_start = field.removeprefix(BOM_UTF8), False
            if not field:
                frames.append(self._take_frame())
                continue
            name, _, value = field.partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
            elif name == b"event":
                self._event = value.removeprefix(b" ")
        if lines or self._partial:
            self._check_limits()
        return frames

    def finish(self) -> Frame | None:
        """What is left when the stream ends with no blank line.

        The standard discards it, but some servers end that way, and so do saved captures.
        """
        if self._partial:
            self._partial += b"\n"
            line, self._partial = bytes(self._partial), bytearray()
            if frames := self.feed(line):  # nothing but a byte order mark
                return line[:-1], *frames[0][1:]
            self._lines[-1] = line[:-1]
        return self._take_frame() if self._lines else None

    def take_unfinished(self) -> bytes:
        """Give back the bytes of the frame that has begun, as if they had not been fed."""
        raw = self._take_frame()[0] + self._partial
        self._partial.clear()
        self._at_start, self._after_cr = raw.startswith(BOM_UTF8), raw.startswith(b"\n")
        return raw

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        # Unlike str.splitlines, this splits at exactly the standard's three line endings.
        lines = chunk.splitlines(keepends=True)
        if not lines:
            return lines
        if self._after_cr and lines[0] == b"\n":  # the second half of a CRLF
            self._lines.append(lines.pop(0))
            self._size += 1
        last = chunk[-1]
        self._after_cr = last == 0x0D
        unfinished = None if last == 0x0A or self._after_cr else lines.pop()
        if lines and self._partial:
            lines[0] = b"".join((self._partial, lines[0]))
            self._partial.clear()
        if unfinished:
            self._partial += unfinished
        return lines

    def _take_frame(self) -> Frame:
        lines, data = self._lines, self._data
        if self._size > self._limit or len(lines) > MAX_FRAME_LINES:
            self._check_limits()
        frame = b"".join(lines), self._event, b"\n".join(data) if data else None
        lines.clear()
        data.clear()
        self._event, self._size = b"", 0
        return frame

    def _check_limits(self) -> None:
        if self._size + len(self._partial) > self._limit:
            raise FrameTooLargeError(f"a frame is longer than {self._limit:,} bytes")
        if len(self._lines) > MAX_FRAME_LINES:
            raise FrameTooLargeError(f"a frame has more than {MAX_FRAME_LINES:,} lines")


class EventReader:
    """Bytes in, whole events out. A frame that the stream leaves unfinished is never given."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._framer = Framer(limit)
        self._id = ""

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        events = []
        for raw, name, data in self._framer.feed(chunk):
            if ids := _ID_FIELD.findall(raw.removeprefix(BOM_UTF8)):
                self._id = ids[-1].decode(errors="replace")
            if data is not None:
                events.append(ServerEvent(self._id, name.decode(errors="replace") or "message", data))
        return events


async def read_events(
    chunks: AsyncIterable[bytes], limit: int = MAX_FRAME_BYTES
) -> AsyncIterator[ServerEvent]:
    """The events of a response, given as `response.content.iter_any()`. Raises FrameTooLargeError."""
    reader = EventReader(limit)
    async for chunk in chunks:
        for event in reader.feed(chunk):
            yield event
