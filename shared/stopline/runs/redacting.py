"""Redacts a record or any part of one. A text is redacted unless it is named here, so a new field is safe."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar, cast

from stopline.redaction import Redactor

T = TypeVar("T")

# An answer may hold example keys on purpose, and of stderr the end says most.
_BY_FIELD: dict[str, Callable[[Redactor, str], str]] = {
    "answer": Redactor.mask_known,
    "stderr": Redactor.tail,
    "agent_stated": Redactor.stated,
}


def redacted(value: T, redactor: Redactor) -> T:
    """A copy with every text redacted and bounded, through dataclasses, tuples, lists and dicts."""
    return cast(T, _redacted(value, redactor, ""))


def _redacted(value: Any, redactor: Redactor, field: str) -> Any:
    if isinstance(value, Enum) or not value:
        return value
    if isinstance(value, str):
        return _BY_FIELD.get(field, Redactor.detail)(redactor, value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {part.name: getattr(value, part.name) for part in fields(value)}
        return replace(value, **{name: _redacted(part, redactor, name) for name, part in parts.items()})
    if isinstance(value, dict):
        return {_redacted(key, redactor, ""): _redacted(item, redactor, "") for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_redacted(item, redactor, field) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value
