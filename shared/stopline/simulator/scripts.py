"""The responses that the simulator can play, whatever the wire."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from stopline.simulator.replies.base import FinishReason, RequestedCall

ANSWER = "The answer is 42."
_HALF_ANSWER = "The answer "


class ScriptEnd(Enum):
    """What follows a script's text and tool call."""

    FINISH = auto()
    CLOSE = auto()  # HTTP ends properly, but the wire's last frames never come
    RESET = auto()
    SILENCE = auto()
    PINGS = auto()
    BLANK_DELTAS = auto()
    ERROR_FRAME = auto()
    # These take the place of the whole answer.
    HTTP_ERROR = auto()
    ERROR_AS_200 = auto()
    PROXY_PAGE = auto()
    PAYLOAD = auto()


class StoredPayload(NamedTuple):
    """A response that a user stored. With no status, the body is an error frame in a stream."""

    status: int | None
    headers: dict[str, str]
    body: str


class Script(NamedTuple):
    """One response."""

    summary: str = ""
    ending: ScriptEnd = ScriptEnd.FINISH
    text: str | None = None  # None: the text never begins
    error: str = ""  # a row of errors.ERRORS
    reason: FinishReason = FinishReason.DONE
    call: RequestedCall | None = None
    wait: int | None = None  # the seconds that the error announces
    payload: StoredPayload | None = None
    tokens: int | None = None  # so many numbered words, in place of the text
    pause: float = 0.0

    def deltas(self) -> Iterator[str]:
        if self.tokens is not None:
            return (f"word{number} " for number in range(self.tokens))
        return iter(re.findall(r"\S+ ?", self.text or ""))


_HTTP_ERRORS = {
    "auth": "rejects the key",
    "quota": "says that the quota or balance is spent",
    "payment": "answers 402",
    "usage_limit": "says that the plan resets in five hours",
    "model": "does not know the model",
    "overflow": "says that the prompt is too long",
    "bad_request": "rejects the request as malformed",
    "rate_limit": "answers 429 and asks for a wait of one second",
    "overloaded": "answers 529 or 503",
    "server": "answers 500",
}

SCRIPTS = {
    "ok": Script(f'answers "{ANSWER}"', text=ANSWER),
    "decoy_api_error": Script(
        "answers with words that look like an agent's error line", text="API Error: 404 Not Found"
    ),
    "decoy_quota": Script(
        "answers with words that look like a spent quota",
        text="Usage limit reached. Model not found: x. 429 insufficient_quota",
    ),
    "decoy_json": Script(
        "answers with words that look like an error body",
        text='{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}',
    ),
    "empty": Script("ends properly with no text", text=""),
    "refusal": Script(
        "ends properly with no text, as a content filter does", text="", reason=FinishReason.FILTERED
    ),
    **{name: Script(summary, ScriptEnd.HTTP_ERROR, error=name) for name, summary in _HTTP_ERRORS.items()},
    "html_502": Script("answers with a proxy's HTML error page", ScriptEnd.PROXY_PAGE),
    "error_200": Script(
        "answers 200 with the overloaded error as its JSON body", ScriptEnd.ERROR_AS_200, error="overloaded"
    ),
    "inband_first": Script(
        "streams an overloaded error before any content", ScriptEnd.ERROR_FRAME, error="overloaded"
    ),
    "inband_quota": Script("streams a quota error before any content", ScriptEnd.ERROR_FRAME, error="quota"),
    "inband_mid": Script(
        "streams two words, then an overloaded error", ScriptEnd.ERROR_FRAME, _HALF_ANSWER, "overloaded"
    ),
    "truncated": Script(
        "streams two words, then ends the response with no last frame", ScriptEnd.CLOSE, _HALF_ANSWER
    ),
    "reset": Script("streams two words, then drops the connection", ScriptEnd.RESET, _HALF_ANSWER),
    "stall_first": Script("goes silent before any content", ScriptEnd.SILENCE),
    "stall": Script("streams two words, then goes silent", ScriptEnd.SILENCE, _HALF_ANSWER),
    "pings": Script("streams two words, then nothing but keep-alives", ScriptEnd.PINGS, _HALF_ANSWER),
    "blank": Script("streams nothing but empty and blank deltas, for ever", ScriptEnd.BLANK_DELTAS, ""),
    "safety": Script(
        "streams two words, then is stopped by a content filter",
        text=_HALF_ANSWER,
        reason=FinishReason.FILTERED,
    ),
}

# What these play depends on the conversation, or on an option.
COMPOSED = {
    "output_limit": "streams the next part of a long answer, and stops at the output limit",
    "loop": "asks for the same tool call again, until a message says that it is repeating itself",
    "endless_loop": "asks for the same tool call again, whatever it is told",
    "bad_arguments": "asks for a tool call whose arguments the tool does not take",
    "bad_call_loop": "asks for such a call again, until a message says that it is repeating itself",
    "hung_tool": "has the agent run a command that never ends",
    "cut_after_call": "streams the step's tool call, then ends the response with no last frame",
    "payload": "sends the response that was stored under `id`",
}
