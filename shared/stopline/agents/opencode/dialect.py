"""The output of `opencode run`, for where its server cannot be followed (checked against 1.19.5).

It shows no retries, and a tool only once that has ended.
"""

from collections.abc import Iterable

from stopline.agents.command_line import Form
from stopline.agents.dialect import Dialect, Event, Printout
from stopline.agents.opencode import parts
from stopline.agents.opencode.command_line import UNWATCHED, UnattachedCommandLine
from stopline.agents.opencode.printing import RunPrintout
from stopline.agents.opencode.session import CUT, OUTPUT_LIMIT, UNFINISHED
from stopline.json_values import object_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.observations import MAX_ANSWER

EVENTS = ("step_start", "step_finish", "text", "reasoning", "tool_use", "error")
LOGGED = (
    r"timestamp=\S+ level=ERROR .{0,80}message=\"?stream error\b.* small=false .*?error\.error=\"?(.*?)\"?"
)


class OpenCodeRunDialect(Dialect):
    session_sign = b'"sessionID"'
    event_sign = r'\{ ?"type": ?"\w+", ?"timestamp": ?\d+, ?"sessionID"'
    plain_sign = r"> \S+ · \S+\n|timestamp=\S+ level=ERROR run="
    stderr_signs = (b"Error:", b"permission requested", b"level=ERROR")

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self._answer = self._session = ""
        self._finish: str | None = None
        self._refusal = ""
        self._error = ""  # its last `Error:` line
        self._logged = ""  # the last failed request in its `--print-logs`

    def opens(self, event: Event) -> bool:
        return event.get("type") in EVENTS and "sessionID" in event

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        self.traits = UNWATCHED
        part = object_at(event, "part")
        if self.form is Form.TEXT:  # it gives its thinking only if that was asked for
            self.printout.hold(RunPrintout(as_events=False, thinking=True).part(part, 0))
        if part and not self._session and isinstance(self.command_line, UnattachedCommandLine):
            self._session = text_at(event, "sessionID")
            self.say(seen.SessionKnown(self._session))
        match event.get("type"):
            case "step_start":
                self._answer, self._finish, self._refusal = "", None, ""
            # A cut step's text is printed after its end.
            case "text" if (
                (text := text_at(part, "text")) and self._finish is None and not part.get("synthetic")
            ):
                self.progress(text)
                self._answer = f"{self._answer}\n\n{text}"[: MAX_ANSWER + 1] if self._answer else text
            case "reasoning" if text_at(part, "text").strip():
                self.progress()
            case "tool_use":
                if not parts.never_ran(part):
                    self.say(parts.tool_started(part))
                    self.say(parts.tool_ended(part))
                self._refusal = parts.rejection(part) or self._refusal
            case "step_finish":
                if usage := parts.usage_of(part):
                    self.say(usage)
                self._finish = text_at(part, "reason") or "stop"
                if self._finish != "error":
                    self.say(seen.StepCut() if self._finish == CUT else seen.StepFinished())
            case "error":
                self._finish = "error"
                self.say(seen.FailureReported(event.get("error")))

    def wants_stderr(self, lines: bytes) -> bool:
        return bool(self._logged) or super().wants_stderr(lines)

    def stderr_line(self, line: str) -> None:
        if line.startswith("Error: "):
            self._error = line.removeprefix("Error: ")
        elif line.startswith("! permission requested: "):
            self.say(seen.PermissionRefused(line[2:]))
        elif line.startswith("timestamp=") and (logged := compiled(LOGGED).fullmatch(line)):
            self._logged = logged[1]
            self.say(seen.FailureReported({"message": logged[1]}, seen.Source.WARNING))
        elif line and not line.startswith(("timestamp=", "> ")):  # it went on to do something
            self._logged = ""

    def end(self, code: int | None) -> None:
        if self._finish not in UNFINISHED:
            self.finish(self._answer)
            return
        if self._finish == OUTPUT_LIMIT and not self._refusal:
            self.say(seen.OutputLimitReached(self._answer))
            return
        if self._refusal:
            self.say(seen.PermissionRefused(self._refusal))
        self.say(seen.TurnFailed(UNFINISHED[self._finish] if self._finish else ""))

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        error = self._error or self._logged
        return seen.FailureReported({"message": error}) if error and code != 0 else None
