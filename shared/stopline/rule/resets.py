"""A reset that a sentence names by the clock or the calendar, as in "resets 3pm (Europe/Paris)"."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stopline.patterns import compiled

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
# The only short names that Gemini CLI's en-US clock prints. Elsewhere it prints an offset, as in GMT-3.
_OFFSETS = {"utc": 0, "gmt": 0, "z": 0, "ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5}
_OFFSETS |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10, "hdt": -9}

_LEAD = r"(?:resets?|again|retry|regain access|renews?|until):?\s(?:(?:at|on|after):?\s)?"
_DATE = (
    r"(?:(?P<year>\d{4})-)?(?P<month>\d\d)-(?P<day>\d\d)"
    rf"|(?P<month_name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?\s(?P<named_day>\d\d?)(?:st|nd|rd|th)?\b"
    r"(?:,?\s(?P<named_year>\d{4}))?"
    rf"|(?P<weekday>{'|'.join(_WEEKDAYS)})(?:[a-z]{{0,3}}day)?\b|today|(?P<tomorrow>tomorrow)"
)
_TIME = (
    r"(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d{1,9})?)?)?"
    r"(?:\s?(?P<half>[ap])m\b)?"
)
_ZONE = (
    r"(?P<place>[a-z]{2,20}(?:/[\w+-]{1,30}){1,2})"
    rf"|(?:(?P<zone_name>{'|'.join(_OFFSETS)})\b)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_RESET = rf"(?i){_LEAD}(?=\w)(?:{_DATE})?(?:(?:T|,?\s(?:at\s)?)?{_TIME})?\s?\(?(?:{_ZONE})"
_EPOCH = r"(?i)(?:limit reached\||resets?(?:[ _]?at)?\W{1,3})(1\d{9})(?:\d{3})?\b"
_JUST_PASSED = timedelta(minutes=5)
_SHORTEST_WAIT = timedelta(seconds=5)


def epoch_in_prose(text: str, now: float) -> float | None:
    if stamp := compiled(_EPOCH).search(text):
        return float(stamp[1])
    for found in compiled(_RESET).finditer(text):
        if found["hour"] or found["month"] or found["month_name"]:
            try:
                return _epoch(found, now)
            except (ValueError, OverflowError, OSError, ZoneInfoNotFoundError):  # no such day, hour or place
                return None
    return None


def _epoch(found: re.Match[str], now: float) -> float | None:
    zone = _zone(found)
    # The agents write the local time with "AM" or a month's name. A server's bare 21:00 could be anywhere.
    if zone is None and not (found["half"] or found["month_name"]):
        return None
    present = datetime.fromtimestamp(now, zone)
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    clock = time(hour, int(found["minute"] or 0), int(found["second"] or 0), tzinfo=zone)
    for day in _possible_days(found, present.date()):
        reset = datetime.combine(day, clock)
        if reset > present:
            return reset.timestamp()
        # "7:30" is also printed for 7:30:40. Who asks again at 7:30:05 must not wait until tomorrow.
        if not found["second"] and present - reset < _JUST_PASSED:
            return max(reset + timedelta(minutes=1), present + _SHORTEST_WAIT).timestamp()
        if present - reset < _JUST_PASSED:
            break
    return None


def _possible_days(found: re.Match[str], today: date) -> list[date]:
    if found["month"] or found["month_name"]:
        month = int(found["month"] or _MONTHS.index(found["month_name"].lower()) + 1)
        day, year = int(found["day"] or found["named_day"]), found["year"] or found["named_year"]
        # With no year, a date is next year's only around New Year. Otherwise the message is an old one.
        return [date(int(year) if year else today.year + (today.month - month > 9), month, day)]
    if found["tomorrow"]:
        return [today + timedelta(days=1)]
    days = [today + timedelta(days=ahead) for ahead in range(-1, 8)]
    weekday = (found["weekday"] or "").lower()
    return [day for day in days if weekday in ("", _WEEKDAYS[day.weekday()])]


def _zone(found: re.Match[str]) -> tzinfo | None:
    if found["place"]:
        return ZoneInfo(found["place"])
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        return timezone(-offset if found["sign"] == "-" else offset)
    if found["zone_name"]:
        hours = _OFFSETS[found["zone_name"].lower()]
        return timezone(timedelta(hours=hours)) if hours else UTC
    return None
