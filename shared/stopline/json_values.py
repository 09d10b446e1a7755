"""Reading JSON that another program wrote. A value of the wrong type reads as an empty one."""

import json
import re
from itertools import islice
from typing import Any, TypeAlias

import orjson

Object: TypeAlias = dict[str, Any]


def parse_json(data: bytes | bytearray) -> object:
    """The value, or None if this is not JSON or is nested too deeply to read."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        if data == b"[DONE]":
            return None
    # Models do emit lone surrogates, and servers NaN or half a character. orjson refuses those;
    # the SDKs do not, so a closing frame that holds one must still close its stream.
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def has_more_values_than(most: int, data: bytes) -> bool:
    """Told without parsing, which would take some hundred bytes for each value. Keys count as values."""
    if len(data) <= most:
        return False
    # Stepping over each escape of a long string would hold the GIL several times as long.
    plain = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    values = re.finditer(rb'"[^"]*+"?|[\]}]|[\w.+-]++', plain)
    return next(islice(values, most, None), None) is not None


def object_at(value: object, key: str) -> Object:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def text_at(value: object, key: str) -> str:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else ""


def number_at(value: Object, key: str) -> float | None:
    """A count, a wait or an epoch, so never negative or out of all proportion."""
    found = value.get(key)
    if isinstance(found, bool) or not isinstance(found, int | float):
        return None
    return found if 0 <= found < 1e15 else None


def count_at(value: Object, key: str) -> int | None:
    return None if (found := number_at(value, key)) is None else int(found)


def status_at(value: Object, key: str) -> int | None:
    """An HTTP error status."""
    found = value.get(key)
    return found if isinstance(found, int) and 400 <= found <= 599 else None


def objects_in(value: object) -> list[Object]:
    return [item for item in value if type(item) is dict] if type(value) is list else []
