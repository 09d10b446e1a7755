"""A line of JSON too long to hold, such as a tool's 50 MB of output or an image.

The line goes to a temporary file, and only its outline is parsed: the same JSON with a reference
in place of each long string.
"""

import codecs
import json
from collections.abc import Iterator
from typing import Any

from stopline.agents.dialect import LongText
from stopline.agents.spool import Spool
from stopline.patterns import compiled
from stopline.runs.observations import MAX_ANSWER

LONG_STRING = 1 << 12
SIZE_LIMIT = 1 << 30
OUTLINE_LIMIT = 16 << 20
_BLOCK = 1 << 20
_REFERENCE = "\0stopline:"
_STRING_BODY = r'(?s)(?:[^"\\]++|\\.)*+'
_UP_TO_A_LONG_STRING = rf'(?s)(?:[^"]++|"(?:[^"\\]|\\.){{0,{LONG_STRING}}}+")*+'
_WHOLE_ESCAPES = (
    r"(?s)(?:[^\\]++|\\u[dD][89abAB]..(?:\\u....|(?=[^\\]|\\[^u]))|\\u(?![dD][89abAB])....|\\[^u])*+"
)


class LongLine:
    def __init__(self) -> None:
        self._line = Spool()
        self._size = 0
        self._outline = bytearray()
        self._unread = b""  # the end of the last chunk, which means nothing without the next
        self._string_at: int | None = None
        self._room = 4 * MAX_ANSWER  # for the starts of all its long strings

    def feed(self, chunk: bytes) -> None:
        """Raises OSError if it is too long to keep."""
        if self._size > SIZE_LIMIT:
            raise OSError("the line is over 1 GiB")
        self._line.add(chunk)
        self._size += len(chunk)
        self._scan(self._unread + chunk)

    def _scan(self, data: bytes) -> None:
        text, base, at = data.decode("latin-1"), self._size - len(data), 0
        while len(self._outline) <= OUTLINE_LIMIT:
            pattern = _UP_TO_A_LONG_STRING if self._string_at is None else _STRING_BODY
            end = found.end() if (found := compiled(pattern).match(text, at)) else at
            if self._string_at is None:
                self._outline += data[at:end]
                if len(text) - end <= 2 * LONG_STRING + 2 and not _closed(text, end):
                    self._unread = data[end:]
                    return
                self._string_at = base + end + 1
            elif text[end : end + 1] == '"':
                self._outline += json.dumps(f"{_REFERENCE}{self._string_at}:{base + end}").encode()
                self._string_at = None
            else:
                self._unread = data[end:]
                return
            at = end + 1
        self._unread = b""

    def parse(self) -> Any:
        """Raises ValueError if it is no JSON, or has too much structure even without its long strings."""
        if self._unread or self._string_at is not None or len(self._outline) > OUTLINE_LIMIT:
            raise ValueError("not a whole line of JSON")
        return json.loads(self._outline.decode(errors="replace"), object_hook=self._resolve)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._line)

    def close(self) -> None:
        self._line.close()

    def _resolve(self, fields: dict[str, Any]) -> dict[str, Any]:
        for key, value in fields.items():
            if isinstance(value, str) and (span := compiled(rf"{_REFERENCE}(\d+):(\d+)").fullmatch(value)):
                fields[key] = self._text(int(span[1]), min(int(span[2]), self._size))
        return fields

    def _text(self, start: int, end: int) -> str:
        kept = min(end - start, _BLOCK, max(self._room, LONG_STRING))
        self._room -= kept
        head = "".join(self._unescaped(start, start + kept))
        if kept == end - start:
            return head
        text = LongText(head)
        text.whole = self._unescaped(start, end)
        return text

    def _unescaped(self, start: int, end: int) -> Iterator[str]:
        rest = ""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        for block in self._line.between(start, end):
            text = rest + decoder.decode(block)
            cut = found.end() if (found := compiled(_WHOLE_ESCAPES).match(text)) else 0
            rest = text[cut:]
            try:
                yield json.loads(f'"{text[:cut]}"', strict=False)
            except ValueError:  # an escape that JSON does not have
                yield text[:cut]


def _closed(text: str, quote: int) -> bool:
    """Whether the string that opens at `quote` also ends within `text`."""
    found = compiled(_STRING_BODY).match(text, quote + 1)
    return quote < len(text) and found is not None and text[found.end() : found.end() + 1] == '"'
