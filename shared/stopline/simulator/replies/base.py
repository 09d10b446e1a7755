"""What the replies of all wires share."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar, NamedTuple

import orjson

from stopline.json_values import Object
from stopline.simulator.errors import Vendor
from stopline.sse import encode_event


class FinishReason(Enum):
    DONE = auto()
    FILTERED = auto()
    OUTPUT_LIMIT = auto()


class TokenCounts(NamedTuple):
    """`input` includes the cached tokens. Only Anthropic's wire tells of cache writes."""

    input: int = 9
    output: int = 7
    cache_read: int = 0
    cache_write: int = 0


class RequestedCall(NamedTuple):
    """The model's request that the agent run a tool."""

    id: str
    name: str
    arguments: Object

    @property
    def encoded(self) -> str:
        return orjson.dumps(self.arguments).decode()


class Reply(ABC):
    """Writes one response. Its ids come from the conversation's length, so they can be foreseen."""

    vendor: ClassVar[Vendor]
    content_type: ClassVar[str] = "text/event-stream"
    keep_alive: ClassVar[bytes] = b": keep-alive\n\n"

    def __init__(self, model: str, turn: int, tokens: TokenCounts) -> None:
        self.model = model
        self.turn = turn
        self.tokens = tokens

    def preamble(self) -> bytes:
        return b""

    def open_text(self) -> bytes:
        return b""

    @abstractmethod
    def delta(self, text: str) -> bytes: ...

    def close_text(self, reason: FinishReason) -> bytes:
        return b""

    @abstractmethod
    def call(self, call: RequestedCall) -> bytes: ...

    @abstractmethod
    def finish(self, reason: FinishReason) -> bytes: ...

    @abstractmethod
    def fail(self, error: Object) -> bytes: ...

    def fail_with_text(self, text: str) -> bytes:
        """An error frame whose data is given, not composed."""
        return b"".join(b"data: %b\n" % line for line in text.encode().splitlines()) + b"\n"

    @abstractmethod
    def whole(self, text: str | None, call: RequestedCall | None, reason: FinishReason) -> Object:
        """The body of a response that is not streamed."""


def data_frame(value: Object) -> bytes:
    return encode_event(orjson.dumps(value))


def event_frame(type_: str, /, **fields: object) -> bytes:
    return encode_event(orjson.dumps({"type": type_, **fields}), type_)
