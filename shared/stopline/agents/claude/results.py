"""Judges each `result` of Claude Code, which may call a turn a success although its answer is not whole."""

from stopline.agents.claude import errors
from stopline.agents.claude.answer import ClaudeAnswer
from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.claude.printing import own_reason
from stopline.agents.claude.totals import ClaudeTotals
from stopline.agents.command_line import Form
from stopline.agents.dialect import Dialect, Event
from stopline.agents.json_lines import compact_json
from stopline.json_values import status_at, text_at
from stopline.runs import observations as seen

_OWN_ENDINGS = ("aborted_streaming", "aborted_tools", "max_turns", "budget_exhausted")
_BLOCKED = "a hook blocked the request to continue, so the job is unfinished"


class Results:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self.totals = ClaudeTotals()
        self.answer = ClaudeAnswer()
        self.count = 0
        self.resumes = False  # the first turn goes on with an earlier attempt's
        self.cause: Event = {}  # the last message that Claude wrote in place of the model's
        self.reset: Event = {}
        self.called_a_tool = False  # in this turn
        self.answered = False  # the last result is a whole answer
        self.unsettled: seen.FailureReported | None = None  # why a conversation's last turn failed
        self._structured = False
        self._answer_start = ""  # what the last result lacks
        self._overruled = False

    @property
    def converses(self) -> bool:
        line = self._dialect.command_line
        return isinstance(line, ClaudeCommandLine) and line.converses

    def judge(self, result: Event, *, unfinished: bool) -> None:
        """`unfinished`: the last response gave no stop reason, although this provider does give them."""
        dialect, text, stop_reason = self._dialect, text_at(result, "result"), result.get("stop_reason")
        completed = result.get("terminal_reason") == "completed"
        failed = result.get("subtype") != "success" or bool(result.get("is_error"))
        self.answered, self._overruled = False, not failed
        if errors.at_the_output_limit(self.cause):
            self.answer.cut_off()
            dialect.say(seen.OutputLimitReached(self.answer.start))
        elif failed or stop_reason == "refusal" or (completed and self.cause):
            self.answer.turn_ended()
            self._fail(result, text)
        elif stop_reason == "max_tokens":
            dialect.say(seen.OutputLimitReached(self.answer.start + text))
        elif completed and (stop_reason == "pause_turn" or (unfinished and not stop_reason)):
            dialect.say(seen.StepCut())
            dialect.say(seen.TurnFailed())
        elif (
            self.resumes
            and not self.count
            and text_at(result.get("prompt_ending"), "kind") == "blocked_by_hook"
        ):
            dialect.say(seen.TurnFailed(_BLOCKED, text))
        else:
            self._overruled = False
            self._succeed(result, text)
        # Text output gets the parts of earlier attempts as it is printed.
        earlier = "" if self.count or dialect.form is Form.TEXT else dialect.earlier_answer()
        self._answer_start = earlier + self.answer.start + ("\n\n" if failed and self.answer.start else "")
        self.answer.turn_ended()
        self.count, self.cause, self.called_a_tool = self.count + 1, {}, False

    def whole(self, result: Event) -> Event:
        """The result just judged, with its answer's earlier parts and the counts of earlier attempts."""
        if self._answer_start and isinstance(text := result.get("result"), str):
            result = result | {"result": self._answer_start + text}
        return self.totals.whole(result | {"is_error": True} if self._overruled else result)

    def _fail(self, result: Event, text: str) -> None:
        reason = text_at(result, "terminal_reason")
        if (
            result.get("stop_reason") == "refusal"
            or status_at(result, "api_error_status")
            or reason in ("api_error", *errors.OVERFLOWS)
            or errors.is_own_error(text)
            or (self.cause and reason not in _OWN_ENDINGS)
        ):
            report = errors.failure_report(result, self.cause, self.reset)
            if self.converses:  # the caller may yet mend it, as by choosing another model
                self.unsettled, report = report, report._replace(source=seen.Source.WARNING)
            self._dialect.say(report)
        self._dialect.say(seen.TurnFailed(own_reason(result), text or None))

    def _succeed(self, result: Event, text: str) -> None:
        dialect = self._dialect
        if (structured := result.get("structured_output")) is not None:
            self._structured = True
            text = text or compact_json(structured)
        self.answered = bool(self.answer.turn_finished(text, replaces=self.converses).strip())
        answer = self.answer.text
        if result.get("num_turns") == 0:  # a slash command, or a prompt that a hook blocked
            dialect.finish(answer or None)
        elif (
            dialect.command_line
            and dialect.command_line.options.has("--json-schema")
            and not self._structured
        ):
            dialect.say(
                seen.TurnFailed("the model gave none of the output that --json-schema asks for", text)
            )
        elif text_at(result, "terminal_reason") not in ("", "completed"):  # a hook has the last word
            dialect.finish(answer if answer.strip() else None)
        else:
            empty = not answer.strip() and result.get("stop_reason") != "tool_use"
            dialect.finish(answer, ended_empty=empty and self.called_a_tool)
