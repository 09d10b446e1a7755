"""Gemini CLI, on its `stream-json` events, its stderr and its recorded responses (checked against 0.72.0)."""

from collections.abc import Callable, Iterable

from stopline.agents.command_line import STREAMING, Form
from stopline.agents.dialect import Dialect, Event, Printout, sole_message
from stopline.agents.gemini.answer import GeminiAnswer
from stopline.agents.gemini.endings import OVERFLOW, may_overflow, overflows, unfinished
from stopline.agents.gemini.errors import ErrorLog
from stopline.agents.gemini.responses import ModelResponse, response_in, usage_in_stats
from stopline.agents.gemini.stats import Stats
from stopline.agents.gemini.tools import GeminiToolCalls
from stopline.json_values import object_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

TURN_LIMIT = "Maximum session turns exceeded"
LOOP = "Loop detected"
HALTS = (LOOP, TURN_LIMIT)  # these end a turn half done, and yet with "success"
HOOKED = "Agent execution "  # "stopped: …" or "blocked: …"
LAST_WORDS = "\nAn unexpected critical error occurred: "
API_ERROR = r"(?:✕ )?\[API Error: (.+)\]"
# Its events do not show that one of the first has ended a turn, and its plain output shows none of them.
MODEL_HOOKS, TOOL_HOOKS = ("BeforeAgent", "BeforeModel", "AfterModel"), ("BeforeTool", "AfterTool")


