"""Qwen Code, on its `stream-json` events and its request log (checked against 0.24.4).

The events look like Claude Code's, but a failure is written into the answer, and a response that a filter
or the output limit cut off ends in `success`.
"""

from collections.abc import Callable, Iterable

from stopline.agents.command_line import STREAMING, WHOLE_MESSAGES, Form
from stopline.agents.dialect import Dialect, Event, Printout, sole_message
from stopline.agents.qwen.printing import QwenPrinter
from stopline.agents.qwen.responses import LoggedRequest, logged_request, status_in, usage_of
from stopline.agents.qwen.tools import as_block, tool_ended, tool_started
from stopline.agents.qwen.totals import QwenTotals
from stopline.json_values import number_at, object_at, objects_in, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.observations import MAX_ANSWER
from stopline.runs.record import ToolState

ERROR_STARTS = ("[API Error: ", "Quota exhausted: ", "Qwen OAuth quota exceeded: ")
# Advice for people may follow on another line.
API_ERROR = r"(?s)\[API Error: (.*?)\](?:\n.*)?|((?:Quota exhausted|Qwen OAuth quota exceeded): [^\n]*).*"
LOOP = r"Loop detection halted the run \((?:\w+: )?(.*?)\)\."
FILTERED = {"code": "content_filter", "message": "the provider's content filter ended the response"}
CUT_AT_THE_LIMIT = {"message": "the answer was cut off at the model's limit on output"}
RETRIED_STATUSES = (408, 429)  # and every 5xx


