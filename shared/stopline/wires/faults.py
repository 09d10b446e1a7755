"""Why a response is not whole, and how that shows in an event or in a body that is no stream."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import NamedTuple

import orjson

from stopline.json_values import parse_json
from stopline.rule.classifier import classify_provider_failure, verdict_for
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.verdict import Kind, Verdict
from stopline.wires.wire import ERROR, GAVE_UP, Sign, Wire, holds_error, is_flat_error

MAX_ERROR_BYTES = 1 << 20
_PADDING = re.compile(rb"(?:%b)?\s*+" % BOM_UTF8)
_ANSWER_FIELDS = ("choices", "content", "output", "candidates")


class Fault(NamedTuple):
    """Why a response is not whole: the provider's report, or else what we saw ourselves."""

    report: bytes = b""
    status: int | None = None  # set if the report came as an HTTP error
    frame: bytes = b""  # set if it came as a frame
    kind: Kind | None = None
    detail: str = ""
    oversized: bool = False

    def verdict(self, headers: Mapping[str, str] | None = None) -> Verdict:
        if self.kind is not None:
            return verdict_for(self.kind, self.detail)
        signal = terminal_signal_from_payload(self.report, status=self.status, headers=headers)
        return classify_provider_failure(signal)


def fault_in_event(wire: Wire, sign: Sign, event: object, data: bytes, frame: bytes = b"") -> Fault:
    """For an event that was read as ERROR or GAVE_UP."""
    if sign is GAVE_UP:
        return Fault(kind=Kind.TRUNCATED, detail="the provider abandoned the answer and sent no error")
    error = wire.error_in(event) if type(event) is dict else event
    if type(error) is dict and holds_error(error) and not _suits_the_rule(data):
        error = {"error": error["error"]}  # the trouble is most often in the answer beside it
    if error is not event:
        try:
            data = json.dumps(error).encode()
        except RecursionError:
            data = b""
    frame = bytes(frame) if len(frame) <= MAX_ERROR_BYTES else b""  # too long to search for secrets
    return Fault(data[:MAX_ERROR_BYTES], frame=frame, oversized=len(data) > MAX_ERROR_BYTES)


def is_readable(body: bytes | bytearray) -> bool:
    """Whether the body is JSON, a web page or nothing. Any other may be in a format that was asked for."""
    return _first_byte(body) in (b"{", b"[", b"<", b"")


def fault_in_body(wire: Wire, body: bytes | bytearray) -> Fault | None:
    """For a readable body that came with a status of success."""
    if not (first := _first_byte(body)):
        return Fault(kind=Kind.EMPTY, detail="the response had no body")
    if first == b"<":  # to an SDK that asked for a stream, this would be an empty answer
        return Fault(kind=Kind.SERVER_ERROR, detail="a web page came in place of an answer")
    text = body[len(BOM_UTF8) :] if body.startswith(BOM_UTF8) else body
    event = parse_json(text)
    if event is None and not _is_too_deep(text):
        return Fault(kind=Kind.TRUNCATED, detail="the response's JSON is cut short or broken")
    if type(event) is list and event:
        event = event[0]
    if type(event) is not dict:
        return None
    failed = holds_error(event) or (not any(map(event.get, _ANSWER_FIELDS)) and is_flat_error(event))
    sign = ERROR if failed else wire.read(event)
    return fault_in_event(wire, sign, event, bytes(body)) if sign in (ERROR, GAVE_UP) else None


def is_error(body: bytes) -> bool:
    """For a body that speaks no wire. Routers answer embeddings, too, with an error in a 200."""
    return type(event := parse_json(body)) is dict and holds_error(event)


def _suits_the_rule(data: bytes) -> bool:
    """It reads as mere text what is very long, or holds -Infinity or half an emoji."""
    try:
        return len(data) <= MAX_ERROR_BYTES and bool(orjson.loads(data))
    except orjson.JSONDecodeError:
        return False


def _first_byte(body: bytes | bytearray) -> bytes:
    """After any byte order mark and white space. Stripping those would copy a large body."""
    start = _PADDING.match(body)
    at = start.end() if start else 0
    return bytes(body[at : at + 1])


def _is_too_deep(text: bytes | bytearray) -> bool:
    """Whether the JSON could not be read for its nesting alone, which proves no fault."""
    try:
        json.loads(text)
    except (RecursionError, ValueError) as error:
        return isinstance(error, RecursionError)
    return False
