"""Checks the value of an option, given as text or as a Python value. Each raises ValueError."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from stopline.durations import parse_duration

MAX_ATTEMPTS = 100
_QUOTED_OR_OPERATOR = r"""(?s)'[^']*'|"(?:\\.|[^"\\])*+"|\\.|(?P<operator>[|&;<>\n])"""


def as_text(value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise ValueError(f"expected text, not {type(value).__name__}")
    return text


def plain_name(value: object) -> str:
    if not (name := as_text(value).strip()) or name.startswith("-") or not name.isprintable():
        raise ValueError(f"{name[:40]!r} is not a name")
    return name


def path(value: object) -> Path:
    if not (text := as_text(value)) or "\0" in text:
        raise ValueError(f"{text[:40]!r} is not a path")
    return Path(text)


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "yes", "false", "0", "no"):
        raise ValueError(f"{word[:40]!r} is neither true nor false")
    return word in ("true", "1", "yes")


def duration(value: object) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        return parse_duration(as_text(value))
    if not seconds > 0:
        raise ValueError(f"{value} is no time at all")
    return seconds


def count(value: object) -> int:
    digits = str(value).strip().replace("_", "")
    if not digits.isdecimal() or len(digits) > 18 or not int(digits):
        raise ValueError(f"{str(value)[:40]!r} is not a whole number of at least 1")
    return int(digits)


def attempts(value: object) -> int:
    if (number := count(value)) > MAX_ATTEMPTS:
        raise ValueError(f"{number} is over the limit of {MAX_ATTEMPTS}")
    return number


def gateway_address(value: object) -> str:
    from stopline.gateway_api import gateway_url

    return gateway_url(as_text(value))


def command_words(value: object) -> tuple[str, ...]:
    """Text is split as a shell would split it, but no shell ever runs it."""
    if isinstance(value, os.PathLike):
        value = [value]
    if not isinstance(value, str | bytes) and isinstance(value, Sequence):
        words: tuple[str, ...] = tuple(map(as_text, value))
    else:
        text = as_text(value).replace("\r\n", "\n").strip()
        text = re.sub(_QUOTED_OR_OPERATOR, _for_shlex, text)
        try:
            words = tuple(shlex.split(text))
        except ValueError as error:
            raise ValueError(f"cannot split the command: {str(error).lower()}") from None
    if not words or not words[0]:
        raise ValueError("the command is empty")
    return words


def _for_shlex(part: re.Match[str]) -> str:
    """shlex knows neither a continued line nor an operator."""
    if part["operator"]:  # taken for arguments, they would let the check `true && false` pass
        raise ValueError(f"no shell runs this command, so {part[0]!r} cannot work: write sh -c '...'")
    return "" if part[0] == "\\\n" else part[0]


def environment(value: Mapping[str, object]) -> dict[str, str]:
    for name, each in value.items():
        if not isinstance(each, str | os.PathLike):
            raise ValueError(f"env: {name} must be text, not {type(each).__name__}")
    return {name: as_text(each) for name, each in value.items()}


def variables(value: object) -> tuple[tuple[str, str], ...]:
    if isinstance(value, Mapping):
        value = ",".join(f"{name}={source}" for name, source in value.items())
    pairs = [[name.strip() for name in pair.split("=")] for pair in as_text(value).split(",")]
    if not all(len(pair) == 2 and all(name.isidentifier() for name in pair) for pair in pairs):
        # It is not repeated here, since it may be a key.
        raise ValueError("write VAR=OTHER_VAR, with the name of a variable and not its value")
    return tuple((name, source) for name, source in pairs)


def fallback_values(
    pairs: Sequence[tuple[str, str]], environ: Mapping[str, str]
) -> tuple[str, dict[str, str]]:
    for name, source in pairs:
        if not environ.get(source):
            # What does not look like a variable's name may be the key itself.
            shown = source if source.isupper() else f"the variable named for {name}"
            raise ValueError(f"the fallback's variable is missing: {shown} is not set, or is empty")
    return ",".join(map("=".join, pairs)), {name: environ[source] for name, source in pairs}
