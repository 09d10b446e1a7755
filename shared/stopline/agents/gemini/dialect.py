"""Gemini CLI, on its `stream-json` events and the retries that it logs on stderr (checked against 0.72.0)."""

from collections.abc import Iterable

from stopline.agents.command_line import STREAMING, Form
from stopline.agents.dialect import Dialect, Event, LongText, Printout
from stopline.agents.gemini.answer import Answer
from stopline.json_values import object_at, status_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen

RETRY = (
    r"Attempt \d+ failed(?: with (?:status )?(?P<status>\d{3})?[^.]{0,60})?"
    r"\. Retrying with backoff\.\.\. ?(?P<why>.*)"
)
THROTTLE = r"Attempt \d+ failed: (.*)"  # its message may go on for more lines
THROTTLE_END = r"\. (?:Retrying after (\d{1,12})ms\.\.\.|Max attempts reached)$"
THROWN = r"Error when talking to Gemini API (?:Full report available at: .{1,500}?\.json )?_?(\w*Error): (.*)"
THROWN_FIELD = r" +(status|code|retryDelayMs|reason): '?(\w{1,60})'?,?"
# Healthy runs log such lines too, about the parts around the model.
ERROR_LINE = r"\[ERROR\] (?!\[|.*(?i:\bMCP\b|extension|\bhooks?\b|\bskills?\b|\bIDE\b))(.+)"
STREAM_FAULTS = {  # the starts of its sentences that the classifier has no reason to know
    "The model response was blocked": "content_filter",
    "Model response was truncated because it exceeded the token limit": "context_length_exceeded",
}
HALTS = ("Loop detected", "Maximum session turns")  # these end a turn half done, and yet with "success"
HOOKED = "Agent execution "  # "stopped: …" or "blocked: …"
# A prompt that overflows the context is dropped in the same silence as one that a hook stops.
# The smallest context is 256,000 tokens, at four characters each, and an `@path` can bring in any amount.
LONGEST_SAFE_PROMPT = 1_000_000
INCLUSION = r"(?<!\S)@[^\s@]"


