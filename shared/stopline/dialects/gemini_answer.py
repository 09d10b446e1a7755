"""Gemini CLI's answer and its other output formats, made from its deltas."""

from contextlib import suppress
from datetime import datetime
from json import dumps

from stopline.dialects.command import Event, Form, LongText, Printout, pieces
from stopline.json_values import object_at
from stopline.observations import MAX_ANSWER

RETRY_PAUSE = 0.9  # it waits a second or more before it asks again for a broken stream
SHORTEST_REPEAT = 8
MOST_RESTARTS = 16
TOKENS = {  # the object's names for the counts in the events
    "input": "input",
    "prompt": "input_tokens",
    "candidates": "output_tokens",
    "total": "total_tokens",
    "cached": "cached",
}


class Answer:
    """`text` is the model's last response. When Gemini retries a broken one, it just prints it again."""

    def __init__(self, printout: Printout, form: Form) -> None:
        self.session = ""
        self.text = ""
        self.cut = False
        self._printout = printout
        self._form = form
        self._begun = self._mid_line = False
        self._deltas: list[str] = []
        self._size = 0
        self._stamp: object = None
        self._restarts: list[int] = []

    def add(self, delta: str, stamp: object) -> None:
        if type(delta) is LongText:
            self._settle()
            self._print(delta)
            return
        deltas = self._deltas
        if deltas and delta[0] == deltas[0][0] and _pause(self._stamp, stamp) >= RETRY_PAUSE:
            self._restarts.append(self._size)
        deltas.append(delta)
        self._size += len(delta)
        self._stamp = stamp
        if self._size > MAX_ANSWER:
            self._settle()

    def end_response(self) -> None:
        self._settle()
        if self._mid_line and self._form is Form.TEXT:
            self._printout.hold(b"\n")
        self._mid_line = False

    def next_response(self) -> None:
        self.end_response()
        self.text, self.cut, self._begun = "", False, False

    def end_object(self, stats: Event, tools: Event, error: Event | None, warnings: list[str]) -> None:
        """As much of the object of `-o json` as the events hold: they have no latencies or line counts."""
        models = {
            model: {"tokens": {name: counts.get(key) for name, key in TOKENS.items()}}
            for model, counts in object_at(stats, "models").items()
            if isinstance(counts, dict)
        }
        rest = {"stats": {"models": models, "tools": tools}, "error": error, "warnings": warnings}
        text = dumps({key: value for key, value in rest.items() if value}, indent=2, ensure_ascii=False)
        self._printout.hold(f'",{text[1:]}'.encode(errors="replace"))

    def _settle(self) -> None:
        """Drop each false start that what follows repeats in full, which can lose nothing."""
        text, start = "".join(self._deltas), 0
        for restart in self._restarts[:MOST_RESTARTS]:
            if restart - start >= SHORTEST_REPEAT and text.startswith(text[start:restart], restart):
                start = restart
        self._deltas, self._size, self._restarts = [], 0, []
        self._print(text[start:])

    def _print(self, text: str) -> None:
        if self._form is Form.OBJECT and not self._begun:
            self._printout.drop_held()
            self._printout.hold(f'{{\n  "session_id": {dumps(self.session)},\n  "response": "'.encode())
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


def _pause(before: object, after: object) -> float:
    if isinstance(before, str) and isinstance(after, str) and before[:20] != after[:20]:
        with suppress(ValueError, TypeError):
            return (datetime.fromisoformat(after) - datetime.fromisoformat(before)).total_seconds()
    return 0
