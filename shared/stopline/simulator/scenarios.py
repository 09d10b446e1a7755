"""What the simulator can be asked to do, and how a URL names it."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

ANSWER = "The answer is 42."
_HALF_ANSWER = "The answer "


class Ending(Enum):
    """What follows a script's text."""

    FINISH = auto()
    REFUSE = auto()
    CLOSE = auto()  # HTTP ends properly, but the wire's last frames never come
    RESET = auto()
    SILENCE = auto()
    PINGS = auto()
    ERROR_FRAME = auto()
    # These three take the place of the whole answer.
    HTTP_ERROR = auto()
    ERROR_AS_200 = auto()
    PROXY_PAGE = auto()


class Script(NamedTuple):
    """One response, on any wire."""

    summary: str
    ending: Ending = Ending.FINISH
    text: str | None = None  # None: the content never begins
    error: str = ""  # a row of errors.ERRORS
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
    "refusal": Script("ends properly with no text, as a content filter does", Ending.REFUSE, ""),
    **{name: Script(summary, Ending.HTTP_ERROR, error=name) for name, summary in _HTTP_ERRORS.items()},
    "html_502": Script("answers with a proxy's HTML error page", Ending.PROXY_PAGE),
    "error_200": Script(
        "answers 200 with the overloaded error as its JSON body", Ending.ERROR_AS_200, error="overloaded"
    ),
    "inband_first": Script(
        "streams an overloaded error before any content", Ending.ERROR_FRAME, error="overloaded"
    ),
    "inband_quota": Script("streams a quota error before any content", Ending.ERROR_FRAME, error="quota"),
    "inband_mid": Script(
        "streams two words, then an overloaded error", Ending.ERROR_FRAME, _HALF_ANSWER, "overloaded"
    ),
    "truncated": Script(
        "streams two words, then ends the response with no last frame", Ending.CLOSE, _HALF_ANSWER
    ),
    "reset": Script("streams two words, then drops the connection", Ending.RESET, _HALF_ANSWER),
    "stall_first": Script("goes silent before any content", Ending.SILENCE),
    "stall": Script("streams two words, then goes silent", Ending.SILENCE, _HALF_ANSWER),
    "pings": Script("streams two words, then nothing but keep-alives", Ending.PINGS, _HALF_ANSWER),
}

FORMS = {
    "NAME-xN": "plays NAME for the tag's first N requests, then answers",
    "tokens-N[-MS]": 'streams N deltas, "word0 " onwards, MS milliseconds apart',
    "tool+SCENARIO": "has the agent run `sh ./tool.sh` once, then plays SCENARIO",
    "child+SCENARIO": "has the agent start a subagent, plays SCENARIO to that, and answers the agent",
}

_SCENARIO = re.compile(
    r"(?P<child>child\+)?(?P<tool>tool\+)?"
    r"(?P<name>tokens-(?P<tokens>[0-9]{1,7})(?:-(?P<pause>[0-9]{1,7}))?|\w+)"
    r"(?:-x(?P<times>[0-9]{1,7}))?"
)


class Scenario(NamedTuple):
    name: str
    script: Script
    times: int | None = None
    tool: bool = False
    child: bool = False


def parse_scenario(text: str) -> Scenario:
    parts = _SCENARIO.fullmatch(text)
    if parts and parts["tokens"]:
        script = Script(
            FORMS["tokens-N[-MS]"],
            text="",
            tokens=int(parts["tokens"]),
            pause=int(parts["pause"] or 0) / 1000,
        )
    elif parts and parts["name"] in SCRIPTS:
        script = SCRIPTS[parts["name"]]
    else:
        known = ", ".join([*SCRIPTS, *FORMS])
        raise ValueError(f"The simulator has no scenario {text[:100]!r}. It knows: {known}.")
    times = int(parts["times"]) if parts["times"] else None
    return Scenario(parts["name"], script, times, bool(parts["tool"]), bool(parts["child"]))


def listing() -> str:
    """Every scenario with what the provider does in it, one a line."""
    summaries = {name: script.summary for name, script in SCRIPTS.items()} | FORMS
    return "".join(f"{name:<17}{summary}\n" for name, summary in summaries.items())
