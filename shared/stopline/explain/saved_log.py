"""A saved log as blocks of whole lines, without what an editor or a CI page added to them."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import IO, NamedTuple

from stopline.explain.indented_json import on_one_line

BLOCK_SIZE = 1 << 18
LONGEST_BLOCK = 4 << 20  # a longer line comes in pieces
LARGEST_EVENT = 16 << 20  # of one that is indented over many lines

_DATE_AND_TIME = rb"\d\d\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9}+)?+(?:Z|[+-]\d\d:?\d\d)?+"
_STAMP = rb"(?:\xef\xbb\xbf)?+%b(?: \d\d[OE][ +]| |$)" % _DATE_AND_TIME  # GitLab's names the stream too
_PREFIXES = [
    re.compile(rb"\n" + prefix, re.MULTILINE)
    for prefix in (
        rb"[^\t\n{]{1,200}+\t[^\t\n]{1,200}+\t" + _STAMP,  # `gh run view --log`
        _STAMP,
        rb"\[(?:%b|\d\d:\d\d:\d\d(?:\.\d{1,9})?)\] ?" % _DATE_AND_TIME,  # Jenkins, TeamCity
        rb"\d\d:\d\d:\d\d(?: {1,2}|$)",
        rb"[\w.-]{1,60}-\d{1,3} {1,40}\| ?",  # Docker Compose
    )
]
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")


class Block(NamedTuple):
    text: bytes
    first_line: int
    raw: bytes  # the same lines with their timestamps

    def time_of(self, line: int) -> datetime | None:
        return _time_in(self.raw.split(b"\n", line - self.first_line + 1)[line - self.first_line])

    def cut_at(self, at: int) -> "tuple[Block, Block]":
        """`at` is the start of a line in `text`."""
        lines = self.text.count(b"\n", 0, at)
        raw_rest = self.raw.split(b"\n", lines)[-1]
        before = Block(self.text[:at], self.first_line, self.raw.removesuffix(raw_rest))
        return before, Block(self.text[at:], self.first_line + lines, raw_rest)

    def last_time(self) -> datetime | None:
        return next(filter(None, map(_time_in, reversed(self.raw.rsplit(b"\n", 20)[-20:]))), None)


def blocks(file: IO[bytes]) -> Iterator[Block]:
    """Raises ValueError if the file is not text."""
    line, plain, raw = 1, b"", b""
    for more_plain, more_raw in _without_additions(file):
        plain, raw = plain + more_plain, raw + more_raw
        text, inside_an_event = on_one_line(plain)
        if not inside_an_event or len(plain) > LARGEST_EVENT:
            yield Block(text, line, raw)
            line, plain, raw = line + raw.count(b"\n"), b"", b""
    if raw:
        yield Block(text, line, raw)


def _without_additions(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Some lines without their timestamps and colours, and the same lines as they are."""
    raw = file.read(BLOCK_SIZE).removeprefix(BOM_UTF8)
    if raw.count(b"\0", 0, 1024) > 2:
        raise ValueError("it is not UTF-8 text: if it is UTF-16 or compressed, convert it first")
    while raw:
        if b"\n" in raw or b"\r" not in raw:
            raw += file.readline(LONGEST_BLOCK)
        else:
            raw = raw.replace(b"\r", b"\n")
        text = raw.replace(b"\r\n", b"\n") if b"\r" in raw else raw
        text = _COLOUR.sub(b"", text) if b"\x1b" in text else text
        text = text.replace(_NO_BREAK_SPACE, b" ") if b"\xa0" in text else text  # copied from a web page
        for prefix in _PREFIXES:
            if prefix.search(b"\n" + text[:2048] + b"\n" + text[text.rfind(b"\n", 0, -1) + 1 :][:512]):
                text = prefix.sub(b"\n", b"\n" + text)[1:]
        yield text, raw
        raw = file.read(BLOCK_SIZE)


def _time_in(line: bytes) -> datetime | None:
    if found := re.search(_DATE_AND_TIME, line[:512] + line[-512:]):
        with suppress(ValueError):
            return datetime.fromisoformat(found[0].decode()).replace(tzinfo=None)
    return None
