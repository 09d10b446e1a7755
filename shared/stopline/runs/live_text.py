"""One attempt's text as its events show it: masked, and bounded to its start and its end."""

from collections import deque

from stopline.redaction import Redactor
from stopline.runs.observations import MAX_ANSWER

GAP = "\n[…]\n"
_END_CHARACTERS = 40_000
_LONGEST_SECRET = 10_000


class LiveText:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._stream = redactor.stream()
        self._length = 0
        self._end = deque[str]()  # the last pieces past the bound, not yet masked
        self._end_length = 0

    def feed(self, text: str) -> str:
        """What can be shown now."""
        room = max(0, MAX_ANSWER - self._length)
        self._length += len(text)
        if past := text[room:][-_END_CHARACTERS:]:
            self._end.append(past)
            self._end_length += len(past)
            while self._end_length - len(self._end[0]) >= _END_CHARACTERS:
                self._end_length -= len(self._end.popleft())
        return self._stream.feed(text[:room]) if room else ""

    def pause(self) -> str:
        """What was held back, once the text so far is whole. Past the bound, that may be half a secret."""
        return self._stream.finish() if self._length <= MAX_ANSWER else ""

    def finish(self) -> str:
        end = "".join(self._end)
        if self._length <= MAX_ANSWER + len(end):
            return self._stream.feed(end) + self._stream.finish()
        return GAP + self._redactor.mask_known(end)[_LONGEST_SECRET:]  # it may begin in mid-secret
