"""A tool call's input and result, as the record and the policy take them."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import orjson

from stopline.agents.json_lines import compact_json
from stopline.json_values import Object
from stopline.runs.observations import ToolStarted

# The arguments that say by themselves what a call does, the most telling first.
_TELLING = ("command", "cmd", "pattern", "file_path", "filePath", "path", "url", "query", "description")


class ToolNames(NamedTuple):
    """An agent's names for the tools that the policy treats apart."""

    long: tuple[str, ...]  # a shell or a wait, which has no default time limit
    subagents: tuple[str, ...] = ()

    def started(self, call: str, name: str, arguments: Object, descendant: str | None = None) -> ToolStarted:
        subagent, shown, whole = name in self.subagents, input_line(arguments), json_hash(arguments)
        return ToolStarted(call, subagent, descendant, name, shown, whole, subagent or name in self.long)


def input_line(arguments: Mapping[str, object]) -> str:
    """For people: the command, the path, or else compact JSON."""
    telling = next((text for key in _TELLING if isinstance(text := arguments.get(key), str) and text), None)
    return telling or compact_json(arguments)


def json_hash(value: object) -> int:
    """Equal for equal values, within one process."""
    if isinstance(value, str):
        return hash(value)
    try:
        return hash((orjson.dumps(value, option=orjson.OPT_SORT_KEYS),))
    except orjson.JSONEncodeError:  # a lone surrogate, or a huge number
        return hash((json.dumps(value, sort_keys=True),))
