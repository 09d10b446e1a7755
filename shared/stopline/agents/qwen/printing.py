"""Qwen Code's text and JSON output, made from its events."""

from collections.abc import Iterable
from json import dumps

from stopline.agents.command_line import Form
from stopline.agents.dialect import Event, Printout, pieces
from stopline.json_values import text_at


class Printer:
    def __init__(self, printout: Printout, form: Form) -> None:
        self._printout, self._form = printout, form
        self._listed = False

    def event(self, line: Iterable[bytes]) -> None:
        """`-o json` is an array of the events, without the partial ones."""
        if self._form is Form.ARRAY:
            self._hold([b"," if self._listed else b"["], line)
            self._listed = True

    def result(self, result: Event, line: Iterable[bytes], changes: Event) -> None:
        if self._form is Form.TEXT and not result.get("is_error"):
            self._hold(pieces(text_at(result, "result")), [b"\n"])
        elif self._form is Form.ARRAY:
            if isinstance(line, tuple):  # else it is too long to have been parsed whole
                changed = dumps(result | changes, ensure_ascii=False, separators=(",", ":"))
                line = [changed.encode(errors="backslashreplace")]
            self.event(line)

    def end(self) -> None:
        if self._listed:
            self._hold([b"]\n"])

    def _hold(self, *parts: Iterable[bytes]) -> None:
        for part in parts:
            for piece in part:
                self._printout.hold(piece)
