"""Qwen Code's text and JSON output, made from its events."""

from collections.abc import Iterable

from stopline.agents.command_line import Form
from stopline.agents.dialect import Event, Printout, hold_all, pieces
from stopline.agents.json_lines import as_json
from stopline.json_values import text_at


class QwenPrinter:
    def __init__(self, printout: Printout, form: Form) -> None:
        self._printout, self._form = printout, form
        self._listed = False

    def event(self, line: Iterable[bytes]) -> None:
        """`-o json` is an array of the events, without the partial ones."""
        if self._form is Form.ARRAY:
            hold_all(self._printout, [b"," if self._listed else b"["], line)
            self._listed = True

    def result(self, result: Event, line: Iterable[bytes], changes: Event) -> None:
        if self._form is Form.TEXT and not result.get("is_error"):
            hold_all(self._printout, pieces(text_at(result, "result")), [b"\n"])
        elif self._form is Form.ARRAY:
            if isinstance(line, tuple):  # else it is too long to have been parsed whole
                line = [as_json(result | changes)]
            self.event(line)

    def end(self) -> None:
        if self._listed:
            self._printout.hold(b"]\n")
