"""Reading the agents' own settings files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from stopline.patterns import compiled

_STRING_OR_COMMENT = r'("(?:[^"\\]|\\.)*+")|//.*|/\*(?s:.*?)\*/'


def read(file: str | Path) -> str:
    """Empty if the file cannot be read, or is a pipe, whose content is the agent's to read."""
    try:
        return Path(file).read_text("utf-8-sig", "replace") if Path(file).is_file() else ""
    except OSError:
        return ""


def home_of(environment: Mapping[str, str]) -> str:
    return environment.get("HOME") or os.path.expanduser("~")  # noqa: PTH111  # `Path.home` can raise


def setting(layers: Iterable[str], *path: str, comments: bool = False) -> object:
    """Each layer is the text of a JSON file."""
    return last_value((parse(text, comments=comments) for text in layers if f'"{path[-1]}"' in text), *path)


def last_value(layers: Iterable[object], *path: str) -> object:
    """The last layer that has the setting wins."""
    found = None
    for value in layers:
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        found = found if value is None else value
    return found


def parse(text: str, *, comments: bool) -> object:
    from stopline.json_values import parse_json  # a text command starts without a JSON parser

    if comments:
        text = compiled(_STRING_OR_COMMENT).sub(r"\1", text)
    return parse_json(text.encode(errors="replace"))
