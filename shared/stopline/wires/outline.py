"""Shortening large JSON as it arrives. Parsing all of it in one call would hold up every other request.

A wire reads only a few small fields near the top: the type, the ending, an error, the usage and ids.
The bulk is images, logprobs and tools, which lie deeper, in long strings and long lists.
"""

import re
from itertools import accumulate

LARGE_JSON_BYTES = 512 << 10
_LONGEST_STRING_BYTES = 4096
# How much of a list or object is kept, by its depth. The unit is a mark: a bracket, a comma or a string.
_MOST_MARKS = {1: 40_000, 2: 16_000, 3: 4_000, 4: 512, 5: 32, 6: 16, 7: 16, 8: 16, 9: 16, 10: 0}
_MORE_MARKS_THAN_ANY_OUTLINE = 2 * _MOST_MARKS[1]
_DEEPEST_NEEDED_OBJECT = 3  # down to a choice or a candidate, any field may be one that a wire reads

_DEPTH_CHANGE = {b"[": 1, b"{": 1, b"]": -1, b"}": -1}
_TOKEN = re.compile(rb'["\[\]{},]|[^"\[\]{},]++')
_ALL_BUT_QUOTES_AND_BRACKETS = bytes(set(range(256)) - set(b'"[]{}'))
_BRACKETS_AS_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_SMALLEST_BLOCK_BYTES = 16


class Outline:
    """`text` is the same JSON without the ends of its long strings and lists, and without its deepest parts.

    It is cut short if the JSON was. What is left out is only checked for where it ends.
    If `lacks_fields`, the JSON has a shape that no provider is known to send, and must be parsed whole.
    """

    def __init__(self) -> None:
        self.text = bytearray()
        self.lacks_fields = False
        self._marks = 0  # kept so far
        self._open: list[tuple[bytes, int]] = []  # each kept bracket that is open, and `_marks` at it
        self._skipped_depth = 0  # the open brackets, counting from one whose rest is being left out
        self._in_string = False
        self._string_start = 0  # in `text`
        self._backslash = b""  # the last piece ended in the middle of an escape

    def feed(self, piece: bytes) -> int:
        """If the outermost list or object ends in this piece, stop there and return the place. Else 0."""
        carried = len(self._backslash)
        piece = self._backslash + piece
        plain = _without_escaped_quotes(piece)
        self._backslash = b"\\" if plain.endswith(b"\\") else b""
        plain = plain.removesuffix(self._backslash)
        at, block_size = 0, len(plain)
        while at < len(plain) and self._marks < _MORE_MARKS_THAN_ANY_OUTLINE:  # else it is not JSON
            if self._in_string:
                after_quote = plain.find(b'"', at) + 1
                end = after_quote or len(plain)
                self._take_string(memoryview(piece)[at:end], closes=bool(after_quote))
                at = end
            elif self._skipped_depth and block_size >= _SMALLEST_BLOCK_BYTES:
                # Blocks grow until one holds the closing bracket, and then shrink to close in on it.
                if self._skip_block(plain[at : at + block_size]):
                    at, block_size = at + block_size, block_size * 2
                else:
                    block_size //= 4
            elif token := _TOKEN.match(plain, at):
                self._take_token(token[0])
                at, block_size = token.end(), _SMALLEST_BLOCK_BYTES
                if token[0] in (b"]", b"}") and not self._open:
                    self._backslash = b""
                    return at - carried
        return 0

    def feed_all(self, piece: bytes) -> None:
        """For a body, which is broken if anything but white space follows its JSON."""
        if end := self.feed(piece):
            self.text += piece[end:]

    def _skip_block(self, plain: bytes) -> bool:
        """Pass over these bytes with no step in Python for each, unless what is left out ends in them."""
        parts = plain.translate(None, _ALL_BUT_QUOTES_AND_BRACKETS).replace(b'""', b"").split(b'"')
        brackets = b"".join(parts[::2])  # every other part lies in a string
        changes = memoryview(brackets.translate(_BRACKETS_AS_DEPTH_CHANGES)).cast("b")
        depths = list(accumulate(changes, initial=self._skipped_depth))
        if 0 in depths:
            return False
        self._skipped_depth, self._in_string = depths[-1], len(parts) % 2 == 0
        return True

    def _take_string(self, part: memoryview, *, closes: bool) -> None:
        self._in_string = not closes
        if self._skipped_depth:
            return
        text, start = self.text, self._string_start
        text += part[: start + _LONGEST_STRING_BYTES - len(text)]
        if closes and len(text) - start == _LONGEST_STRING_BYTES:
            # An error's first words give its verdict. A cut at a space splits no escape, character or key.
            text[max(text.rfind(b" ", start), start) + 1 :] = b'..."'

    def _take_token(self, token: bytes) -> None:
        change = _DEPTH_CHANGE.get(token, 0)
        if token == b'"':
            self._in_string, self._string_start = True, len(self.text)
        if self._skipped_depth:
            self._skipped_depth += change
            if self._skipped_depth:
                return
        if change or token in (b'"', b","):
            self._marks += 1
        if change > 0:
            self._open.append((token, self._marks))
        elif change < 0 and self._open:
            self._open.pop()
        before_member = change > 0 or token == b","
        if before_member and self._open:
            self._skip_rest_if_long()
        if not (self._skipped_depth and token == b","):
            self.text += token

    def _skip_rest_if_long(self) -> None:
        (bracket, marks_before), depth = self._open[-1], len(self._open)
        if self._marks - marks_before >= _MOST_MARKS[depth]:
            self._skipped_depth = 1
            self.lacks_fields |= bracket == b"{" and depth <= _DEEPEST_NEEDED_OBJECT


def _without_escaped_quotes(piece: bytes) -> bytes:
    """As many bytes, in which every quote opens or closes a string."""
    return piece.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in piece else piece
