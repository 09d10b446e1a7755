"""Codex: `codex exec`, on its `--json` events and its session files (checked against 0.177.4)."""

from collections.abc import Callable, Iterable

from stopline.agents.codex import errors
from stopline.agents.codex.rollout import Rollout, usage_in
from stopline.agents.codex.tools import item_ended, item_started
from stopline.agents.command_line import WHOLE_MESSAGES, Form
from stopline.agents.dialect import Dialect, Event, Printout, hold_all, pieces, sole_message
from stopline.json_values import object_at, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState, Usage
from stopline.runs.usage import minus

NOT_TOOLS = ("agent_message", "reasoning", "plan", "todo_list", "error")  # an unknown item may be a tool
ANSWERED_TOOLS = ("command_execution", "file_change", "mcp_tool_call")  # the model gets their results
BANNER = "OpenAI Codex v"


class CodexDialect(Dialect):
    """Tool calls and tokens come from the session files where those are read, and else from the events."""

    session_sign = b'"thread.started"'
    event_sign = r'\{ ?"type": ?"(?:thread|turn|item)\.'
    plain_sign = r"OpenAI Codex v\d|■ unexpected status "
    stderr_signs = (b"ERROR", BANNER.encode())

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self.since = 0.0  # when the attempt began, by the wall clock
        self.used_before: Usage | None = None  # by the session, if stopline has resumed it
        self.has_hook: Callable[[str], bool] = lambda _: False
        self.rollouts: dict[str, Rollout] = {}  # of the threads whose files are worth reading
        self.finished = False
        self._root = Rollout("", self.say, 0)
        self._turn_end: Event | None = None  # held until the session file has caught up
        self._answer = ""
        self._last_message: str | None = None  # since the last tool call
        self._first_tool: seen.ToolStarted | None = None  # that the events showed
        self._tools_from_events = self._owes_a_message = False
        self._open_tools: set[str] = set()
        self._error = ""  # the last one that it did not say it would retry
        self._saw_banner = False

    def opens(self, event: Event) -> bool:
        return event.get("type") in ("thread.started", "turn.started", "turn.completed", "turn.failed")

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        self.traits = WHOLE_MESSAGES
        match event.get("type"):
            case "item.started" | "item.updated" | "item.completed" as stage:
                self._item(object_at(event, "item"), done=stage == "item.completed")
            case "thread.started" if thread := text_at(event, "thread_id"):
                self._end_turn()  # a wrapper may run Codex more than once
                if self.finished:
                    self.say(seen.TurnStarted())
                self._root = self.rollouts.setdefault(thread, Rollout(thread, self.say, self.since))
                self.say(seen.SessionKnown(thread))
            case "error":
                self._trouble(text_at(event, "message"))
            case "turn.completed" | "turn.failed":
                self._turn_end = event
                if not self._root.in_turn:
                    self._end_turn()

    def rows(self, thread: str, rows: Iterable[Event]) -> None:
        """What has been added to the session file of one of `rollouts`."""
        rollout = self.rollouts[thread]
        if self._tools_from_events:
            return
        for row in rows:
            rollout.row(row)
        for child in rollout.subagents.keys() - self.rollouts.keys():
            self.rollouts[child] = Rollout(child, self.say, self.since, subagent=True)
            self.rollouts[child].title = rollout.subagents[child]
        if not self._root.in_turn:
            self._end_turn()

    def wants_stderr(self, lines: bytes) -> bool:
        return bool(self._error) or super().wants_stderr(lines)

    def stderr_line(self, line: str) -> None:
        """Without `--json`, stderr is a transcript, in which `codex` heads each thing the model says."""
        if line.startswith("ERROR: ") and not line.startswith("ERROR: Reconnecting"):
            self._error = line.removeprefix("ERROR: ")
        elif line in ("codex", "exec"):
            self._error = ""
        elif line.startswith(BANNER):
            self._saw_banner = True

    def end(self, code: int | None) -> None:
        if self._first_tool and not self._tools_from_events and not self._file_showed_a_tool:
            self.say(self._first_tool)  # a retry from the start is not safe, whatever the file lacks
        self._end_turn()
        if not self.finished:
            self.printout.drop_held()

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        """A wrapper may lose Codex's exit code, or join its stderr to its stdout."""
        if joined := any(line.startswith(BANNER) for line in output[:4000].splitlines()):
            for line in output.splitlines():
                self.stderr_line(line)
        if self._error and (code != 0 or (self._saw_banner and not output.strip())):
            return errors.failure_in(self._error)
        if output.strip() in errors.NO_REVIEW:
            return errors.EMPTY_REVIEW
        sentence = errors.own_sentence(f"ERROR: {self._error}" if joined else sole_message(output))
        return errors.failure_in(sentence) if sentence else None

    @property
    def _file_showed_a_tool(self) -> bool:
        return any(rollout.called_a_tool for rollout in self.rollouts.values())

    def _item(self, item: Event, done: bool) -> None:
        kind = item.get("type")
        if kind not in NOT_TOOLS:
            self._tool(item, done)
        elif kind == "agent_message" and done:
            self._last_message = text = text_at(item, "text")
            if text.strip() and text not in errors.NO_REVIEW:
                self.progress(f"\n\n{text}" if self._answer else text)
                self._answer = text
            if self.form is Form.TEXT:  # it prints its last message, even an empty one
                self.printout.drop_held()
                hold_all(self.printout, pieces(text), [b"\n"])
        elif kind not in ("error", "agent_message"):  # an error item is a warning about the config
            self.progress()

    def _tool(self, item: Event, done: bool) -> None:
        name = text_at(item, "id")
        if name not in self._open_tools:
            self._open_tools.add(name)
            self._last_message, self._owes_a_message = None, item.get("type") in ANSWERED_TOOLS
            if not self._first_tool:
                self._first_tool, self._tools_from_events = item_started(item), not self._root.began
            if self._tools_from_events:
                self.say(item_started(item))
            self.say(seen.StepFinished())
        if done:
            self._open_tools.remove(name)
            if self._tools_from_events:
                self.say(item_ended(item))

    def _trouble(self, message: str) -> None:
        if notice := errors.retry_notice_in(message):
            self.say(notice)
        elif message:  # only `turn.failed` is final
            self._error = message
            if not errors.is_output_limit(message):
                self.say(errors.failure_in(message)._replace(source=seen.Source.WARNING))

    def _end_turn(self) -> None:
        event, self._turn_end = self._turn_end, None
        if event is None:
            return
        if self._tools_from_events:  # Codex ends the commands that it left in the background
            for name in self._open_tools:
                self.say(seen.ToolEnded(name, state=ToolState.INTERRUPTED))
        self._open_tools.clear()
        self.finished = False
        if event["type"] == "turn.completed":
            self._complete(usage_in(object_at(event, "usage")))
            return
        message = text_at(event.get("error"), "message") or self._error
        if errors.is_output_limit(message):
            from_an_earlier_response = self._follows_file and not self._root.last_response_had_text
            self.say(seen.OutputLimitReached("" if from_an_earlier_response else self._last_message or ""))
            return
        if message:
            self.say(errors.failure_in(message))
        self.say(seen.TurnFailed("Codex ended its turn on an error"))

    @property
    def _follows_file(self) -> bool:
        return self._root.began and not self._tools_from_events

    def _complete(self, total: Usage) -> None:
        """`total` is that of the whole session, and is all zeros where Codex knows nothing."""
        used = minus(total, self.used_before or Usage())
        if used.tokens and not self._follows_file:
            self.say(seen.UsageReported(used, self._root.thread))
        if self._follows_file:
            blocked, empty = not self._root.prompted, self._root.last_response_was_empty
        else:
            blocked, empty = not used.tokens, self._events_end_empty
        blocked = blocked and self._last_message is None and not self._first_tool
        if blocked and (self._follows_file or self.has_hook("UserPromptSubmit")):
            self._end_blocked()
            return
        if self._last_message in errors.NO_REVIEW:
            self.say(errors.EMPTY_REVIEW)
            self.say(seen.TurnFailed(stated=self._last_message))
            return
        self.finished = True
        if self._last_message and not empty:
            self.say(seen.StepFinished())
        self.finish(self._answer, ended_empty=empty and bool(self._first_tool or self._file_showed_a_tool))

    @property
    def _events_end_empty(self) -> bool:
        """A response with no output prints no event, and neither does a hook that ends the turn at a tool."""
        if self._last_message is not None:
            return not self._last_message.strip()
        return self._owes_a_message and not self.has_hook("ToolUse")

    def _end_blocked(self) -> None:
        if self.used_before is not None:
            self.say(seen.TurnFailed("a UserPromptSubmit hook blocked the request to continue the job"))
            return
        self.finish(None)
        if self.form is Form.TEXT:
            self.withheld = "hook: UserPromptSubmit Blocked\n"
