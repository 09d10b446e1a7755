"""The building blocks of every section of the config."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stopline.durations import parse_duration
from stopline.urls import base_url


class Section(BaseModel):
    """A table whose first unknown key is refused at once, however many more it has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError("should be a table or object, with keys and values")
        for key in table:
            if key not in cls.model_fields:
                near = difflib.get_close_matches(key[:64].lower(), cls.model_fields, n=1)
                advice = f"did you mean {near[0]!r}?" if near else f"known: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key[:64]!r} ({advice})")
        return table


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", text):
        raise ValueError("a name is at most 64 letters, digits, '_', '.' and '-'")
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("should be the name of an environment variable, not its value")
    return text


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+(:[0-9]+)?|\[[0-9A-Fa-f:.]+\](:[0-9]+)?", text):
        raise ValueError("should be a host's name, like stopline.example.com, with no scheme, path or '*'")
    return text


def local_path(written: str) -> Path:
    if "\0" in written:
        raise ValueError("holds a NUL character")
    try:
        return Path(written).expanduser()
    except RuntimeError:
        raise ValueError(f"starts with {written.partition('/')[0]}, which is nobody's home") from None


T = TypeVar("T")
OneOrMore = Annotated[
    tuple[T, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
Host = Annotated[str, AfterValidator(_host)]
Name = Annotated[str, AfterValidator(_name)]
Variable = Annotated[str, AfterValidator(_variable)]
HttpUrl = Annotated[str, AfterValidator(base_url)]
Duration = Annotated[float, BeforeValidator(lambda written: parse_duration(str(written)))]
Count = Annotated[int, Field(ge=1, strict=True)]
