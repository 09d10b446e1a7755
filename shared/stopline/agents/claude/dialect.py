"""Claude Code: `claude -p`, on its `stream-json` events (checked against 2.1.358)."""

from collections.abc import Iterable

from stopline.agents.claude import errors
from stopline.agents.claude.answer import ASKS_FOR_THE_REST
from stopline.agents.claude.printing import ClaudePrinter
from stopline.agents.claude.results import Results
from stopline.agents.claude.retries import RetryNotices
from stopline.agents.claude.tools import ClaudeToolCalls
from stopline.agents.claude.usage import ClaudeResponses
from stopline.agents.claude.waits import Waits
from stopline.agents.command_line import STREAMING, WHOLE_MESSAGES, Form
from stopline.agents.dialect import Dialect, Event, Printout
from stopline.json_values import object_at, objects_in, status_at, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState


class ClaudeDialect(Dialect):
    session_sign = b'"init"'
    event_sign = (
        r'(?:\{|\[\{) ?"(?:type": ?"(?:system|assistant|result|stream_event)"|[^\n]{0,2000}?"is_error":)'
    )
    plain_sign = errors.ERROR_START

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self.session = ""
        self.responses = ClaudeResponses(self.say)
        self.results = Results(self)
        self.retries = RetryNotices()
        self.waits = Waits(self.say)
        self.names_stop_reasons = False  # the provider does, so a response without one is not whole
        self._tools = ClaudeToolCalls(self.say)
        self._printer = ClaudePrinter(printout, form)
        self._in_turn = False
        self._in_step = False  # a streamed response has begun, and has given no stop reason
        self._streamed = False  # the current response's text was told as deltas
        self._message: str | None = None  # the id of the root's last message
        self._stop_reason = ""
        self._compacting = False

    @property
    def hides_progress(self) -> bool:
        return self._compacting or self.waits.subagents_work or self._tools.subagents_work

    @property
    def is_between_responses(self) -> bool:
        """The last response's tools have ended, so the next request is about to leave."""
        return (
            self._in_turn
            and self._stop_reason == "tool_use"
            and not (self._in_step or self._tools.any_running)
        )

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
                self.results.reset = errors.plan_reset(event)
            case "result":
                self._result(event)
                event = self.results.whole(event)
        self._printer.event(event, line)

    def end(self, code: int | None) -> None:
        self.responses.end()
        self.results.totals.add(usage=self.responses.root_counts)
        if self._in_turn:  # even if an earlier turn of this process finished
            self.say(seen.TurnFailed())
        elif self.results.unsettled:
            self.say(self.results.unsettled)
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
        self._in_turn, self._stop_reason, self.results.unsettled = True, "", None
        self.waits.end_all()

    def _system(self, event: Event) -> None:
        self.waits.system(event)
        self._tools.system(event)
        match event.get("subtype"):
            case "init":  # each turn begins with one
                if self.results.count:
                    self.progress()
                if self.session and not self.command_line:  # a wrapper may run Claude more than once
                    self.say(seen.TurnStarted())
                if (session := text_at(event, "session_id")) not in ("", self.session):
                    self.session = session
                    self.say(seen.SessionKnown(session))
            case "api_retry":
                if status_at(event, "error_status") is None:
                    self._cut_step()
                self._in_step = False
                self.say(self.retries.report(event))
            case "model_fallback":
                payload = {"code": text_at(event, "trigger"), "message": text_at(event, "content")}
                self._in_step = False
                self.say(seen.FailureReported(payload, seen.Source.WARNING))
            case "status" if self._compacting != (event.get("status") == "compacting"):
                self._compacting = not self._compacting
                self.progress()
            case "compact_boundary":
                self.results.cause = {}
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
            self.results.cause = self.results.cause if parent else cause
            if parent or not errors.at_the_output_limit(cause):
                source = seen.Source.ERROR if parent else seen.Source.WARNING
                report = errors.failure_report(cause, {}, self.results.reset)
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
        self.results.cause, self.results.reset = {}, {}
        reason = text_at(message, "stop_reason")
        if self._message != (name := text_at(message, "id")):
            self._message = name
            self.results.answer.response_began()
            self.results.totals.add(num_turns=1)
        if text.strip() or not text:
            self.progress("" if self._streamed and not reason else text)
        self.results.answer.wrote(text)
        self.responses.root_block(message)
        if calls_a_tool:
            self.results.called_a_tool = True
            self.results.answer.tool_called()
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
                self.results.answer.cut_off()
        if event.get("hook_feedback") and not parent:
            self.results.answer.hook_objected()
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
            self.results.totals.add(permission_denials=[denial])

    def _result(self, event: Event) -> None:
        unfinished = self._in_step and self.names_stop_reasons
        self._in_turn = self._in_step = False
        self.responses.result(event)
        self.results.totals.result_seen(event)
        self.waits.turn_ended(self.results.converses)
        self.results.judge(event, unfinished=unfinished)


def _holds_something(delta: Event) -> bool:
    return any(
        key != "type" and (value.strip() if isinstance(value, str) else value) for key, value in delta.items()
    )
