"""Finding known secrets in a text or a stream, even where escapes or colour codes hide them."""

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from stopline import known_secrets
from stopline.patterns import compiled

MASK = "[redacted]"

_Span: TypeAlias = tuple[int, int]

_WRAPPED_LINE = 60  # base64 tools break their lines after 60 to 76 characters
_FULL_LINE = rf"[A-Za-z0-9+/]{{{_WRAPPED_LINE}}}"
_ESC = r"(?:\x1b|\\\\{0,7}(?:u001[bB]|x1[bB]|033))"
# Every branch starts with a literal, which lets the search skip plain text quickly.
_ESCAPE = (
    r"\x1b\[[0-9;:]{0,32}[mK]|\\\\{0,7}(?:u001[bB]|x1[bB]|033)\[[0-9;:]{0,32}[mK]"
    r"|%(?:25)?([0-9a-fA-F]{2})|\\\\{0,7}(?:u([0-9a-fA-F]{4})|(/))"
    rf"|\n(?<={_FULL_LINE}\n)|\r\n(?<={_FULL_LINE}\r\n)|\\n(?<={_FULL_LINE}\\n)"
)
_UNFINISHED_ESCAPE = (
    rf"(?:{_ESC}(?:\[[0-9;:]{{0,32}})?|%(?:25)?[0-9a-fA-F]?|\\{{1,8}}(?:u[0-9a-fA-F]{{0,3}}|x1?|03?)?"
    rf"|\r(?<={_FULL_LINE}\r))\Z"
)
_LONGEST_ESCAPE = 48
_FEW_FORMS = 100  # up to here, searching for each in turn is the quicker way
_MOST_HELD = 1 << 16  # characters; a secret's first letter may be followed by colour codes without end


class SecretFinder:
    """Knows every form of some secrets. It compiles nothing from them, so it is quick to make."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = sorted(
            {storable(form) for secret in secrets for form in known_secrets.spellings(secret)}
        )
        self._first_letters = {form[0] for form in self._forms}
        self._index = _FormIndex(self._forms) if len(self._forms) > _FEW_FORMS else None
        self._longest = max(map(len, self._forms), default=0)

    def mask(self, text: str) -> str:
        text = storable(text)
        return _masked(text, self.spans(text, _Unescaped(text, 0))) if self._forms else text

    def stream(self) -> "StreamMask":
        return StreamMask(self if self._forms else None)

    def mask_cut_end(self, text: str) -> str:
        """Mask the beginning of a secret at the end of a text that was cut there."""
        start = self.beginning_at_end(text)
        return text[:start] + MASK if len(text) - start >= known_secrets.SHORTEST_SECRET else text

    def spans(self, text: str, unescaped: "_Unescaped") -> list[_Span]:
        """Where the secrets are, in order. Those that overlap are one span."""
        # The text is also searched as it is: "%" or "\" before a secret can make an escape of its start.
        found = list(self._occurrences(text))
        if unescaped.differs:
            found += map(unescaped.source_span, self._occurrences(unescaped.text))
        merged: list[_Span] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def beginning_at_end(self, text: str) -> int:
        """Where the end of the text could be the beginning of a secret. The text's length if nowhere."""
        for start in range(max(0, len(text) - self._longest + 1), len(text)):
            if text[start] in self._first_letters:
                end = text[start:]
                longer = bisect_right(self._forms, end)
                if longer < len(self._forms) and self._forms[longer].startswith(end):
                    return start
        return len(text)

    def _occurrences(self, text: str) -> Iterator[_Span]:
        for form in filter(text.__contains__, self._index.candidates(text) if self._index else self._forms):
            start = -1
            while (start := text.find(form, start + 1)) >= 0:
                yield start, start + len(form)


class _FormIndex:
    """Narrows thousands of forms to those that a text may hold, in one pass over it.

    Wherever 15 bytes stand in a text, they cover one of its aligned 8-byte words.
    """

    def __init__(self, forms: Iterable[str]) -> None:
        self._short: list[str] = []
        self._by_word: dict[int, list[str]] = {}
        for form in forms:
            if len(end := form.encode()[-15:]) < 15:  # keys share their starts, but not their ends
                self._short.append(form)
                continue
            for at in range(8):
                self._by_word.setdefault(int.from_bytes(end[at : at + 8], sys.byteorder), []).append(form)

    def candidates(self, text: str) -> Iterable[str]:
        data = memoryview(text.encode(errors="replace"))
        words = filter(self._by_word.__contains__, data[: len(data) // 8 * 8].cast("Q"))
        return {form for word in set(words) for form in self._by_word[word]}.union(self._short)


class StreamMask:
    """Masks known secrets in text that arrives in pieces, holding back only what may begin one."""

    def __init__(self, finder: SecretFinder | None) -> None:
        self._finder = finder
        self._before = ""  # the end of what was let through, which tells a wrapped line from another
        self._held = ""

    def feed(self, text: str) -> str:
        if self._finder is None:
            return storable(text)
        text = self._held + storable(text)
        unfinished = compiled(_UNFINISHED_ESCAPE).search(
            self._before + text, max(len(self._before), len(self._before) + len(text) - _LONGEST_ESCAPE)
        )
        whole = text[: unfinished.start() - len(self._before)] if unfinished else text
        unescaped = _Unescaped(self._before + whole, len(self._before))
        cut = self._finder.beginning_at_end(text)
        if unfinished or unescaped.differs:
            cut = min(cut, unescaped.source_start(self._finder.beginning_at_end(unescaped.text)))
        spans = self._finder.spans(text, unescaped)
        cut = next((start for start, end in spans if start < cut < end), cut)
        if len(text) - cut > _MOST_HELD:
            cut = len(text)
        self._before, self._held = (self._before + text[:cut])[-_WRAPPED_LINE:], text[cut:]
        return _masked(text[:cut], [span for span in spans if span[1] <= cut])

    def finish(self) -> str:
        before, held, self._before, self._held = self._before, self._held, "", ""
        if not held or self._finder is None:
            return ""
        return _masked(held, self._finder.spans(held, _Unescaped(before + held, len(before))))


class _Unescaped:
    """`source[start:]` with its escapes decoded, and without colour codes and base64's line breaks."""

    def __init__(self, source: str, start: int) -> None:
        # Where each escape's character and each run of plain text begins: in `text`, and in the source.
        self._positions, self._sources = array("q", [0]), array("q", [0])
        pieces: list[str] = []
        done, length = start, 0
        for found in compiled(_ESCAPE).finditer(source, start):
            plain, decoded = source[done : found.start()], _decoded(found)
            pieces += (plain, decoded)
            done, length = found.end(), length + len(plain) + len(decoded)
            self._positions.extend((length - len(decoded), length))
            self._sources.extend((found.start() - start, done - start))
        self.differs = bool(pieces)
        self.text = "".join((*pieces, source[done:]))

    def source_start(self, position: int) -> int:
        nearest = bisect_right(self._positions, position) - 1
        return self._sources[nearest] + position - self._positions[nearest]

    def source_span(self, span: _Span) -> _Span:
        start, end = span
        first = bisect_left(self._positions, end)  # a colour code right after a secret is no part of it
        at_an_escape = first < len(self._positions) and self._positions[first] == end
        return self.source_start(start), self._sources[first] if at_an_escape else self.source_start(end)


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and UTF-8 has no lone surrogates."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", "\ufffd")


def _decoded(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2]
    return chr(int(digits, 16)) if digits else escape[3] or ""


def _masked(text: str, spans: list[_Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in spans:
        pieces += (text[done:start], MASK)
        done = end
    return "".join((*pieces, text[done:]))
