"""Durations as people write and read them: `90s`, `15m`, `1h30m`."""

import math
import re

_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_TERM = rf"({_NUMBER})\s*+([a-z]++)\s*+"


def parse_duration(text: str) -> float:
    """Seconds. A bare number is seconds, as for `timeout` and `sleep`; `none` is infinity."""
    written = text.strip().lower()
    if written == "none":
        return math.inf
    if re.fullmatch(_NUMBER, written):
        written += "s"
    terms = re.findall(_TERM, written) if re.fullmatch(f"(?:{_TERM})+", written) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f"{text[:40]!r} is not a duration: write one like 90s, 15m or 1h30m, or none")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in terms)
    if seconds == 0:
        raise ValueError(f"{text[:40]!r} is no time at all: write none to lift a limit")
    return seconds


def format_duration(seconds: float) -> str:
    """The two largest units, rounded."""
    if math.isinf(seconds):
        return "none"
    if seconds < 10:
        return f"{round(seconds, 1 if seconds >= 1 else 3):g}s"
    for large, small in ("dh", "hm", "ms"):
        whole, rest = divmod(round(seconds / _UNITS[small]), round(_UNITS[large] / _UNITS[small]))
        if round(seconds) >= _UNITS[large]:
            return f"{whole}{large}{rest}{small}" if rest else f"{whole}{large}"
    return f"{round(seconds)}s"
