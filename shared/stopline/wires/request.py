"""A request's JSON body, read one field at a time, so that a large prompt is never parsed whole."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, TypeAlias

import msgspec

from stopline.json_values import Object, objects_in, parse_json

Piece: TypeAlias = bytes | bytearray | memoryview
_Text: TypeAlias = bytes | bytearray | msgspec.Raw

# These find where each value lies and build none of them: five times as fast as parsing, with no copy.
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_UNREADABLE = (ValueError, RecursionError)
_LARGEST_LENIENT_BYTES = 4 << 20
# No thread runs during one call of a parser, so each call gets no more than it can do in some 40 ms.
# Values are estimated from commas and brackets. Those in a text count too, which errs on the safe side.
MOST_SKIPPED_VALUES = 5_000_000
MOST_LISTED_VALUES = 1_500_000
MOST_PARSED_VALUES = 200_000
MOST_FIELDS = 10_000
_FEW_FIELDS_BYTES = 512 << 10
_SLICE_BYTES = 1 << 20
# The fields in which the wires nest their own objects. Others hold a tool's data, which may be anything.
_NESTING = frozenset(
    (
        *("content", "output", "source", "file", "parts", "fileData", "file_data", "functionResponse"),
        *("tools", "tool", "tool_changes", "definition", "add", "replace"),
        *("container", "environment", "skills", "input_image_mask"),
    )
)


class RequestBody:
    """A body that is not a JSON object has no fields, and is not `readable`.

    It turns `too_dense` once it, or a part that was asked for, has too many values to read. Such a part
    reads as missing, so whatever was concluded from the body then counts for nothing.
    """

    __slots__ = ("_fields", "readable", "too_dense")

    def __init__(self, body: bytes | bytearray) -> None:
        self.readable, self.too_dense = True, False
        try:
            self._fields = _FIELDS.decode(body) if len(body) <= _FEW_FIELDS_BYTES else _few_fields(body)
        except _TooDenseError:
            self._fields, self.readable, self.too_dense = {}, False, True
        except _UNREADABLE:
            # Agents that cut a text in the middle of an emoji send a lone surrogate, which msgspec refuses.
            whole = self._parse(body) if len(body) <= _LARGEST_LENIENT_BYTES else None
            if isinstance(whole, dict) and len(whole) > MOST_FIELDS:
                whole, self.too_dense = None, True
            self.readable = isinstance(whole, dict)
            fields = whole.items() if isinstance(whole, dict) else ()
            self._fields = {name: msgspec.Raw(json.dumps(value).encode()) for name, value in fields}

    def get(self, name: str) -> object:
        raw = self._fields.get(name)
        return None if raw is None else self._parse(raw)

    def objects(self, name: str) -> Iterator[Object]:
        """The objects in a list, and those that the wire nests in them. One item is parsed at a time."""
        items: Iterable[object]
        listed = self._fields.get(name, b"[]")
        if has_more_marks(MOST_LISTED_VALUES, listed, b","):
            self.too_dense = True
            return
        try:
            items = map(self._parse, _ITEMS.decode(listed))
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

    def _parse(self, raw: _Text) -> object:
        if len(raw) > MOST_PARSED_VALUES and has_more_marks(MOST_PARSED_VALUES, raw):
            self.too_dense = True
            return None
        return parse_json(bytes(raw))


class _TooDenseError(Exception):
    pass


class _FieldName(str):
    """msgspec calls a hook for a type that it does not know, and a hook can count."""


def _few_fields(body: bytes | bytearray) -> dict[str, msgspec.Raw]:
    if has_more_marks(MOST_SKIPPED_VALUES, body, b",[{\\"):
        raise _TooDenseError
    numbers = count(1)

    def counted(_: type, name: Any) -> _FieldName:
        if next(numbers) > MOST_FIELDS:
            raise _TooDenseError
        return _FieldName(name)

    fields = msgspec.json.decode(body, type=dict[_FieldName, msgspec.Raw], dec_hook=counted)
    return {str(name): raw for name, raw in fields.items()}


def has_more_marks(most: int, text: _Text, marks: bytes = b",[{") -> bool:
    """An estimate of whether JSON holds that many values, in calls that are each too short to notice."""
    view, found = memoryview(text), 0
    for start in range(0, len(view), _SLICE_BYTES):
        if found > most or found + len(view) - start <= most:
            break
        piece = bytes(view[start : start + _SLICE_BYTES])
        found += len(piece) - len(piece.translate(None, marks))
    return found > most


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
