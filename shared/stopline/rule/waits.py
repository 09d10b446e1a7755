"""Announced waits, in seconds, from headers, body fields and prose."""

import math
from collections.abc import Mapping

from stopline.patterns import compiled

_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNITS |= {"秒": 1, "分": 60, "小": 3600}
_UNIT = (
    r"(?:milliseconds?|ms|sec(?:ond)?s?|s|min(?:ute)?s?|m|hours?|hrs?|h|days?|d|weeks?)(?![a-z])|秒|分钟|小时"
)
_PART = rf"(\d{{1,9}}(?:\.\d{{1,12}})?|an?(?= )|one(?= )) ?({_UNIT})"
_SPAN = rf"(?:{_PART}(?:\(s\))?,? ?(?:and )?){{1,4}}"
_PROSE = (
    r"(?:(?:again|retry|retrying|reset(?:s|ting)?|refresh(?:es)?|(?<!un)available|renews?) (?:in|after):?"
    r"|retry[-_ ]?(?:after|delay)\W{0,3}|wait(?: for)?|请在?|等待)"
    rf" ?(?:about |approximately |at least |another |less than |~)?({_SPAN})"
)
# Bedrock's "If you recently fixed this issue, try again after 5 minutes" promises nothing.
_IF_FIXED = r"if you (?:have )?(?:recently|already|just) [^.]{0,200}"
_PROSE_CUES = ("again", "retry", "reset", "refresh", "available", "renew", "wait", "请", "等待")
_RESET_CUES = ("again", "retry", "reset", "regain", "renew", "until", "reached|")
_FIRST_EPOCH = 1e9  # a "wait" of 31 years is a point in time
_FIRST_EPOCH_IN_MS = 1e11
_LAST_EPOCH_IN_MS = 1e15


def in_prose(text: str) -> float | None:
    """The wait in a sentence such as "Please try again in 9m38s"."""
    lowered = text.lower()
    if not any(map(lowered.__contains__, _PROSE_CUES)):
        return None
    found = compiled(_PROSE).search(compiled(_IF_FIXED).sub("", lowered) if "if you" in lowered else lowered)
    return _span(found[1]) if found else None


def until_named_reset(text: str, now: float) -> float | None:
    """The wait in a sentence such as "Try again at 7:30 AM"."""
    if not any(map(text.lower().__contains__, _RESET_CUES)) or not compiled(r"\d").search(text):
        return None
    from stopline.rule.resets import epoch_in_prose  # it loads zoneinfo, and resets are rare

    return until(epoch_in_prose(text, now), now)


def in_headers(headers: Mapping[str, object], now: float) -> float | None:
    """The wait that response headers announce. Their names are in lower case."""
    if (milliseconds := number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (value := headers.get("retry-after")) is not None:
        if (seconds := length(value, now)) is not None:
            return seconds
        # The server's own clock dates the wait, so that ours may be off.
        return until(value, _epoch(headers.get("date")) or now)
    # Other reset headers come with every response, whichever limit was hit.
    if headers.get("anthropic-ratelimit-unified-status") == "rejected":
        return until(headers.get("anthropic-ratelimit-unified-reset"), now)
    return None


def length(value: object, now: float) -> float | None:
    """A wait given as seconds, or with units as in "26s"."""
    if (seconds := number(value)) is not None:
        return seconds if seconds < _FIRST_EPOCH else until(seconds, now)
    if isinstance(value, str) and compiled(_SPAN).fullmatch(span := value.strip().lower()):
        return _span(span)
    return None


def until(point: object, now: float) -> float | None:
    """The time left until an epoch or a date. One that has passed announces nothing."""
    if (epoch := _epoch(point)) is None:
        return None
    seconds = epoch - now
    if seconds <= 0:
        return None
    # An hour that was announced just now is still an hour.
    return float(math.ceil(round(seconds, 3))) if seconds > 60 else round(seconds, 3)


def number(value: object) -> float | None:
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _LAST_EPOCH_IN_MS:
        return float(value)
    return None


def _span(text: str) -> float:
    seconds = 0.0
    for count, unit in compiled(_PART).findall(text):
        seconds += (1 if count.isalpha() else float(count)) * (_UNITS.get(unit[:3]) or _UNITS[unit[0]])
    return round(seconds, 3)


def _epoch(point: object) -> float | None:
    if (epoch := number(point)) is not None:
        return epoch / 1000 if epoch >= _FIRST_EPOCH_IN_MS else epoch
    if not isinstance(point, str) or len(point) > 64:
        return None
    from datetime import UTC, datetime
    from email.utils import parsedate_to_datetime  # 10 ms to import, and dates are rare

    try:
        date = datetime.fromisoformat(point) if point[:4].isdigit() else parsedate_to_datetime(point)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
