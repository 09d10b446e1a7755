"""What the relay needs to know of a provider wire. No I/O, and no judgement of failures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from stopline.json_values import Object
from stopline.verdict import Kind
from stopline.wires.request import RequestBody
from stopline.wires.tokens import Tokens, openai_tokens


class Sign(Enum):
    """What one frame says about its stream."""

    QUIET = auto()  # preamble, a ping, or a delta that is blank
    CONTENT = auto()  # the model got further; an event that we don't know counts too
    ERROR = auto()
    GAVE_UP = auto()  # the provider ended the answer early and sent no error


# Looking a member up on its enum, several times for each frame, shows in a profile of the relay.
QUIET, CONTENT, ERROR, GAVE_UP = Sign


def is_blank(value: object) -> bool:
    """A model that is stuck can send empty deltas, or white space, for ever."""
    return not value or (type(value) is str and value.isspace())


def holds_error(event: Object) -> bool:
    """Some servers put a null or all-blank `error` in every healthy response."""
    error = event.get("error")
    return bool(error) and (type(error) is not dict or any(error.values()))


def is_flat_error(event: Object) -> bool:
    """Whether an object that holds no answer is an error with no `error` field: vLLM's, Z.ai's, MiniMax's."""
    if event.get("object") == "error" or event.get("success") is False:
        return True
    if type(base := event.get("base_resp")) is dict and base.get("status_code"):
        return True
    codes = map(event.get, ("code", "status", "status_code", "statusCode"))
    return any(type(code) is int and 400 <= code <= 599 for code in codes)


class OwnError(NamedTuple):
    """A failure in the relay's own words."""

    status: int
    kind: Kind
    message: str

    def fields(self) -> Object:
        """As OpenAI's error object. The classifier knows these codes."""
        return {
            "message": self.message,
            "type": "server_error",
            "param": None,
            "code": f"stopline_{self.kind}",
        }


class Wire(ABC):
    """An instance follows one response. `whole` turns true at the wire's own ending."""

    name: ClassVar[str]
    key_header: ClassVar[str] = "authorization"
    error_event: ClassVar[str] = "error"  # the name of an error frame
    overloaded_status: ClassVar[int] = 503
    typed_events: ClassVar[bool] = False

    def __init__(self, request: RequestBody | None = None) -> None:
        self.whole = False
        self.owes_usage = False  # the request asked for a last frame with the usage, which has not come
        self.usage: object = None  # as the provider last gave it
        self.stored_ids: list[str] = []  # what a later request may name, and only this provider account has
        self._finished: dict[int, bool] = {}

    @staticmethod
    @abstractmethod
    def serves(path: str) -> bool:
        """Whether a POST to this path speaks this wire."""

    @staticmethod
    @abstractmethod
    def runs_tools(request: RequestBody) -> bool:
        """Whether the request lets the provider act by itself, so that a replay could act twice."""

    @staticmethod
    @abstractmethod
    def named_state(request: RequestBody) -> Iterator[str]:
        """The ids of what the request needs from the provider's storage, which another account lacks."""

    def tokens(self) -> Tokens:
        return openai_tokens(self.usage)

    @abstractmethod
    def read(self, event: Object) -> Sign:
        """Take the next event."""

    def reports_error(self, event: Object) -> bool:
        """Where events have types, an `error` in any other event is its own affair: a failed tool, say."""
        return holds_error(event) and not (
            self.typed_events and "error" not in str(event.get("type", "error"))
        )

    def read_text(self, data: bytes) -> Sign:
        """Take a frame whose data is not a JSON object."""
        return QUIET

    def _note_choice(self, index: object, finished: bool) -> None:
        """Where a request can ask for several answers, the stream is whole once each has finished."""
        if type(index) is not int or not 0 <= index < 128:  # no provider allows more
            index = 0
        if finished or index not in self._finished:
            self._finished[index] = finished
            self.whole = all(self._finished.values())

    @staticmethod
    def error_in(event: Object) -> Object:
        """An event that was read as an error, in the shape of this wire's HTTP errors."""
        return event

    @staticmethod
    def error_body(error: OwnError) -> Object:
        """An error of the relay's own, fit for both an HTTP body and a frame."""
        return {"error": error.fields()}
