"""A request's JSON body, read one field at a time, so that a large prompt is never parsed whole."""

import json
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import msgspec

from stopline.json_values import Object, objects_in, parse_json

Piece: TypeAlias = bytes | bytearray | memoryview

# These find where each value lies and build none of them: five times as fast as parsing, with no copy.
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_UNREADABLE = (ValueError, RecursionError)
_LARGEST_LENIENT_BYTES = 4 << 20
# The fields in which the wires nest their own objects. Others hold a tool's data, which may be anything.
_NESTING = frozenset(
    (
        *("content", "output", "source", "file", "parts", "fileData", "file_data", "functionResponse"),
        *("tools", "tool", "tool_changes", "definition", "add", "replace"),
        *("container", "environment", "skills", "input_image_mask"),
    )
)


class RequestBody:
    """A body that is not a JSON object has no fields, and is not `readable`."""

    __slots__ = ("_fields", "readable")

    def __init__(self, body: bytes | bytearray) -> None:
        self.readable = True
        try:
            self._fields = _FIELDS.decode(body)
        except _UNREADABLE:
            # Agents that cut a text in the middle of an emoji send a lone surrogate, which msgspec refuses.
            whole = parse_json(bytes(body)) if len(body) <= _LARGEST_LENIENT_BYTES else None
            self.readable = isinstance(whole, dict)
            fields = whole.items() if isinstance(whole, dict) else ()
            self._fields = {name: msgspec.Raw(json.dumps(value).encode()) for name, value in fields}

    def get(self, name: str) -> object:
        raw = self._fields.get(name)
        return None if raw is None else parse_json(bytes(raw))

    def objects(self, name: str) -> Iterator[Object]:
        """The objects in a list, and those that the wire nests in them. One item is parsed at a time."""
        items: Iterable[object]
        try:
            items = (parse_json(bytes(raw)) for raw in _ITEMS.decode(self._fields.get(name, b"[]")))
        except _UNREADABLE:
            items = [self.get(name)]
        for item in items:
            yield from _nested_objects(item)

    def with_field(self, name: str, value: str) -> list[Piece]:
        """The same body with one field set, as pieces that share its memory."""
        pieces: list[Piece] = []
        for field, raw in (self._fields | {name: msgspec.Raw(json.dumps(value).encode())}).items():
            pieces += (b"%b%b:" % (b"," if pieces else b"{", json.dumps(field).encode()), memoryview(raw))
        return [*pieces, b"}"]


def _nested_objects(value: object) -> Iterator[Object]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        for found in [value] if type(value) is dict else objects_in(value):
            yield found
            waiting += [found[name] for name in _NESTING.intersection(found)]


def ids_in(objects: Iterable[Object], *fields: str) -> Iterator[str]:
    """The texts in these fields, each of which may also be a list of them."""
    for found in objects:
        for value in map(found.get, fields):
            yield from (
                text for text in (value if type(value) is list else [value]) if text and type(text) is str
            )
