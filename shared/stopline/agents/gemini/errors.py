"""The failures that Gemini CLI logs on stderr (checked against 0.72.0)."""

from collections.abc import Callable

from stopline.agents.dialect import Event
from stopline.json_values import status_at, text_at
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


class ErrorLog:
    def __init__(self, on_retry: Callable[[seen.FailureReported], None]) -> None:
        self._on_retry = on_retry
        self.fault = ""  # its last `[ERROR]`
        self.thrown: Event = {}  # the last exception that it logged
        self._throttle: str | None = None
        self._in_thrown = False

    @property
    def in_mid_message(self) -> bool:
        return self._throttle is not None or self._in_thrown

    def add(self, line: str) -> None:
        if line.startswith("Attempt "):
            self._in_thrown = False
            if retry := compiled(RETRY).match(line):
                self._notice({"message": retry["why"] or line}, int(retry["status"] or 0) or None)
            elif throttle := compiled(THROTTLE).match(line):
                self._throttle, line = "", throttle[1]
        if self._throttle is not None:
            self._throttled(line)
        elif line.startswith("Error when talking") and (thrown := compiled(THROWN).match(line)):
            self.thrown, self._in_thrown = {"name": thrown[1], "message": thrown[2]}, True
        elif "[ERROR] " in line:
            # In a saved log it can follow half an answer on the same line.
            at = 0 if line.startswith("[ERROR]") else max(line.find("[ERROR] Model stream"), 0)
            if fault := compiled(ERROR_LINE).match(line, at):
                self.fault = fault[1]
        elif self._in_thrown:
            self._in_thrown = line != "}"
            if field := compiled(THROWN_FIELD).fullmatch(line):
                name = field[1].replace("retryDelayMs", "retry_after_ms")
                if field[2] != "undefined":
                    self.thrown.setdefault(name, int(field[2]) if field[2].isdecimal() else field[2])

    def report(self, error: Event) -> seen.FailureReported:
        message = text_at(error, "message") or self.fault
        if self.thrown and error.get("type") != "INVALID_STREAM" and (error or not self.fault):
            return seen.FailureReported(self.thrown, status=status_at(self.thrown, "status"))
        code = next((code for start, code in STREAM_FAULTS.items() if message.startswith(start)), None)
        return seen.FailureReported({"message": message, "code": code}, status=status_at(error, "code"))

    def _notice(self, notice: Event, status: int | None) -> None:
        self._on_retry(seen.FailureReported({"type": "retry", **notice}, seen.Source.RETRY_NOTICE, status))

    def _throttled(self, line: str) -> None:
        self._throttle = message = f"{self._throttle}\n{line}".strip()
        if end := compiled(THROTTLE_END).search(message, max(len(message) - 60, 0)):
            self._throttle = None
            if end[1]:
                notice = {"code": "RetryableQuotaError", "message": message[: end.start()]}
                self._notice({**notice, "retry_after": int(end[1]) / 1000}, 429)
        elif len(message) > 4000:
            self._throttle = None
