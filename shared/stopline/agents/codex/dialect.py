"""Codex: `codex exec`, on its `--json` events (checked against 0.177.4)."""

from collections.abc import Iterable
from itertools import chain

from stopline.agents.command_line import WHOLE_MESSAGES, Form
from stopline.agents.dialect import Dialect, Event, Printout, pieces
from stopline.json_values import object_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen

NOT_TOOLS = ("agent_message", "reasoning", "plan", "todo_list", "error")  # an unknown item may be a tool
NOTICE = r"(?s)Reconnecting\.\.\. [^(]{0,40}(?:\((.*)\))?"
# Anchored, because the provider's own words follow.
STATUS = r"(?:unexpected status|exceeded retry limit, last status:) ([45]\d\d)\b"
# A proxy may refuse a WebSocket with any status, and Codex then goes on to HTTP.
HANDSHAKE = r", url: wss?://"
OPENAIS_401 = (
    r"(?s)unexpected status 401\b.*, url: wss://(?:api\.openai|chatgpt)\.com/"  # holds over HTTP too
)


class CodexDialect(Dialect):
    event_sign = r'\{ ?"type": ?"(?:thread|turn|item)\.'
    plain_sign = r"OpenAI Codex v\d|■ unexpected status "
    error_line = r"■ (?P<message>unexpected status (?P<status>[45]\d\d)\b.*)"
    stderr_signs = (b"ERROR",)

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self._answer = ""
        self._finished = False
        self._tools: set[str] = set()
        self._error = ""  # the last one that it did not say it would retry

    def opens(self, event: Event) -> bool:
        return event.get("type") in ("thread.started", "turn.started", "turn.completed", "turn.failed")

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        self.traits = WHOLE_MESSAGES
        match event.get("type"):
            case "item.started" | "item.updated" | "item.completed" as stage:
                self._item(object_at(event, "item"), done=stage == "item.completed")
            case "thread.started" if thread := text_at(event, "thread_id"):
                self.say(seen.SessionKnown(thread))
            case "error":
                self._trouble(text_at(event, "message"))
            case "turn.completed":
                self._finished = True
                self.finish(self._answer)
            case "turn.failed":
                self._finished = False
                if message := text_at(event.get("error"), "message") or self._error:
                    self.say(_report(message))
                self.say(seen.TurnFailed("Codex ended its turn on an error"))

    def wants_stderr(self, lines: bytes) -> bool:
        return bool(self._error) or super().wants_stderr(lines)

    def stderr_line(self, line: str) -> None:
        """Without `--json`, stderr is a transcript, in which `codex` heads each thing the model says."""
        if line.startswith("ERROR: ") and not line.startswith("ERROR: Reconnecting"):
            self._error = line.removeprefix("ERROR: ")
        elif line in ("codex", "exec"):
            self._error = ""

    def end(self, code: int | None) -> None:
        if not self._finished:
            self.printout.drop_held()

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        if self._error and code != 0:
            return _report(self._error)
        return super().plain_failure(output, code)

    def _item(self, item: Event, done: bool) -> None:
        kind, name = item.get("type"), text_at(item, "id")
        if kind not in NOT_TOOLS:
            # We cannot see a subagent's progress, so waiting for one counts as any other tool.
            if name not in self._tools:
                self._tools.add(name)
                self.say(seen.ToolStarted(name))
            if done:
                self._tools.remove(name)
                self.say(seen.ToolEnded(name))
        elif kind == "agent_message" and done:
            if text := text_at(item, "text"):
                self.progress(f"\n\n{text}" if self._answer else text)
                self._answer = text
            if self.form is Form.TEXT:  # it prints its last message, even an empty one
                self.printout.drop_held()
                for piece in chain(pieces(text), [b"\n"]):
                    self.printout.hold(piece)
        elif kind != "error":  # such an item is a warning about the config, not a failure
            self.progress()

    def _trouble(self, message: str) -> None:
        if notice := compiled(NOTICE).fullmatch(message):
            reason = notice[1] or message
            payload = {"type": "retry", "message": reason}
            falls_back = compiled(HANDSHAKE).search(reason) and not compiled(OPENAIS_401).match(reason)
            status = None if falls_back else _status(reason)
            self.say(seen.FailureReported(payload, seen.Source.RETRY_NOTICE, status))
        elif message:  # only `turn.failed` is final
            self._error = message
            self.say(_report(message)._replace(source=seen.Source.WARNING))


def _status(message: str) -> int | None:
    found = compiled(STATUS).match(message)
    return int(found[1]) if found else None


def _report(message: str) -> seen.FailureReported:
    return seen.FailureReported({"message": message}, status=_status(message))
