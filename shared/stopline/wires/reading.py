"""Reading one response: bytes in; out come the bytes that are safe to pass on, and any fault."""

from codecs import BOM_UTF8

import orjson

from stopline.json_values import parse_json
from stopline.sse import MAX_FRAME_BYTES, Frame, Framer, FrameTooLargeError, encode_event
from stopline.verdict import Kind
from stopline.wires.faults import MAX_ERROR_BYTES, Fault, fault_in_body, fault_in_event, is_readable
from stopline.wires.gemini import Gemini
from stopline.wires.json_array import ArrayFramer
from stopline.wires.large_frames import LargeFrames
from stopline.wires.outline import LARGE_JSON_BYTES, Outline
from stopline.wires.wire import CONTENT, ERROR, QUIET, OwnError, Wire

MAX_QUIET_BYTES = MAX_FRAME_BYTES  # so also the largest response that is not a stream
MAX_QUIET_FRAMES = 100_000

_SSE_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")


class Reading:
    """Only whole frames come out, so that an error frame can always follow them.

    A response that is not a stream comes out at its end, if it is not an error. With no wire,
    only an HTTP error can be read.
    """

    def __init__(self, wire: Wire | None, status: int = 200, content_type: str = "") -> None:
        self.fault: Fault | None = None
        self.progress = 0  # frames with content so far
        self.recognised = True  # false for a body that is no stream, JSON or web page
        self.wire = wire
        self._error_status = status if status >= 400 else None
        self._framer: Framer | ArrayFramer | None = None
        self._large: LargeFrames | None = None  # takes the framer's place once a frame may be large
        self._outline: Outline | None = None  # of a large body
        self._undecided = self.wire is not None and self._error_status is None
        self._body = bytearray()
        self._body_whole = False
        self._quiet_bytes = self._quiet_frames = 0
        if self._undecided and content_type[:17].lower() == "text/event-stream":
            self._framer, self._undecided = Framer(), False

    @property
    def streaming(self) -> bool:
        return self._framer is not None

    @property
    def whole(self) -> bool:
        if self.fault is not None or self.wire is None:
            return False
        if isinstance(self._framer, ArrayFramer) and not self._framer.closed:
            return False
        return self.wire.whole and not self.wire.owes_usage if self._framer else self._body_whole

    def feed(self, chunk: bytes) -> bytes:
        if self.fault is not None:
            return b""
        self._quiet_bytes += len(chunk)
        if self._framer is None:
            chunk = self._collect(chunk)
        passed = b""
        if self._framer is not None:
            try:
                passed = self._read_frames((self._large or self._framer).feed(chunk))
            except FrameTooLargeError as error:
                self._refuse(str(error))
        if self._quiet_bytes > LARGE_JSON_BYTES:
            self._expect_large()
        if self._quiet_frames > MAX_QUIET_FRAMES:
            self._refuse(f"more than {MAX_QUIET_FRAMES:,} frames in a row held no content")
        return passed

    def finish(self) -> bytes | bytearray:
        """The response ended as HTTP says it should. Returns the last bytes to pass on."""
        if self.fault is not None:
            return b""
        if self._framer is None:
            return self._finish_body()
        last = (self._large or self._framer).finish()
        passed = self._read_frames([last]) if last and _is_complete(last) else b""
        if not self.whole:
            self.fault = self.fault or Fault(kind=Kind.TRUNCATED, detail="the stream was cut short")
        return passed if self.whole else b""

    def break_off(self, detail: str) -> None:
        """The connection broke or went silent. That is no fault once the ending has come."""
        if self._error_status is not None:
            self._finish_body()
        elif not self.whole:
            self.fault = self.fault or Fault(kind=Kind.NETWORK, detail=detail)

    def error_frame(self, own: OwnError) -> bytes:
        """An error of the relay's own, framed to follow what has been passed on."""
        assert self.wire is not None
        error = orjson.dumps(self.wire.error_body(own))
        if isinstance(self._framer, ArrayFramer):
            return (b",\r\n" if self._framer.elements else b"[") + error
        return encode_event(error, self.wire.error_event)

    def _expect_large(self) -> None:
        if self._quiet_bytes > MAX_QUIET_BYTES:
            self._refuse(
                f"more than {MAX_QUIET_BYTES >> 20} MiB came in one frame or body, or with no content"
            )
        elif self._framer is not None:
            self._large = self._large or LargeFrames(self._framer)
        elif self._outline is None and self._error_status is None and is_readable(self._body):
            self._outline = Outline()
            self._outline.feed_all(bytes(self._body))

    def _collect(self, chunk: bytes) -> bytes:
        """Gather a body. If it turns out to be a stream after all, return it for framing."""
        self._body += chunk
        if self._outline is not None:
            self._outline.feed_all(chunk)
        if self._error_status is not None and len(self._body) > MAX_ERROR_BYTES:
            self.fault = Fault(bytes(self._body[:MAX_ERROR_BYTES]), self._error_status, oversized=True)
        if not self._undecided:
            return b""
        # ChatGPT's backend names no content type, and Gemini's array is application/json.
        start = bytes(self._body[:1024]).removeprefix(BOM_UTF8).lstrip()
        if start.startswith(_SSE_STARTS):
            self._framer = Framer()
        elif start.startswith(b"[") and isinstance(self.wire, Gemini):
            self._framer = ArrayFramer()
        self._undecided = self._framer is None and len(start) < 6 and len(self._body) < 1024
        if self._framer is None:
            return b""
        chunk = bytes(self._body)
        self._body.clear()
        return chunk

    def _read_frames(self, frames: list[Frame]) -> bytes:
        wire = self.wire
        assert wire is not None
        passed = []
        for raw, name, data in frames:
            try:
                event = orjson.loads(data) if data and data != b"[DONE]" else _bare_object(raw)
            except orjson.JSONDecodeError:
                event = parse_json(data or b"")
            if type(event) is not dict:
                sign = QUIET if data is None else ERROR if name == b"error" else wire.read_text(data)
            elif name == b"error" or ("error" in event and wire.reports_error(event)):
                sign = ERROR
            else:
                if name and "type" not in event:  # as the Anthropic SDK reads it
                    event["type"] = name.decode(errors="replace")
                sign = wire.read(event)
            if sign is CONTENT:
                self.progress += 1
                self._quiet_bytes = self._quiet_frames = 0
            elif sign is QUIET:
                self._quiet_frames += 1
            else:
                self.fault = fault_in_event(wire, sign, event, data or raw, raw)
                break
            passed.append(raw)
        return b"".join(passed)

    def _finish_body(self) -> bytes | bytearray:
        body, self._body = self._body, bytearray()
        if self._error_status is not None or self.wire is None:
            self.fault = self.fault or Fault(bytes(body), self._error_status)
            return b""
        self.recognised = is_readable(body)
        text = self._outline.text if self._outline and not self._outline.lacks_fields else body
        self.fault = fault_in_body(self.wire, text) if self.recognised else None
        self._body_whole = self.fault is None
        return body if self._body_whole else b""

    def _refuse(self, reason: str) -> None:
        detail = f"the response passed a limit: {reason}"
        self.fault = self.fault or Fault(kind=Kind.SERVER_ERROR, detail=detail, oversized=True)


def _bare_object(raw: bytes) -> object:
    """Gemini writes a mid-stream error as plain JSON, with no `data:` before it."""
    return parse_json(raw) if raw.lstrip().startswith(b"{") else None


def _is_complete(frame: Frame) -> bool:
    """Whether a frame that no blank line closed was at least sent in full."""
    _, _, data = frame
    return data is None or data.strip() == b"[DONE]" or parse_json(data) is not None