class GeminiDialect(Dialect):
    session_sign = b'"init"'
    event_sign = (
        r'\{ ?"type": ?"(?:init|message|tool_use|result)", ?"timestamp"|\{\s+"(?:session_id|response)":'
    )
    plain_sign = r"Error when talking to Gemini API|Attempt \d+ failed"
    mid_line_sign = r"\[ERROR\] (?:Model|The model) "
    stderr_signs = (b"Attempt ", b"Error when talking", b"[ERROR]")

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self.stats = Stats()  # the agent replaces it with one that lasts through the run
        self.has_hook: Callable[[tuple[str, ...]], bool] = lambda _: True
        # `None` where its session file is out of our reach.
        self.saved_a_prompt_since: Callable[[str], bool | None] = lambda _: None
        self.turn_limit: float | None = None  # what its `maxSessionTurns` allows the whole run
        self.session = ""
        self._answer = GeminiAnswer(printout, form, lambda: self.earlier_answer())
        self._errors = ErrorLog(self._retry_notice)
        self._warnings: list[str] = []
        self.calls = GeminiToolCalls(self.say)
        self._recorded = 0
        self._last_response: ModelResponse | None = None
        self._whole_texts: list[str] = []  # of the responses since the last call that Gemini did not retry
        self._result: Event | None = None
        self._may_overflow, self._prompted_at = True, ""
        self._stopped_at_tool = self._offered_session = False

    @property
    def out_of_turns(self) -> bool:
        """Gemini counts its turns anew in each process, so in a resumed one we count for it."""
        return self.turn_limit is not None and self.stats.turns >= self.turn_limit and not self.calls.open

    @property
    def answer_is_unchecked(self) -> bool:
        return not self._last_response and bool(self._answer.text or not self.session)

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
                self._may_overflow = may_overflow(text_at(event, "content"))
                self._prompted_at = text_at(event, "timestamp")
            case "init":
                if self._result:
                    self._result = None
                    self.say(seen.TurnStarted())
                self.traits = STREAMING
                self.session = self._answer.session = text_at(event, "session_id")
                self.stats.begin_attempt(text_at(event, "model"))
            case "tool_use":
                self._tool_use(event)
            case "tool_result":
                self._tool_result(event)
            case "error" if event.get("severity") == "error":
                self._errors.fault = text_at(event, "message")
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

    def records(self, records: Iterable[Event]) -> None:
        """What has been added to the file of `--record-responses`. A subagent's are among them."""
        for response in filter(None, map(response_in, records)):
            self._recorded += 1
            if response.streamed:
                self._last_response = response
                if response.has_call:
                    self._whole_texts.clear()
                elif response.finish_reason in ("STOP", "MAX_TOKENS"):
                    self._whole_texts.append(response.text)
            if response.complete:
                self._offer_session()
                self.say(seen.StepFinished())
            if response.usage.tokens:
                self.stats.add_response(response.usage)
                self.say(seen.UsageReported(response.usage, str(self._recorded)))

    def wants_stderr(self, lines: bytes) -> bool:
        return self._errors.in_mid_message or super().wants_stderr(lines)

    def stderr_line(self, line: str) -> None:
        self._errors.add(line)

    def end(self, code: int | None) -> None:
        # Not before: the cause is on stderr, which may be read after the result.
        errors = self._errors
        self.calls.end_waiting()
        if self.out_of_turns and code is None:
            self.say(seen.TurnFailed(TURN_LIMIT))
        if self._result is None:
            self._answer.end_response()
            if self.form is Form.OBJECT:
                self.printout.drop_held()
            if code != 0 and errors.thrown:
                self.say(errors.report({}))
        elif self._result.get("error") or self._result.get("status", "success") != "success":
            error = object_at(self._result, "error")
            own = text_at(error, "type").startswith("Fatal") or errors.fault.startswith(HALTS)
            if not own and (error or errors.fault):
                self.say(errors.report(error))
            if error and self.form is Form.OBJECT:
                self.withheld = self._answer.error_object(error, errors.thrown.get("status") or code)

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        """A wrapper may lose Gemini's exit code, or join its stderr to its stdout."""
        errors = self._errors
        if joined := LAST_WORDS in "\n" + output[-4000:] and "Error when talking" in output:
            for line in output.splitlines():
                errors.add(line)
        if errors.thrown and (code != 0 or joined or not output.strip() or self._ended_on_a_call):
            return errors.report({})
        if errors.fault and not code:
            return errors.report({"type": "INVALID_STREAM"})
        if said := compiled(API_ERROR).fullmatch(sole_message(output)):
            return seen.FailureReported({"message": said[1]})
        if code or not (last := self._last_response):
            return None
        if not last.has_call:
            return unfinished(last.finish_reason)
        return self._dropped_request(last, (*MODEL_HOOKS, *TOOL_HOOKS))

    @property
    def _ended_on_a_call(self) -> bool:
        """The last response called a tool, and none came after it."""
        return bool(self._last_response and self._last_response.has_call)

    def _retry_notice(self, notice: seen.FailureReported) -> None:
        if self._result is None:  # else it is an old one, read late
            self.say(notice)

    def _offer_session(self) -> None:
        """Gemini saves no session without a whole response."""
        if self.session and not self._offered_session:
            self._offered_session = True
            self.say(seen.SessionKnown(self.session))

    def _tool_use(self, event: Event) -> None:
        self._answer.next_response()
        self._offer_session()
        self.stats.turns += not self.calls.open
        self.calls.start(event)

    def _tool_result(self, event: Event) -> None:
        self._answer.end_response(by_tool=True)
        self._errors.fault = ""
        if text_at(event.get("error"), "type") == "stop_execution" and not self._stopped_at_tool:
            self._stopped_at_tool = True
            if self.form is Form.TEXT:
                self.withheld += f"{HOOKED}stopped: {text_at(event['error'], 'message')}\n"
        self.stats.add_call(succeeded=event.get("status") == "success")
        self.calls.end(event)
        if not self._recorded:
            self.say(seen.StepFinished())

    def _conclude(self, result: Event, failed: bool) -> None:
        self._result, answer = result, self._answer
        self.calls.end_waiting()
        stats = object_at(result, "stats")
        self.stats.take_totals(stats)
        if not self._recorded and (usage := usage_in_stats(stats)).tokens:
            self.say(seen.UsageReported(usage, self.session))
        if not self._stopped_at_tool:
            answer.next_response()
        if self._whole_texts and not self.has_hook(("BeforeModel", "AfterModel")):  # which can add text
            answer.drop_false_start("".join(self._whole_texts))
        answer.end_response()
        fault = self._errors.fault
        halt = next((text for text in (*self._warnings, fault) if text.startswith(HALTS)), "")
        if failed or halt:
            detail = text_at(result.get("error"), "message") or fault or halt
            self.say(seen.TurnFailed(detail, answer.text or None))
            if halt.startswith(LOOP):
                self.say(seen.LoopReported(halt))
        elif report := self._failure_behind_success(result):
            fault, failed = text_at(report.payload, "message"), True
            self.say(report)
            self.say(seen.TurnFailed(fault, answer.text or None))
        else:
            self._end_turn(result)
        if self.form is Form.OBJECT:
            error = {"type": "INVALID_STREAM", "message": fault} if failed else None
            answer.end_object(self.stats.as_object(), error, self._warnings)
            if result.get("error"):  # after an exception it prints no object on stdout
                self.printout.drop_held()

    def _failure_behind_success(self, result: Event) -> seen.FailureReported | None:
        """Gemini reports success for any response with text, and after a tool for an empty one too."""
        if not (last := self._last_response):
            return seen.FailureReported(OVERFLOW) if self._prompt_overflowed(result) else None
        if not last.has_call:
            return None if last.finish_reason == "MAX_TOKENS" else unfinished(last.finish_reason)
        return self._dropped_request(last, MODEL_HOOKS) if self._ended_after_tools(result) else None

    def _ended_after_tools(self, result: Event) -> bool:
        """The model said nothing after its last tool, and no event gives a reason."""
        on_purpose = self._stopped_at_tool or self.calls.open or self._hook_spoke(result)
        return self.calls.count > 0 and not (on_purpose or self._answer.text.strip())

    def _dropped_request(self, last: ModelResponse, hooks: tuple[str, ...]) -> seen.FailureReported | None:
        """No request followed the tools. Gemini checks for an overflow before it asks a hook."""
        too_long = overflows(self.stats.model, last.usage.input_tokens or 0, self.calls.last_results_size)
        return seen.FailureReported(OVERFLOW) if too_long or not self.has_hook(hooks) else None

    def _end_turn(self, result: Event) -> None:
        answer, last = self._answer, self._last_response
        for call in self.calls.open:  # a hook ended the turn before they ran
            self.say(seen.ToolEnded(call, state=ToolState.REFUSED))
        if answer.text.strip():
            self._offer_session()
        if last and not last.has_call and last.finish_reason == "MAX_TOKENS":
            self.say(seen.OutputLimitReached(answer.text))
        elif not answer.text and self._ended_by_hook(result):
            self.finish(None)
        else:
            if answer.text.strip() and not last:
                self.say(seen.StepFinished())
            if last:
                empty = self.calls.count > 0 and not (last.has_call or last.has_text or answer.text.strip())
            else:
                empty = self._ended_after_tools(result) and not self.has_hook(MODEL_HOOKS)
            self.say(seen.TurnFinished(answer.text, answer.cut, empty))

    def _hook_spoke(self, result: Event) -> bool:
        warnings = result.get("warnings")
        said = warnings if isinstance(warnings, list) else self._warnings
        return any(isinstance(warning, str) and warning.startswith(HOOKED) for warning in said)

    def _prompt_overflowed(self, result: Event) -> bool | None:
        """`None` if only the size of the prompt can tell."""
        if not _asked_no_model(result) or self._answer.text or self._hook_spoke(result):
            return False
        saved = self.saved_a_prompt_since(self._prompted_at)
        return None if saved is None else not saved

    def _ended_by_hook(self, result: Event) -> bool:
        if not _asked_no_model(result):
            return False
        return self._prompt_overflowed(result) is False or (
            not self._may_overflow and self.has_hook(MODEL_HOOKS)
        )


def _asked_no_model(result: Event) -> bool:
    """A model that was asked is listed, even if its provider reported no usage."""
    return object_at(result, "stats").get("models") == {}