class QwenDialect(Dialect):
    session_sign = b'"init"'
    event_sign = (
        r'\{ ?"type": ?"(?:system",[^\n]{0,100000}"qwen_code_version"|result", ?"subtype": ?"\w+", ?"uuid")'
    )
    plain_sign = r"\[API Error: [45]\d\d |Retrying provider attempt \(|Warning: running headless with --yolo"
    stderr_signs = tuple(start.encode() for start in ERROR_STARTS)

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self.totals = QwenTotals()  # the agent replaces them with those of the whole run
        self.traced_reason = ""  # why the root's last response ended; known only once Qwen has exited
        # What a background subagent's transcript has gained, by the session and the task.
        self.new_parts: Callable[[str, str], list[Event]] = lambda _session, _task: []
        self._answer: str | None = None  # of a turn that seemed to have finished
        self._printer = QwenPrinter(printout, form)
        self.session = ""
        self._open: dict[tuple[str | None, str], seen.ToolStarted] = {}
        self._background: dict[str, str] = {}  # each task's subagent; a monitor has none
        self._logged = 0
        self._last: LoggedRequest | None = None  # of the root
        self._streams = self._called_a_tool = False
        self._error_line = ""

    @property
    def hides_progress(self) -> bool:
        return bool(self._background) or any(call.subagent for call in self._open.values())

    @property
    def answer_is_unchecked(self) -> bool:
        return self._called_a_tool and bool(self._answer) and not self._last_reason

    @property
    def _last_reason(self) -> str:
        """Traces may not reach us from a container, but the log still shows a limit."""
        return self.traced_reason or ("length" if self._last and self._last.at_limit else "")

    def opens(self, event: Event) -> bool:
        kinds = ("system", "assistant", "result", "stream_event")
        return event.get("type") in kinds and "uuid" in event and "session_id" in event

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        kind, subagent = event.get("type"), text_at(event, "parent_tool_use_id") or None
        if kind == "stream_event":
            self._streams, self.traits = True, STREAMING
            self._delta(object_at(object_at(event, "event"), "delta"))
            return
        if kind == "result" and "parent_tool_use_id" not in event and not self._is_a_subagents(event):
            self._result(event, line)
            return
        self._printer.event(line)
        if kind == "system":
            self._system(text_at(event, "subtype"), event)
        elif kind == "assistant":
            self._assistant(object_at(event, "message"), subagent)
        elif kind == "user":
            for block in objects_in(object_at(event, "message").get("content")):
                if block.get("type") == "tool_result":
                    self._tool_result(tool_ended(block, subagent))

    def log_entry(self, entry: Event) -> None:
        """Qwen writes each entry before the event that ends its response."""
        request = logged_request(entry)
        self._logged += 1
        self.totals.add_request(request)
        if request.usage.tokens:
            self.say(seen.UsageReported(request.usage, str(self._logged)))
        if not request.of_root:  # Qwen goes on whatever becomes of a subagent's or a side request
            if request.has_content:
                self.progress()
            return
        self._last = request
        if request.error:
            status = status_in(request.error)
            retried = not status or status in RETRIED_STATUSES or status >= 500
            source = seen.Source.RETRY_NOTICE if retried else seen.Source.WARNING
            self.say(seen.FailureReported({"message": request.error}, source, status))
        elif request.finish_reason == "content_filter" and not request.has_content:
            self.say(seen.FailureReported(FILTERED, seen.Source.RETRY_NOTICE))

    def read_transcripts(self) -> None:
        for task, subagent in self._background.items():
            for block in map(as_block, self.new_parts(self.session, task) if subagent else ()):
                if block.get("type") == "tool_use":
                    self._tool_use(tool_started(block, subagent))
                elif block:
                    self._tool_result(tool_ended(block, subagent))

    def stderr_line(self, line: str) -> None:
        if line.startswith(ERROR_STARTS):
            self._error_line = line

    def end(self, code: int | None) -> None:
        self._printer.end()
        if self._answer is not None:
            self._cut_short(self._last_reason, self._answer)

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        """A wrapper may lose Qwen's exit code, or join its stderr to its stdout."""
        if not code and self.traced_reason in ("content_filter", "length"):
            return seen.FailureReported(CUT_AT_THE_LIMIT if self.traced_reason == "length" else FILTERED)
        if self._error_line and (code != 0 or not output.strip()):
            return _failure(self._error_line)
        return _failure(sole_message(output))

    def _is_a_subagents(self, result: Event) -> bool:
        """A subagent that fails gets a result of its own, which does not say whose it is."""
        return bool(result.get("is_error")) and result.get("duration_ms") == 0 and self.hides_progress

    def _system(self, subtype: str, event: Event) -> None:
        data = object_at(event, "data")
        task = text_at(data, "task_id")
        if subtype == "init":
            if self.session:
                self.say(seen.TurnStarted())
            self.session, self.traits = text_at(event, "session_id"), WHOLE_MESSAGES
        elif subtype == "task_started":
            self._background[task] = subagent = (
                text_at(data, "tool_use_id") if "subagent_type" in data else ""
            )
            if subagent and (None, subagent) not in self._open:  # a message has woken one that had ended
                self.say(seen.DescendantStarted(subagent, text_at(data, "description")))
        elif subtype == "task_notification":
            self.read_transcripts()
            if subagent := self._background.pop(task, ""):
                self.say(seen.DescendantEnded(subagent, failed=data.get("status") != "completed"))

    def _delta(self, delta: Event) -> None:
        if text := text_at(delta, "text"):
            if not self._is_its_error(text):
                self.delta(text)
        elif text_at(delta, "thinking").strip() or text_at(delta, "partial_json").strip():
            self.progress()

    def _is_its_error(self, text: str) -> bool:
        """Qwen adds its error to the answer, where it must not pass for a recovery."""
        return any(start in text for start in ERROR_STARTS)

    def _assistant(self, message: Event, subagent: str | None) -> None:
        blocks = objects_in(message.get("content"))
        figures = object_at(message, "usage")
        usage = usage_of(
            figures, "input_tokens", "output_tokens", number_at(figures, "cache_read_input_tokens")
        )
        if usage.tokens and not self._logged:
            self.say(seen.UsageReported(usage, text_at(message, "id")))
        text = "".join(text_at(block, "text") for block in blocks)
        if text and subagent is None and not self._streams and not self._is_its_error(text):
            self.progress(text)
        calls = [tool_started(block, subagent) for block in blocks if block.get("type") == "tool_use"]
        if self.session and (calls or usage.tokens):  # by now its file holds the prompt
            self.say(seen.SessionKnown(self.session))
        self.totals.turns += bool(calls) and subagent is None
        for call in calls:
            self._tool_use(call)

    def _tool_use(self, call: seen.ToolStarted) -> None:
        self._called_a_tool, self._open[call.descendant, call.call] = True, call
        self.say(call)
        if call.subagent:
            self.say(seen.DescendantStarted(call.call, call.input))

    def _tool_result(self, ended: seen.ToolEnded) -> None:
        if not (call := self._open.pop((ended.descendant, ended.call), None)):
            return
        succeeded = ended.state is ToolState.SUCCEEDED
        self.totals.add_call(call.name, succeeded=succeeded)
        if call.subagent and call.call not in self._background.values():
            self.say(seen.DescendantEnded(call.call, failed=not succeeded))
        self.say(ended)

    def _result(self, result: Event, line: Iterable[bytes]) -> None:
        answer, error = text_at(result, "result"), text_at(result.get("error"), "message")
        changes: Event = {"num_turns": max(number_at(result, "num_turns") or 0, self.totals.turns + 1)}
        if answer and (earlier := self.earlier_answer()):
            changes["result"] = earlier + answer
        self._printer.result(result, line, changes | {"stats": self.totals.stats()})
        finish_reason = self._last.finish_reason if self._last else ""
        if answer.strip() and self.session:
            self.say(seen.SessionKnown(self.session))
        if result.get("is_error"):
            self._turn_failed(error, filtered=finish_reason == "content_filter")
        elif not answer.strip() and result.get("num_turns") == 0:  # a slash command, or a hook, ended it
            self.finish(None)
        elif not self._cut_short(finish_reason, answer):
            self._answer = answer
            self.finish(answer, ended_empty=self._called_a_tool and not answer.strip())

    def _cut_short(self, finish_reason: str, answer: str) -> bool:
        """Tell of an answer that Qwen calls a success although it is not whole."""
        if finish_reason == "content_filter":
            self.say(seen.FailureReported(FILTERED))
            self.say(seen.TurnFailed(FILTERED["message"], answer[:MAX_ANSWER] or None))
        elif finish_reason == "length":
            self.say(seen.OutputLimitReached(answer[:MAX_ANSWER]))
        return finish_reason in ("content_filter", "length")

    def _turn_failed(self, error: str, *, filtered: bool) -> None:
        if loop := compiled(LOOP).match(error):
            self.say(seen.LoopReported(loop[1]))
        elif failure := seen.FailureReported(FILTERED) if filtered else _failure(error):
            self.say(failure)
        if self.form is Form.TEXT:
            self.withheld = f"{error}\n"
        self.say(seen.TurnFailed(error))


def _failure(error: str) -> seen.FailureReported | None:
    """`None` unless these are Qwen's words for a provider's failure."""
    if not (found := compiled(API_ERROR).fullmatch(error)):
        return None
    message = found[1] or found[2]
    return seen.FailureReported({"message": message}, status=status_in(message or ""))
