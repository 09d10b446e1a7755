"""Claude Code: `claude -p`, on its `stream-json` events (checked against 2.1.358)."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from json import dumps

from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.claude.printing import Printer, own_reason
from stopline.agents.claude.waits import Waits
from stopline.agents.command_line import STREAMING, WHOLE_MESSAGES, Form
from stopline.agents.dialect import Dialect, Event, Printout, sole_message
from stopline.json_values import number_at, object_at, objects_in, status_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen

SUBAGENT_TOOLS = ("Agent", "Task")
SUBAGENT_ERROR = "Agent terminated early due to an API error: "
OVERFLOWS = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
# The sentences that stand in plain output for a provider's failure. Other text is only its stated cause.
OWN_ERRORS = (
    r"API Error: |Credit balance is too low|Invalid API key|Not logged in|Failed to authenticate\b"
    r"|Prompt is too long|There's an issue with the selected model|You've hit your .{0,30}limit"
    r"|Claude AI usage limit reached|OAuth token (?:has expired|revoked)"
)


class ClaudeDialect(Dialect):
    event_sign = (
        r'(?:\{|\[\{) ?"(?:type": ?"(?:system|assistant|result|stream_event)"|[^\n]{0,2000}?"is_error":)'
    )
    plain_sign = OWN_ERRORS
    error_line = r"(?P<message>API Error: (?P<status>[45]\d\d)\b.*)"

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self._session = ""
        self._in_step = False  # a streamed response has begun, and has given no stop reason
        self._streamed = False  # the current response's text was told as deltas
        self._stop_reason = ""
        self._in_turn = False
        self._cause: Event = {}  # the last message that Claude wrote in place of the model's
        self._reset: Event = {}
        self._subagents: dict[str, bool] = {}  # by tool call: whether it outlives that call
        self._compacting = False
        self._waits = Waits(self.say)
        self._printer = Printer(printout, form)
        self._last_text = self._text_before_hook = ""
        self._answer = ""  # of all its turns: each background task that ends starts another
        self._structured = False
        self._unsettled: seen.FailureReported | None = None

    @property
    def hides_progress(self) -> bool:
        return self._compacting or self._waits.subagents_work or bool(self._subagents)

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
            if type(partial := event.get("event")) is not dict:
                return
            parent = event.get("parent_tool_use_id")
            if partial.get("type") != "content_block_delta":
                if not parent:
                    self._frame(partial)
            elif parent:
                self.say(seen.Progress("", text_at(event, "parent_tool_use_id")))
            else:
                self.delta(text_at(partial.get("delta"), "text"))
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
                self._tool_results(event, parent)
                if event.get("hook_feedback") and not parent:
                    self._text_before_hook = self._last_text
                    self._waits.end_all()
            case "rate_limit_event":
                self._reset = _reset(event)
            case "result":
                self._result(event)
        self._printer.event(event, line)

    def end(self, code: int | None) -> None:
        if self._in_turn:  # even if an earlier turn of this process finished
            self.say(seen.TurnFailed())
        elif self._unsettled:
            self.say(self._unsettled)
        self._printer.end()

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        message = sole_message(output)
        if (failure := super().plain_failure(output, code)) or code == 0:
            return failure
        return seen.FailureReported({"message": message}) if compiled(OWN_ERRORS).match(message) else None

    def _frame(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "message_start":
            self._cut_step()
            self._wake()
            self.traits, self._in_step, self._streamed = STREAMING, True, True
        elif kind == "message_delta" and (reason := text_at(event.get("delta"), "stop_reason")):
            self._finish_step(reason)
        elif kind == "message_stop":
            self._waits.response_closed(self._stop_reason)

    def _finish_step(self, reason: str) -> None:
        self._in_step, self._stop_reason = False, reason
        self.say(seen.StepFinished())

    def _cut_step(self) -> None:
        if self._in_step:
            self._in_step = self._streamed = False
            self.say(seen.StepCut())

    def _wake(self) -> None:
        self._in_turn, self._stop_reason, self._unsettled = True, "", None
        self._waits.end_all()

    def _system(self, event: Event) -> None:
        call = text_at(event, "tool_use_id")
        self._waits.system(event)
        match event.get("subtype"):
            case "init" if (session := text_at(event, "session_id")) not in ("", self._session):
                self._session = session
                self.say(seen.SessionKnown(session))
            case "api_retry":
                self._retry(event)
            case "model_fallback":
                payload = {"code": text_at(event, "trigger"), "message": text_at(event, "content")}
                self._in_step = False
                self.say(seen.FailureReported(payload, seen.Source.WARNING))
            case "status" if self._compacting != (event.get("status") == "compacting"):
                self._compacting = not self._compacting
                self.progress()
            case "task_started" if call in self._subagents:
                self._subagents[call] = event.get("is_backgrounded") is True
            case "task_notification" if call in self._subagents:
                if (summary := text_at(event, "summary")).startswith(SUBAGENT_ERROR):
                    self.say(seen.FailureReported(summary.removeprefix(SUBAGENT_ERROR), descendant=call))
                self._end_subagent(call, failed=event.get("status") != "completed")
            case "task_progress" | "thinking_tokens" | "compact_boundary":
                self.progress()

    def _retry(self, event: Event) -> None:
        status, code = status_at(event, "error_status"), text_at(event, "error")
        if status is None:
            self._cut_step()
            status = 401 if code == "authentication_failed" else None  # so it may refresh its token once
        self._in_step = False
        notice: Event = {"type": "retry", "code": code}
        if status is None and code == "unknown":
            notice.update(code="ConnectionError", message="no whole response came from the provider")
        else:
            notice["message"] = f"Claude Code got {f'HTTP {status}' if status else 'an error'}, {code}"
        if delay := number_at(event, "retry_delay_ms"):
            notice["retry_after"] = delay / 1000
        self.say(seen.FailureReported(notice, seen.Source.RETRY_NOTICE, status))

    def _assistant(self, event: Event, parent: str | None) -> None:
        blocks = objects_in(object_at(event, "message").get("content"))
        text = "".join(text_at(block, "text") for block in blocks)
        if event.get("error") or event.get("is_api_error_message"):
            # Only the result is final: Claude may yet compact, or ask for the rest of a long answer.
            cause = {**event, "result": text}
            self._cause = self._cause if parent else cause
            source = seen.Source.ERROR if parent else seen.Source.WARNING
            self.say(self._report(cause, {})._replace(source=source, descendant=parent))
            return
        if event.get("aborted"):
            return
        if parent:
            self.say(seen.StepFinished(parent))
        else:
            self._wake()
            self._cause, self._reset = {}, {}
            self.progress("" if self._streamed else text)
            self._last_text = text or self._last_text
            # A message that names its stop reason is whole: Claude repeats a cut request unstreamed.
            if (reason := text_at(event.get("message"), "stop_reason")) or not self._in_step:
                self._finish_step(reason)
                self._waits.response_closed(reason)
        for block in blocks:
            if block.get("type") == "tool_use":
                call, subagent = text_at(block, "id"), block.get("name") in SUBAGENT_TOOLS
                self.say(seen.ToolStarted(call, subagent, parent))
                self._waits.tool_called(block)
                if subagent:
                    self._subagents[call] = False
                    self.say(seen.DescendantStarted(call, text_at(block.get("input"), "description")))

    def _tool_results(self, event: Event, parent: str | None) -> None:
        for block in objects_in(object_at(event, "message").get("content")):
            if block.get("type") == "tool_result":
                call = text_at(block, "tool_use_id")
                self.say(seen.ToolEnded(call, parent))
                if not self._subagents.get(call):
                    self._end_subagent(call, failed=block.get("is_error") is True)

    def _end_subagent(self, call: str, failed: bool) -> None:
        if self._subagents.pop(call, None) is not None:
            self.say(seen.DescendantEnded(call, failed))

    def _result(self, event: Event) -> None:
        self._in_turn = self._in_step = False
        self._waits.turn_ended(self._converses)
        answer, reason = text_at(event, "result"), text_at(event, "terminal_reason")
        refused = event.get("stop_reason") == "refusal"
        if event.get("subtype") == "success" and not event.get("is_error") and not refused:
            self._succeed(event, answer)
            return
        from_provider = self._cause or refused or status_at(event, "api_error_status")
        if from_provider or reason in ("api_error", *OVERFLOWS) or compiled(OWN_ERRORS).match(answer):
            report = self._report(event, self._cause)
            if self._converses:  # the caller may yet mend it, as by choosing another model
                self._unsettled, report = report, report._replace(source=seen.Source.WARNING)
            self.say(report)
        self.say(seen.TurnFailed(own_reason(event), answer or None))

    def _succeed(self, result: Event, text: str) -> None:
        if (structured := result.get("structured_output")) is not None:
            self._structured = True
            text = text or dumps(structured, ensure_ascii=False, separators=(",", ":"))
        if self._converses or not self._answer.strip():
            self._answer = text or self._text_before_hook
        elif text.strip() and len(self._answer) <= seen.MAX_ANSWER:
            self._answer = self._answer.removesuffix("\n") + "\n\n" + text
        self._last_text = self._text_before_hook = ""
        if result.get("num_turns") == 0:  # a slash command
            self.finish(self._answer or None)
        elif self.command_line and self.command_line.options.has("--json-schema") and not self._structured:
            self.say(seen.TurnFailed("the model gave none of the output that --json-schema asks for", text))
        else:
            self.finish(self._answer)

    def _report(self, event: Event, cause: Event) -> seen.FailureReported:
        """The text counts only where Claude marks it as its own, for the model may have written it."""
        text = text_at(event, "result")
        own = event.get("error") or event.get("terminal_reason") in ("api_error", *OVERFLOWS)
        message = text_at(cause, "result") or (text if own or compiled(OWN_ERRORS).match(text) else "")
        code = text_at(cause or event, "error")
        if event.get("terminal_reason") in OVERFLOWS:
            code = "prompt_too_long"
        elif event.get("stop_reason") == "refusal":
            code = "content_filter"
        payload = {"code": code, "type": text_at(event, "api_error_type"), "message": message}
        status = status_at(event, "api_error_status") or status_at(cause, "api_error_status")
        limited = status == 429 or code == "rate_limit"
        return seen.FailureReported(payload | self._reset if limited else payload, status=status)


def _reset(event: Event) -> Event:
    """When a spent plan resets: by Claude's clock if it gives that, so a saved log reads as it ran."""
    limit = object_at(event, "rate_limit_info")
    resets_at = number_at(limit, "resetsAt")
    if limit.get("status") != "rejected" or not resets_at or limit.get("isUsingOverage"):
        return {}
    with suppress(ValueError, OverflowError):
        return {
            "retry_after": max(
                resets_at - datetime.fromisoformat(text_at(event, "written_at")).timestamp(), 0
            )
        }
    return {"resets_at": resets_at}
