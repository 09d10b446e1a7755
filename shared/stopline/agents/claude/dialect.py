"""Claude Code: `claude -p`, on its `stream-json` events (checked against 2.1.358)."""

from collections.abc import Iterable
from json import dumps

from stopline.agents.claude import errors
from stopline.agents.claude.answer import ASKS_FOR_THE_REST, Answer
from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.claude.printing import Printer, own_reason
from stopline.agents.claude.tools import ToolCalls
from stopline.agents.claude.totals import Totals
from stopline.agents.claude.usage import Responses
from stopline.agents.claude.waits import Waits
from stopline.agents.command_line import STREAMING, WHOLE_MESSAGES, Form
from stopline.agents.dialect import Dialect, Event, Printout
from stopline.json_values import object_at, objects_in, status_at, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

_OWN_ENDINGS = ("aborted_streaming", "aborted_tools", "max_turns", "budget_exhausted")


class ClaudeDialect(Dialect):
    event_sign = (
        r'(?:\{|\[\{) ?"(?:type": ?"(?:system|assistant|result|stream_event)"|[^\n]{0,2000}?"is_error":)'
    )
    plain_sign = errors.ERROR_START

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self.session = ""
        self.totals = Totals()
        self.responses = Responses(self.say)
        self.waits = Waits(self.say)
        self.results = 0
        self.answered = False  # the last result is a whole answer
        self.names_stop_reasons = False  # the provider does, so a response without one is not whole
        self.unsettled: seen.FailureReported | None = None  # why a conversation's last turn failed
        self._tools = ToolCalls(self.say)
        self._answer = Answer()
        self._answer_start = ""  # what the last result lacks
        self._printer = Printer(printout, form)
        self._in_turn = False
        self._in_step = False  # a streamed response has begun, and has given no stop reason
        self._streamed = False  # the current response's text was told as deltas
        self._message: str | None = None  # the id of the root's last message
        self._stop_reason = ""
        self._cause: Event = {}  # the last message that Claude wrote in place of the model's
        self._reset: Event = {}
        self._compacting = False
        self._called_a_tool = False  # in this turn
        self._structured = False

    @property
    def hides_progress(self) -> bool:
        return self._compacting or self.waits.subagents_work or self._tools.subagents_work

    @property
    def _converses(self) -> bool:
        return isinstance(self.command_line, ClaudeCommandLine) and self.command_line.converses

    def opens(self, event: Event) -> bool:
        kind = event.get("type")
        if kind == "result":
            return "is_error" in event and "subtype" in event
        return kind in ("system", "assistant", "stream_event") and (
            "session_id" in event or "subtype" in event
        )

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        kind = event.get("type")
        if kind == "stream_event":
            self._stream_event(event)
            return
        if kind != "result" and self.traits is not STREAMING:
            self.traits = WHOLE_MESSAGES
        parent = text_at(event, "parent_tool_use_id") or None
        match kind:
            case "system":
                self._system(event)
            case "assistant":
                self._assistant(event, parent)
            case "user":
                self._user(event, parent)
            case "rate_limit_event":
                self._reset = errors.plan_reset(event)
            case "result":
                self._result(event)
                event = self.whole_result(event)
        self._printer.event(event, line)

    def whole_result(self, result: Event) -> Event:
        """The result just read, with its answer's earlier parts and the counts of earlier attempts."""
        if self._answer_start and isinstance(text := result.get("result"), str):
            result = result | {"result": self._answer_start + text}
        return self.totals.whole(result)

    def end(self, code: int | None) -> None:
        self.responses.end()
        self.totals.add(usage=self.responses.root_counts)
        if self._in_turn:  # even if an earlier turn of this process finished
            self.say(seen.TurnFailed())
        elif self.unsettled:
            self.say(self.unsettled)
        self._printer.end()

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        return errors.in_plain_output(output, code)

    def _stream_event(self, event: Event) -> None:
        if type(frame := event.get("event")) is not dict:
            return
        parent = event.get("parent_tool_use_id")
        if frame.get("type") != "content_block_delta":
            if not parent:
                self._frame(frame)
        elif not parent and (text := text_at(frame.get("delta"), "text")):
            self.delta(text)
        elif _holds_something(object_at(frame, "delta")):
            if parent:
                self.say(seen.Progress("", text_at(event, "parent_tool_use_id")))
            else:
                self.delta("")

    def _frame(self, frame: Event) -> None:
        kind = frame.get("type")
        if kind == "message_start":
            self._cut_step()
            self._wake()
            self.responses.begin(object_at(frame, "message"))
            self.traits, self._in_step, self._streamed, self._message = STREAMING, True, True, None
        elif kind == "message_delta" and (reason := text_at(frame.get("delta"), "stop_reason")):
            self.responses.end(object_at(frame, "usage"))
            self.names_stop_reasons = True
            self._finish_step(reason)
        elif kind == "message_stop":
            self.waits.response_closed(self._stop_reason)

    def _finish_step(self, reason: str) -> None:
        self._in_step, self._stop_reason = False, reason
        if reason not in ("refusal", "pause_turn"):
            self.say(seen.StepFinished())

    def _cut_step(self) -> None:
        self.responses.end()
        if self._in_step:
            self._in_step = self._streamed = False
            self.say(seen.StepCut())

    def _wake(self) -> None:
        self._in_turn, self._stop_reason, self.unsettled = True, "", None
        self.waits.end_all()

    def _system(self, event: Event) -> None:
        self.waits.system(event)
        self._tools.system(event)
        match event.get("subtype"):
            case "init":  # each turn begins with one
                if self.results:
                    self.progress()
                if (session := text_at(event, "session_id")) not in ("", self.session):
                    self.session = session
                    self.say(seen.SessionKnown(session))
            case "api_retry":
                if status_at(event, "error_status") is None:
                    self._cut_step()
                self._in_step = False
                self.say(errors.retry_notice(event))
            case "model_fallback":
                payload = {"code": text_at(event, "trigger"), "message": text_at(event, "content")}
                self._in_step = False
                self.say(seen.FailureReported(payload, seen.Source.WARNING))
            case "status" if self._compacting != (event.get("status") == "compacting"):
                self._compacting = not self._compacting
                self.progress()
            case "compact_boundary":
                self._cause = {}
                self.progress()
            case "task_progress" | "thinking_tokens":
                self.progress()

    def _assistant(self, event: Event, parent: str | None) -> None:
        message = object_at(event, "message")
        blocks = objects_in(message.get("content"))
        text = "".join(text_at(block, "text") for block in blocks)
        calls = [block for block in blocks if block.get("type") == "tool_use"]
        if event.get("error") or event.get("is_api_error_message"):
            # Only the result is final: Claude may yet compact, or ask for the rest of a long answer.
            cause = {**event, "result": text}
            self._cause = self._cause if parent else cause
            if parent or not _at_the_output_limit(cause):
                source = seen.Source.ERROR if parent else seen.Source.WARNING
                report = errors.failure_report(cause, {}, self._reset)
                self.say(report._replace(source=source, descendant=parent))
            return
        if event.get("aborted"):
            return
        if parent:
            self.say(seen.StepFinished(parent))
            self.responses.subagent_block(message, parent, calls_a_tool=bool(calls))
        else:
            self._root_block(message, text, calls_a_tool=bool(calls))
        for call in calls:
            self._tools.start(call, parent)

    def _root_block(self, message: Event, text: str, *, calls_a_tool: bool) -> None:
        self._wake()
        self._cause, self._reset = {}, {}
        reason = text_at(message, "stop_reason")
        if self._message != (name := text_at(message, "id")):
            self._message = name
            self._answer.response_began()
            self.totals.add(num_turns=1)
        if text.strip() or not text:
            self.progress("" if self._streamed and not reason else text)
        self._answer.wrote(text)
        self.responses.root_block(message)
        if calls_a_tool:
            self._called_a_tool = True
            self._answer.tool_called()
        # Without partial messages, a block of text does not show that its response will end properly.
        if reason or (calls_a_tool and not self._in_step):
            self._finish_step(reason)
            self.waits.response_closed(reason)

    def _user(self, event: Event, parent: str | None) -> None:
        for block in objects_in(object_at(event, "message").get("content")):
            if block.get("type") == "tool_result":
                self._tool_result(block, event, parent)
            elif (
                event.get("isSynthetic")
                and not parent
                and text_at(block, "text").startswith(ASKS_FOR_THE_REST)
            ):
                self._answer.cut_off()
        if event.get("hook_feedback") and not parent:
            self._answer.hook_objected()
            self.say(seen.StepFinished())
            self.waits.end_all()

    def _tool_result(self, block: Event, event: Event, parent: str | None) -> None:
        details = object_at(event, "tool_use_result")
        self.responses.subagent_ended(text_at(block, "tool_use_id"), details)
        call, state = self._tools.end(block, event, parent)
        if state is ToolState.SUCCEEDED:
            self.waits.tool_succeeded(call, details)
        elif state is ToolState.REFUSED and call:
            denial = {
                "tool_name": call.get("name"),
                "tool_use_id": call.get("id"),
                "tool_input": call.get("input"),
            }
            self.totals.add(permission_denials=[denial])

    def _result(self, event: Event) -> None:
        unfinished = self._in_step and self.names_stop_reasons and not event.get("stop_reason")
        self._in_turn = self._in_step = self.answered = False
        self.responses.result(event)
        self.totals.add(usage=object_at(event, "usage"))
        self.totals.result_seen(event)
        self.waits.turn_ended(self._converses)
        text = text_at(event, "result")
        # Claude may call a turn complete although its last response was not.
        completed = event.get("terminal_reason") == "completed"
        failed = event.get("subtype") != "success" or event.get("is_error") or (completed and self._cause)
        if _at_the_output_limit(self._cause):
            self._answer.cut_off()
            self.say(seen.OutputLimitReached(self._answer.start))
        elif not failed and event.get("stop_reason") == "max_tokens":
            self.say(seen.OutputLimitReached(self._answer.start + text))
        elif completed and not failed and (unfinished or event.get("stop_reason") == "pause_turn"):
            self.say(seen.StepCut())
            self.say(seen.TurnFailed())
        elif failed or event.get("stop_reason") == "refusal":
            self._answer.turn_ended()
            self._fail(event, text)
        else:
            self._succeed(event, text)
        # Text output gets the parts of earlier attempts as it is printed.
        earlier = "" if self.results or self.form is Form.TEXT else self.earlier_answer()
        self._answer_start = earlier + self._answer.start + ("\n\n" if failed and self._answer.start else "")
        self.results += 1
        self._answer.turn_ended()
        self._cause, self._called_a_tool = {}, False

    def _fail(self, result: Event, text: str) -> None:
        reason = text_at(result, "terminal_reason")
        from_provider = result.get("stop_reason") == "refusal" or status_at(result, "api_error_status")
        if (
            from_provider
            or reason in ("api_error", *errors.OVERFLOWS)
            or errors.is_own_error(text)
            or (self._cause and reason not in _OWN_ENDINGS)
        ):
            report = errors.failure_report(result, self._cause, self._reset)
            if self._converses:  # the caller may yet mend it, as by choosing another model
                self.unsettled, report = report, report._replace(source=seen.Source.WARNING)
            self.say(report)
        self.say(seen.TurnFailed(own_reason(result), text or None))

    def _succeed(self, result: Event, text: str) -> None:
        if (structured := result.get("structured_output")) is not None:
            self._structured = True
            text = text or dumps(structured, ensure_ascii=False, separators=(",", ":"))
        said = self._answer.turn_finished(text, replaces=self._converses)
        answer = self._answer.text
        if result.get("num_turns") == 0:  # a slash command, or a prompt that a hook blocked
            self.finish(answer or None)
        elif self.command_line and self.command_line.options.has("--json-schema") and not self._structured:
            self.say(seen.TurnFailed("the model gave none of the output that --json-schema asks for", text))
        elif text_at(result, "terminal_reason") not in (
            "",
            "completed",
        ):  # a hook ended it, and has the last word
            self.finish(answer or None)
        else:
            empty = not (said.strip() or answer.strip()) and result.get("stop_reason") != "tool_use"
            self.answered = bool(said.strip())
            self.finish(answer, ended_empty=empty and self._called_a_tool)


def _at_the_output_limit(cause: Event) -> bool:
    """The same code also stands for a full context window, which a resume would not mend."""
    return cause.get("error") == "max_output_tokens" and "context window" not in text_at(cause, "result")


def _holds_something(delta: Event) -> bool:
    return any(
        key != "type" and (value.strip() if isinstance(value, str) else value) for key, value in delta.items()
    )
