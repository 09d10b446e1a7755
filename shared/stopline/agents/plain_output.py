"""Output with no events in it: the exit code decides, and stderr may say why the command failed."""

import codecs

from stopline.agents.command_line import OPAQUE
from stopline.agents.dialect import without_colour
from stopline.runs import observations as seen
from stopline.runs.observations import MAX_ANSWER

LAST_WORDS = 1500  # bytes; what a command printed earlier is not why it ended


class TextOutput:
    traits = OPAQUE

    def __init__(self, observe: seen.Observe) -> None:
        self._observe = observe
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: list[str] = []
        self._room = MAX_ANSWER
        self._cut = False
        self._stderr = b""

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def stdout(self, chunk: bytes) -> None:
        self._observe(seen.Progress(self.keep(chunk)))

    def stderr(self, chunk: bytes) -> None:
        self.keep_stderr(chunk)
        self._observe(seen.Progress())

    def keep(self, chunk: bytes) -> str:
        """Gives all of the chunk's text, since the run's events also show the end of a long output."""
        text = self._decoder.decode(chunk)
        if not self._cut:
            self._cut = len(text) > self._room
            self._pieces.append(text[: self._room])
            self._room -= len(text)
        return text

    def keep_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk[-LAST_WORDS:])[-LAST_WORDS:]

    def end(self, code: int | None, *, stopped: bool = False) -> None:
        """Without a `code`, as in a saved log, nothing shows that the command failed."""
        if stopped:
            return
        if not code:
            self._observe(seen.TurnFinished(self.text.rstrip("\r\n") or None, self._cut))
        else:
            from stopline.agents.last_words import provider_error_in

            if words := provider_error_in(self._last_words()):
                self._observe(seen.FailureReported(words, seen.Source.WARNING))
            self._observe(seen.TurnFailed(stated=self.text.strip() or None))

    def _last_words(self) -> str:
        text = self._stderr.decode(errors="replace")
        if len(self._stderr) == LAST_WORDS:  # half a secret would escape redaction
            text = "".join(text.split(maxsplit=1)[1:])
        return without_colour(text).strip()
