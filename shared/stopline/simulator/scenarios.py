"""How a URL names what the simulator is to do: a job, and the faults that it meets."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from stopline.simulator.scripts import COMPOSED, SCRIPTS, Script

FORMS = {
    "NAME-xN": "plays NAME for the tag's first N requests, then answers",
    "NAME,OPTION=VALUE": "narrows NAME: at, times, for, wait, key, model, unless_model, cycle, id",
    "job-N[+NAME...]": "has the agent run `sh ./tool.sh 1` to `sh ./tool.sh N`, then answers",
    "tokens-N[-MS]": 'streams N deltas, "word0 " onwards, MS milliseconds apart',
    "tool+SCENARIO": "has the agent run `sh ./tool.sh` once, then plays SCENARIO",
    "child+SCENARIO": "has the agent start a subagent, plays SCENARIO to that, and answers the agent",
}
EACH_STEP = "each"

_NUMBER = "[0-9]{1,7}"
_SCENARIO = re.compile(rf"(child\+)?(?:(tool\+)|job-({_NUMBER})(?:\+(?=.)|$))?(.*)", re.DOTALL)
_FAULT = re.compile(rf"(tokens-({_NUMBER})(?:-({_NUMBER}))?|\w+)(?:-x({_NUMBER}))?")


class PlannedFault(NamedTuple):
    """What is played in place of the job's next response, and when."""

    name: str
    script: Script | None  # None: it is composed for each request
    at: int | str | None = None  # a step, EACH_STEP, or None for any request
    times: int | None = None
    seconds: float | None = None
    wait: int | None = None
    key: str | None = None
    model: str | None = None
    unless_model: str | None = None
    cycle: int = 1
    id: str = ""

    def applies(self, step: int, key: str, model: str) -> bool:
        return (
            self.at in (None, EACH_STEP, step)
            and self.key in (None, key)
            and (self.model is None or self.model in model)
            and (self.unless_model is None or self.unless_model not in model)
        )


class Scenario(NamedTuple):
    faults: tuple[PlannedFault, ...]
    steps: int | None  # the tool calls of a job; its answer is one step more
    tool: bool
    child: bool


def parse_scenario(text: str) -> Scenario:
    parts = _SCENARIO.fullmatch(text)
    assert parts  # every group is optional
    child, tool, job, faults = parts.groups()
    steps = int(job) if job else None
    names = faults.split("+") if faults or not job else []
    return Scenario(tuple(_fault(name, steps or 0, text) for name in names), steps, bool(tool), bool(child))


def listing() -> str:
    """Every scenario with what the provider does in it, one a line."""
    summaries = {name: script.summary for name, script in SCRIPTS.items()} | COMPOSED | FORMS
    return "".join(f"{name:<19}{summary}\n" for name, summary in summaries.items())


def _fault(text: str, steps: int, scenario: str) -> PlannedFault:
    head, *options = text.split(",")
    parts = _FAULT.fullmatch(head)
    if not parts or not (parts[2] or parts[1] in SCRIPTS or parts[1] in COMPOSED):
        known = ", ".join([*SCRIPTS, *COMPOSED, *FORMS])
        raise ValueError(f"The simulator has no scenario {scenario[:100]!r}. It knows: {known}.")
    name, tokens, pause, times = parts.groups()
    script = (
        Script(text="", tokens=int(tokens), pause=int(pause or 0) / 1000) if tokens else SCRIPTS.get(name)
    )
    fault = PlannedFault(name, script, times=int(times) if times else None)
    fault = fault._replace(**dict(_option(option, steps) for option in options))
    if fault.wait is not None and fault.times is None and fault.seconds is None:
        return fault._replace(seconds=fault.wait)  # the provider keeps its word
    return fault


def _option(text: str, steps: int) -> tuple[str, Any]:
    def step(value: str) -> int | str:
        if value == EACH_STEP:
            return value
        return steps + 1 if value == "answer" else _whole(value, 1, steps + 1)

    readers: dict[str, Callable[[str], object]] = {
        "at": step,
        "times": _whole,
        "for": _whole,
        "wait": _whole,
        "cycle": lambda value: _whole(value, 1),
        **dict.fromkeys(("key", "model", "unless_model", "id"), str),
    }
    name, _, value = text.partition("=")
    if name not in readers or not value:
        raise ValueError(
            f"{text[:100]!r} is not OPTION=VALUE with one of these options: {', '.join(readers)}."
        )
    try:
        return "seconds" if name == "for" else name, readers[name](value)
    except ValueError as error:
        raise ValueError(f"In {text[:100]!r}, {error}.") from None


def _whole(text: str, least: int = 0, most: int = 9_999_999) -> int:
    if not re.fullmatch(_NUMBER, text) or not least <= int(text) <= most:
        raise ValueError(f"the value must be a whole number from {least} to {most}")
    return int(text)
