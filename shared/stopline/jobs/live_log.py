"""Tells a person, on stderr, what a run is doing."""

import asyncio
import os
import time
from contextlib import suppress
from typing import Protocol, Self

from stopline.agents.outlet import Outlet
from stopline.durations import format_duration
from stopline.jobs import log_lines
from stopline.processes.tasks import cancel_all
from stopline.redaction import Redactor
from stopline.runs.advice import one_line
from stopline.runs.events import EventType, RunEvent
from stopline.runs.observations import Source
from stopline.runs.record import Attempt, Decision, Failure, Reason, Record, ToolCall

MAX_UNWRITTEN = 20_000  # lines that wait for a slow reader
MAX_COMMENT = 4000  # characters
# An error's text is printed once. If the run soon ends on it, the last line is the place for it.
ERROR_DELAY = 30.0
STATUS_DELAY = 1.0
LONG_TOOL = 60.0  # a plain log then says that the tool is still running
FLUSH_PATIENCE = 1.0


class Groups(Protocol):
    """The lines that make a CI service fold a part of its log."""

    def start(self, title: str) -> str: ...

    def end(self) -> str: ...


class LiveLog:
    """A sink for run events. On a terminal it also keeps a line on what the run is waiting for."""

    def __init__(
        self,
        outlet: Outlet,
        agent: str,
        redactor: Redactor,
        *,
        detailed: bool = True,
        groups: Groups | None = None,
        agent_is_silent: bool = True,
    ) -> None:
        """Unless `detailed`, it leaves out tool calls and the agent's comments.

        An agent that is not silent prints for itself, so the status line shows only between its attempts.
        """
        self._outlet, self._redactor = outlet, redactor
        self._agent = self._own_agent = agent
        self._detailed, self._groups, self._agent_is_silent = detailed, groups, agent_is_silent
        self._on_terminal = outlet.is_terminal and os.environ.get("TERM") != "dumb"
        self._in_colour = not os.environ.get("NO_COLOR")
        self._unwritten: list[str] = []
        self._dropped = 0
        self._more, self._written = asyncio.Event(), asyncio.Event()
        self._written.set()
        self._in_attempt = False
        self._comment = self._last_said = ""
        self._running: dict[int, tuple[ToolCall, float]] = {}
        self._long_tools: set[int] = set()
        self._awaited: tuple[str, float, float] | None = None  # what for, since when, and for how long
        self._unsaid: tuple[Failure, float] | None = None
        self._said: set[str] = set()

    async def __aenter__(self) -> Self:
        self._writer = asyncio.create_task(self._keep_writing())
        return self

    async def __aexit__(self, *_: object) -> None:
        """What has not been written by now is dropped."""
        await cancel_all(self._writer)

    async def drain(self) -> None:
        await self._written.wait()

    async def flush(self) -> None:
        """Called before an agent starts, so that its output follows our lines."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_PATIENCE):
                await self.drain()

    def say(self, text: str) -> None:
        if text != self._last_said:
            self._last_said = text
            self._add(log_lines.inert(f"stopline: {text}"))

    def say_ending(self, record: Record, stderr_shown: bool) -> None:
        """`stderr_shown`: the agent's own stderr went to the same reader."""
        failure, shown = record.failure, False
        if failure:
            passed_on = record.attempts[-1].stderr if stderr_shown and record.attempts else ""
            just_above = " ".join(" ".join(passed_on.splitlines()[-3:]).split())
            shown = _gist(failure) in self._said or one_line(failure.detail) in just_above
        self.say(log_lines.ending(record, with_detail=not shown))

    def emit(self, event: RunEvent) -> None:
        match event.type:
            case EventType.TOOL_STARTED if event.tool_call:
                self._tool_started(event.tool_call)
            case EventType.TOOL_ENDED if event.tool_call:
                self._tool_ended(event.tool_call)
            case EventType.ANSWER if event.text and len(self._comment) < MAX_COMMENT:
                self._comment += event.text
            case EventType.VERDICT if event.failure:
                self._verdict(event, event.failure)
            case EventType.ATTEMPT_STARTED if event.record:
                self._attempt_started(event.record.attempts[-1])
            case EventType.ATTEMPT_ENDED if event.record:
                self._attempt_ended(event.record.attempts[-1])
            case EventType.RUN_ENDED if record := event.record:
                self._await(None)
                if self._unsaid and (not record.failure or _gist(record.failure) != _gist(self._unsaid[0])):
                    self._say_error()
                self._unsaid = None

    def _attempt_started(self, attempt: Attempt) -> None:
        self._agent = log_lines.fallback_agent(attempt) or self._own_agent
        if attempt.reason == Reason.CONTINUED:
            self.say("going on from where an earlier run stopped")
        if changed := log_lines.what_changed(attempt):
            self.say(f"attempt {attempt.number} uses {changed}")
        if self._groups:
            self._add(self._groups.start(f"{self._agent}, attempt {attempt.number}"), always=True)
        self._in_attempt = True
        self._await_agent()

    def _attempt_ended(self, attempt: Attempt) -> None:
        self._in_attempt, self._comment = False, ""
        self._running.clear()
        if self._groups:
            self._add(self._groups.end(), always=True)
        if attempt.wait is None:
            return
        if attempt.failure:
            self._hold_error(attempt.failure)
        self.say(log_lines.recovery(attempt))
        if attempt.wait >= ERROR_DELAY:
            self._say_error()
        self._await(f"attempt {attempt.number + 1}", attempt.wait)

    def _tool_started(self, call: ToolCall) -> None:
        self._say_error()
        if not call.descendant:  # only now is it known that the text before it was not the answer
            comment, self._comment = self._comment, ""
            if comment and self._detailed:
                for line in log_lines.comment_lines(self._redactor.detail(comment), self._on_terminal):
                    self._add(log_lines.inert(line))
        self._running[call.number] = call, time.monotonic()

    def _tool_ended(self, call: ToolCall) -> None:
        self._running.pop(call.number, None)
        self._long_tools.discard(call.number)
        self._await_agent()
        self._add_tool(call)

    def _verdict(self, event: RunEvent, failure: Failure) -> None:
        cause = log_lines.label_and_kind(failure)
        if event.decision is Decision.ABORT_DESCENDANT:
            self._hold_error(failure)
            self.say(f"aborting a subagent: {cause}")
        elif event.source is Source.RETRY_NOTICE and event.decision is Decision.WAIT:
            who = "a subagent" if event.descendant else self._agent
            self._comment = self._comment if event.descendant else ""
            self._hold_error(failure)
            self.say(f"{who} is retrying: {cause}")
            self._await(f"{who} to retry ({failure.label})", failure.retry_after or 0)

    def _hold_error(self, failure: Failure) -> None:
        if self._unsaid and _gist(self._unsaid[0]) != _gist(failure):
            self._say_error()
        if not self._unsaid and _gist(failure) not in self._said:
            self._unsaid = failure, time.monotonic()

    def _say_error(self) -> None:
        if self._unsaid:
            (failure, _), self._unsaid = self._unsaid, None
            self._said.add(_gist(failure))
            self.say(f"the error was: {log_lines.error_text(failure)}")

    def _await_agent(self) -> None:
        self._await(self._agent if self._agent_is_silent else None)

    def _await(self, what: str | None, seconds: float = 0) -> None:
        self._awaited = (what, time.monotonic(), seconds) if what else None
        if self._on_terminal:
            self._wake()

    def _add_tool(self, call: ToolCall) -> None:
        if self._detailed:
            width = _columns() if self._on_terminal else None
            self._last_said = ""
            self._add(log_lines.inert(log_lines.tool_line(call, width, self._in_colour)))

    def _add(self, line: str, always: bool = False) -> None:
        if len(self._unwritten) < MAX_UNWRITTEN or always or not self._in_attempt:
            self._unwritten.append(line)
            self._wake()
        else:
            self._dropped += 1

    def _wake(self) -> None:
        self._written.clear()
        self._more.set()

    async def _keep_writing(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._more.wait()
            self._say_what_is_overdue()
            self._more.clear()
            lines, self._unwritten = self._unwritten, []
            if self._dropped:
                lines.insert(
                    0, f"stopline: {self._dropped:,} lines are left out, as nothing read them in time"
                )
                self._dropped = 0
            if lines:
                await self._outlet.write_lines("\n".join([*lines, ""]), command_runs=self._in_attempt)
            if self._on_terminal:
                await self._outlet.show_status(log_lines.fitted(self._status(), _columns() - 1))
            if not self._more.is_set():
                self._written.set()

    def _say_what_is_overdue(self) -> None:
        now = time.monotonic()
        if self._unsaid and now - self._unsaid[1] >= ERROR_DELAY:
            self._say_error()
        for call, since in self._running.values():  # the oldest come first
            if self._on_terminal or now - since < LONG_TOOL:
                break
            if call.number not in self._long_tools:
                self._long_tools.add(call.number)
                self._add_tool(call)

    def _status(self) -> str:
        now = time.monotonic()
        if self._running and self._detailed:
            call, since = next(reversed(self._running.values()))
            others = f" (and {len(self._running) - 1} more)" if len(self._running) > 1 else ""
            return f"  … {format_duration(round(now - since))}{others} {log_lines.call_title(call)}"
        if not self._awaited:
            return ""
        what, since, seconds = self._awaited
        if (to_go := round(since + seconds - now)) > 0:
            return f"stopline: waiting for {what}, {format_duration(to_go)} to go"
        if now - since < STATUS_DELAY:
            return ""
        return f"stopline: waiting for {what}, {format_duration(round(now - since))} so far"


def _gist(failure: Failure) -> str:
    """The same error comes again with another request id or another wait."""
    return " ".join(word for word in failure.detail.split() if not any(map(str.isdigit, word)))


def _columns() -> int:
    with suppress(OSError):
        return os.get_terminal_size(2).columns or 80
    return 80
