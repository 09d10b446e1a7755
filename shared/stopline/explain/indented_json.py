"""Events that were indented over many lines, as `jq` leaves them, put back on one line each."""

import re

from stopline.json_values import parse_json

# An object on its own or in an array: its opening line, its inner lines, and its closing line if it has one.
_OBJECT = re.compile(
    rb"(?m)^(?:\[ *+\n++)?(?P<indent>[ \t]{0,8}+)(?P<object>\{ *+\n(?:(?P=indent)[ \t][^\n]*+\n| *+\n)*+"
    rb"(?P<closed>(?P=indent)\})?)(?:,|\s*+\])?"
)


def on_one_line(text: bytes) -> tuple[bytes, bool]:
    """The text with as many lines as before, and whether it ends inside an object."""
    if b"{\n" not in text and b"{ " not in text:
        return text, False
    unfinished = False

    def joined(found: re.Match[bytes]) -> bytes:
        nonlocal unfinished
        unfinished = not found["closed"] and text.find(b"\n", found.end()) < 0
        event = parse_json(found["object"]) if found["closed"] else None
        if not isinstance(event, dict) or "type" not in event:
            return found[0]
        line = re.sub(rb"\n\s*+", b"", found["object"])  # no string in JSON holds a line break
        before = text.count(b"\n", found.start(), found.start("object"))
        return b"\n" * before + line + b"\n" * (found[0].count(b"\n") - before)

    return _OBJECT.sub(joined, text), unfinished
