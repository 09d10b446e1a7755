"""Cutting large JSON down as it arrives. Parsing it whole would hold up every other request."""

import re
from itertools import accumulate

LARGE_JSON_BYTES = 512 << 10
_LONGEST_TEXT_BYTES = 4096
# How many tokens of a list or object are kept, by its depth. Endings and usage lie in the first four levels.
_MOST_TOKENS = (1 << 16, 1 << 15, 1 << 13, 1 << 11, 1 << 9, 64, 16, 16, 16, 16, 0)

_STEPS = {b"[": 1, b"{": 1, b"]": -1, b"}": -1}
_TOKEN = re.compile(rb'["\[\]{},]|[^"\[\]{},]++')
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_SHORTEST_LEAP_BYTES = 16


class Outline:
    """`text` is the same JSON without its long texts, its depths, and the ends of its long lists.

    It is cut short if the JSON was. What is left out is only checked for where it ends.
    """

    def __init__(self) -> None:
        self.text = bytearray()
        self._opened_at: list[int] = []  # for each one that is open and kept, the tokens before it
        self._tokens = 0
        self._skipped_depth = 0  # from 1, in a list or object whose rest is left out
        self._string_at: int | None = None  # where in `text` the open string began
        self._backslash = b""

    def feed(self, piece: bytes) -> int:
        """If the outermost list or object ends in this piece, stop there and return the place. Else 0."""
        carried, at, leap = len(self._backslash), 0, len(piece)
        plain = piece = self._backslash + piece
        if b"\\" in piece:  # without these two escapes, every quote begins or ends a string
            plain = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._backslash = b"\\" if plain.endswith(b"\\") else b""
        plain = plain.removesuffix(self._backslash)
        while at < len(plain) and self._tokens < _MOST_TOKENS[0]:  # only what is not JSON gets that far
            if self._string_at is not None:
                end = plain.find(b'"', at) + 1
                self._take_string(memoryview(piece)[at : end or len(plain)], self._string_at, ends=bool(end))
                at = end or len(plain)
                continue
            if self._skipped_depth and leap >= _SHORTEST_LEAP_BYTES:
                at, leap = (at + leap, leap * 2) if self._leap(plain[at : at + leap]) else (at, leap // 4)
            elif token := _TOKEN.match(plain, at):
                self._take(token[0])
                at, leap = token.end(), _SHORTEST_LEAP_BYTES
                if _STEPS.get(token[0]) == -1 and not self._opened_at:
                    self._backslash = b""
                    return at - carried
        return 0

    def feed_all(self, piece: bytes) -> None:
        if end := self.feed(piece):
            self.text += piece[end:]

    def _leap(self, plain: bytes) -> bool:
        """Pass over these bytes with no step in Python for each, unless what is left out ends in them."""
        parts = plain.translate(None, _NOT_MARKS).replace(b'""', b"").split(b'"')
        steps = memoryview(b"".join(parts[::2]).translate(_AS_STEPS)).cast("b")
        depths = list(accumulate(steps, initial=self._skipped_depth))
        if 0 in depths:
            return False
        self._skipped_depth, self._string_at = depths[-1], None if len(parts) % 2 else 0
        return True

    def _take_string(self, part: memoryview, start: int, *, ends: bool) -> None:
        if not self._skipped_depth:
            self.text += part[: start + _LONGEST_TEXT_BYTES - len(self.text)]
            if ends and len(self.text) - start == _LONGEST_TEXT_BYTES:
                self.text[start:] = b'"..."'
        if ends:
            self._string_at = None

    def _take(self, token: bytes) -> None:
        opened_at, step = self._opened_at, _STEPS.get(token, 0)
        if token == b'"':
            self._string_at = len(self.text)
        if self._skipped_depth:
            self._skipped_depth += step
            if self._skipped_depth:
                return
        self._tokens += bool(step) or token in b'",'
        if step > 0:
            opened_at.append(self._tokens)
        elif step < 0 and opened_at:
            opened_at.pop()
        if (step > 0 or token == b",") and opened_at:  # between two members
            self._skipped_depth = int(self._tokens - opened_at[-1] >= _MOST_TOKENS[len(opened_at)])
        if not (self._skipped_depth and token == b","):
            self.text += token
