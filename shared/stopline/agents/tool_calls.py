"""A tool call's input and result, as the record and the policy take them."""

import json
from collections.abc import Mapping

# The arguments that say by themselves what a call does, the most telling first.
_TELLING = ("command", "cmd", "pattern", "file_path", "filePath", "path", "url", "query", "description")


def input_line(arguments: Mapping[str, object]) -> str:
    """For people: the command, the path, or else compact JSON."""
    telling = next((text for key in _TELLING if isinstance(text := arguments.get(key), str) and text), None)
    return telling or json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


def json_hash(value: object) -> int:
    """Equal for equal values, within one process."""
    return hash(json.dumps(value, sort_keys=True))
