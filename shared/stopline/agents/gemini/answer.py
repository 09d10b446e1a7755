"""Gemini CLI's answer and its other output formats, made from its deltas."""

from collections.abc import Callable
from json import dumps

from stopline.agents.command_line import Form
from stopline.agents.dialect import Event, LongText, Printout, pieces
from stopline.json_values import text_at
from stopline.patterns import compiled
from stopline.runs.observations import MAX_ANSWER


class GeminiAnswer:
    """`text` is the model's last response."""

    def __init__(self, printout: Printout, form: Form, earlier_answer: Callable[[], str]) -> None:
        self.session = ""
        self.text = ""
        self.cut = False
        self._printout = printout
        self._form = form
        self._earlier_answer = earlier_answer
        self._begun = self._mid_line = self._superseded = False
        self._deltas: list[str] = []
        self._size = 0

    def add(self, delta: str) -> None:
        if self._superseded:
            self.next_response()
        if type(delta) is LongText:
            self._settle()
            self._print(delta)
            return
        self._deltas.append(delta)
        self._size += len(delta)
        if self._size > MAX_ANSWER:
            self._settle()

    def drop_false_start(self, whole: str) -> None:
        """When Gemini retries a broken response, it prints both tries with no event between."""
        if whole.strip() and not self.text and "".join(self._deltas).endswith(whole):
            self._deltas = [whole]

    def end_response(self, *, by_tool: bool = False) -> None:
        self._settle()
        if self._mid_line and self._form is Form.TEXT:
            self._printout.hold(b"\n")
        self._mid_line = False
        self._superseded |= by_tool

    def next_response(self) -> None:
        """The model is asked again, so its response before a tool is no longer the last."""
        if self._superseded:
            self.text, self.cut, self._begun, self._superseded = "", False, False, False

    def error_object(self, error: Event, code: object) -> str:
        """What `-o json` prints on stderr after an exception."""
        message = text_at(error, "message")
        if wrapped := compiled(r"(?s)\[API Error: (.*)\]").match(message):
            message = wrapped[1]
        fields = {"type": text_at(error, "type"), "message": message, "code": code}
        return dumps({"session_id": self.session, "error": fields}, indent=2, ensure_ascii=False) + "\n"

    def end_object(self, stats: Event, error: Event | None, warnings: list[str]) -> None:
        rest = {"stats": stats, "error": error, "warnings": warnings}
        text = dumps({key: value for key, value in rest.items() if value}, indent=2, ensure_ascii=False)
        self._printout.hold(f'",{text[1:]}'.encode(errors="replace"))

    def _settle(self) -> None:
        text, self._deltas, self._size = "".join(self._deltas), [], 0
        self._print(text)

    def _print(self, text: str) -> None:
        if self._form is Form.OBJECT and not self._begun:
            self._printout.drop_held()
            self._printout.hold(f'{{\n  "session_id": {dumps(self.session)},\n  "response": "'.encode())
            self._printout.hold(_quoted(self._earlier_answer().encode(errors="replace")))
        self._begun = True
        if not self.cut:
            self.cut = len(self.text) + len(text) > MAX_ANSWER or isinstance(text, LongText)
            self.text = (self.text + text)[:MAX_ANSWER]
        if text and self._form is not Form.EVENTS:
            for piece in pieces(text):
                self._mid_line = not piece.endswith(b"\n")
                self._printout.hold(_quoted(piece) if self._form is Form.OBJECT else piece)


def _quoted(piece: bytes) -> bytes:
    return dumps(piece.decode(), ensure_ascii=False)[1:-1].encode()
