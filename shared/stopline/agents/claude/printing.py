"""Claude Code's other output formats, made from its events."""

from collections.abc import Iterable

from stopline.agents.command_line import Form
from stopline.agents.dialect import Event, Printout, hold_all, pieces
from stopline.agents.json_lines import as_json
from stopline.json_values import text_at

STREAM_ONLY = ("written_at", "begun_message_ids", "model_usage_since_last_result")
PLAIN_WORDS = {  # how its text output puts the errors of a result
    "Reached maximum number of turns (": "Reached max turns (",
    "Reached maximum budget ($": "Exceeded USD budget (",
}


class ClaudePrinter:
    def __init__(self, printout: Printout, form: Form) -> None:
        self._printout = printout
        self._form = form
        self._listed = False
        self._printed = False

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        if event.get("startup_failure_reason"):  # in these formats it goes to stderr alone
            return
        if self._form is Form.ARRAY:
            if event.get("status") != "requesting":  # it comes with the partial messages that we ask for
                hold_all(self._printout, [b"," if self._listed else b"["], _as_json(event, line))
                self._listed = True
        elif event.get("type") == "result" and self._form is Form.OBJECT:
            self._printout.drop_held()
            hold_all(self._printout, _as_json(event, line), [b"\n"])
        elif event.get("type") == "result" and self._form is Form.TEXT:
            self._text(event)

    def _text(self, result: Event) -> None:
        """Each turn that said something, with a blank line between two."""
        whole = result.get("subtype") == "success"
        text = text_at(result, "result") if whole else f"Error: {_plainly(own_reason(result))}"
        if not self._printed:
            self._printout.drop_held()
        elif text.strip():
            self._printout.hold(b"\n")
        else:
            return
        self._printed = bool(text.strip())
        if not hold_all(self._printout, pieces(text)).endswith(b"\n") and whole:
            self._printout.hold(b"\n")

    def end(self) -> None:
        if self._listed:
            self._printout.hold(b"]\n")


def own_reason(result: Event) -> str:
    """Why Claude says that it ended a turn, such as a limit on turns."""
    errors = result.get("errors")
    said = (error for error in errors if isinstance(error, str)) if isinstance(errors, list) else ()
    reason = text_at(result, "terminal_reason") or text_at(result, "subtype").replace("success", "")
    shown = "; ".join(error for error in said if not error.startswith("[ede_diagnostic]"))
    return shown or f"Claude Code ended its turn on {reason or 'an error'}"


def _plainly(reason: str) -> str:
    for words, plain in PLAIN_WORDS.items():
        reason = reason.replace(words, plain)
    return reason


def _as_json(event: Event, line: Iterable[bytes]) -> Iterable[bytes]:
    if not isinstance(line, tuple):  # too long to have been parsed whole
        return line
    return [as_json({key: value for key, value in event.items() if key not in STREAM_ONLY})]