class GeminiDialect(Dialect):
    event_sign = (
        r'\{ ?"type": ?"(?:init|message|tool_use|result)", ?"timestamp"|\{\s+"(?:session_id|response)":'
    )
    plain_sign = r"Error when talking to Gemini API|Attempt \d+ failed"
    mid_line_sign = r"\[ERROR\] (?:Model|The model) "
    stderr_signs = (b"Attempt ", b"Error when talking", b"[ERROR]")

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self._answer = Answer(printout, form)
        self._tools = {"totalCalls": 0, "totalSuccess": 0, "totalFail": 0}
        self._warnings: list[str] = []
        self._fault = ""  # its last `[ERROR]`
        self._throttle: str | None = None
        self._thrown: Event = {}  # the last exception that it logged
        self._in_thrown = False
        self._result: Event | None = None
        self._may_overflow = True
        self._stopped_at_tool = False

    def opens(self, event: Event) -> bool:
        if "type" in event:
            return event["type"] in ("init", "message", "tool_use", "result") and "timestamp" in event
        return ("stats" in event or "session_id" in event) and ("response" in event or "error" in event)

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        match event.get("type"):
            case "message" if event.get("role") == "assistant":
                if isinstance(text := event.get("content"), str) and text:
                    self.delta(text)
                    self._answer.add(text)
            case "message":
                self._may_overflow = _may_overflow(text_at(event, "content"))
            case "init":
                self.traits, self._answer.session = STREAMING, text_at(event, "session_id")
            case "tool_use":
                self._answer.next_response()
                self.say(seen.ToolStarted(text_at(event, "tool_id")))
            case "tool_result":
                self._tool_result(event)
            case "error" if event.get("severity") == "error":
                self._fault = text_at(event, "message")
            case "error":
                warning = text_at(event, "message")
                self._warnings = [*self._warnings[-99:], warning]
                if warning.startswith(HOOKED) and self.form is Form.TEXT:
                    self.withheld += f"[WARNING] {warning}\n"
            case "result":
                self._conclude(event, failed=event.get("status") != "success")
            case None if self.opens(event):
                if response := text_at(event, "response"):
                    self._answer.add(response)
                self._conclude(event, failed=bool(event.get("error")))

    def wants_stderr(self, lines: bytes) -> bool:
        return self._throttle is not None or self._in_thrown or super().wants_stderr(lines)

    def stderr_line(self, line: str) -> None:
        if line.startswith("Attempt "):
            self._in_thrown = False
            if retry := compiled(RETRY).match(line):
                self._notice({"message": retry["why"] or line}, int(retry["status"] or 0) or None)
            elif throttle := compiled(THROTTLE).match(line):
                self._throttle, line = "", throttle[1]
        if self._throttle is not None:
            self._throttled(line)
        elif line.startswith("Error when talking") and (thrown := compiled(THROWN).match(line)):
            self._thrown, self._in_thrown = {"name": thrown[1], "message": thrown[2]}, True
        elif "[ERROR] " in line:
            # In a saved log it can follow half an answer on the same line.
            at = 0 if line.startswith("[ERROR]") else max(line.find("[ERROR] Model stream"), 0)
            if fault := compiled(ERROR_LINE).match(line, at):
                self._fault = fault[1]
        elif self._in_thrown:
            self._in_thrown = line != "}"
            if field := compiled(THROWN_FIELD).fullmatch(line):
                name = field[1].replace("retryDelayMs", "retry_after_ms")
                if field[2] != "undefined":
                    self._thrown.setdefault(name, int(field[2]) if field[2].isdecimal() else field[2])

    def end(self, code: int | None) -> None:
        # Not before: the cause is on stderr, which may be read after the result.
        if self._result is None:
            self._answer.end_response()
            if self.form is Form.OBJECT:
                self.printout.drop_held()
            if code != 0 and self._thrown:
                self.say(self._report({}))
        elif self._result.get("error") or self._result.get("status", "success") != "success":
            error = object_at(self._result, "error")
            own = text_at(error, "type").startswith("Fatal") or self._fault.startswith(HALTS)
            if not own and (error or self._fault):
                self.say(self._report(error))
            if error and self.form is Form.OBJECT:
                self.withheld = self._answer.error_object(error, self._thrown.get("status") or code)

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        if self._thrown and code != 0:
            return self._report({})
        return self._report({"type": "INVALID_STREAM"}) if self._fault and not code else None

    def _report(self, error: Event) -> seen.FailureReported:
        message = text_at(error, "message") or self._fault
        if self._thrown and error.get("type") != "INVALID_STREAM" and (error or not self._fault):
            return seen.FailureReported(self._thrown, status=status_at(self._thrown, "status"))
        code = next((code for start, code in STREAM_FAULTS.items() if message.startswith(start)), None)
        return seen.FailureReported({"message": message, "code": code}, status=status_at(error, "code"))

    def _notice(self, notice: Event, status: int | None) -> None:
        if self._result is None:  # else it is an old one, read late
            self.say(seen.FailureReported({"type": "retry", **notice}, seen.Source.RETRY_NOTICE, status))

    def _throttled(self, line: str) -> None:
        self._throttle = message = f"{self._throttle}\n{line}".strip()
        if end := compiled(THROTTLE_END).search(message, max(len(message) - 60, 0)):
            self._throttle = None
            if end[1]:
                notice = {"code": "RetryableQuotaError", "message": message[: end.start()]}
                self._notice({**notice, "retry_after": int(end[1]) / 1000}, 429)
        elif len(message) > 4000:
            self._throttle = None

    def _tool_result(self, event: Event) -> None:
        self._answer.end_response(by_tool=True)
        self._fault = ""
        if text_at(event.get("error"), "type") == "stop_execution" and not self._stopped_at_tool:
            self._stopped_at_tool = True
            if self.form is Form.TEXT:
                self.withheld += f"{HOOKED}stopped: {text_at(event['error'], 'message')}\n"
        self._tools["totalCalls"] += 1
        self._tools["totalSuccess" if event.get("status") == "success" else "totalFail"] += 1
        if self._answer.session and self._tools["totalCalls"] == 1:  # none is saved without a whole response
            self.say(seen.SessionKnown(self._answer.session))
        self.say(seen.ToolEnded(text_at(event, "tool_id")))

    def _conclude(self, result: Event, failed: bool) -> None:
        self._result, answer = result, self._answer
        if not self._stopped_at_tool:
            answer.next_response()
        answer.end_response()
        if self.form is Form.OBJECT:
            fault = {"type": "INVALID_STREAM", "message": self._fault} if failed else None
            answer.end_object(object_at(result, "stats"), self._tools, fault, self._warnings)
            if result.get("error"):  # after an exception it prints no object on stdout
                self.printout.drop_held()
        halt = next((text for text in (*self._warnings, self._fault) if text.startswith(HALTS)), "")
        if failed or halt:
            detail = text_at(result.get("error"), "message") or self._fault or halt
            self.say(seen.TurnFailed(detail, answer.text or None))
        elif not answer.text and self._ended_by_hook(result):
            self.finish(None)
        else:
            self.say(seen.TurnFinished(answer.text, answer.cut))

    def _ended_by_hook(self, result: Event) -> bool:
        """Before any request: a model that was asked is listed, even if its provider reported no usage."""
        warnings = result.get("warnings")
        said = warnings if isinstance(warnings, list) else self._warnings
        told = any(isinstance(warning, str) and warning.startswith(HOOKED) for warning in said)
        return object_at(result, "stats").get("models") == {} and (told or not self._may_overflow)


def _may_overflow(prompt: str) -> bool:
    too_long = isinstance(prompt, LongText) or len(prompt) > LONGEST_SAFE_PROMPT
    return too_long or bool(compiled(INCLUSION).search(prompt))
