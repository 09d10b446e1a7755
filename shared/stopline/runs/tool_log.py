"""Numbers and times the tool calls of a run, for its record."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from stopline.redaction import Redactor
from stopline.runs.advice import one_line
from stopline.runs.handle import Handle
from stopline.runs.observations import ToolEnded, ToolStarted
from stopline.runs.record import MAX_TOOL_CALLS, Record, ToolCall, ToolState


class ToolLog:
    def __init__(self, record: Record, redactor: Redactor) -> None:
        self._redactor = redactor
        self._names: dict[str, str] = {}  # as they are shown
        self._count = record.tool_counts.total
        self._open: dict[tuple[str | None, str], ToolCall] = {}
        # The agent of an adopted attempt tells its calls again, in their order.
        self._known: deque[ToolCall | None] = deque()
        if record.attempts and (adopted := record.attempts[-1]).ended_at is None:
            self._known += (call for call in record.tool_calls if call.attempt == adopted.number)
            if len(self._known) == MAX_TOOL_CALLS:
                forgotten = self._count - MAX_TOOL_CALLS - Handle.parse(adopted.handle).calls_before
                self._known.extendleft([None] * forgotten)

    def start(self, tool: ToolStarted, attempt: int, now: datetime) -> ToolCall | None:
        """`None` if the record has it already."""
        if self._known:
            if (call := self._known.popleft()) and call.state is ToolState.RUNNING:
                self._open[tool.descendant, tool.call] = call
            return None
        if (tool.descendant, tool.call) in self._open:
            return None
        self._count += 1
        if tool.name not in self._names:
            self._names[tool.name] = self._shown(tool.name)
        name, line = self._names[tool.name], self._shown(tool.input.strip())
        call = ToolCall(
            self._count, name or "tool", line, ToolState.RUNNING, attempt, now, None, tool.descendant
        )
        self._open[tool.descendant, tool.call] = call
        return call

    def _shown(self, text: str) -> str:
        return text and one_line(self._redactor.detail(text))

    def end(self, tool: ToolEnded, now: datetime) -> ToolCall | None:
        call = self._open.pop((tool.descendant, tool.call), None)
        return call and _ended(call, tool.state, now)

    def interrupt(self, now: datetime, descendant: str | None = None) -> Iterator[ToolCall]:
        """End the open calls of one descendant, or else all."""
        calls = [self._open.pop(key) for key in list(self._open) if descendant in (None, key[0])]
        while descendant is None and self._known:
            calls += [call for call in [self._known.popleft()] if call and call.state is ToolState.RUNNING]
        return (_ended(call, ToolState.INTERRUPTED, now) for call in calls)


def _ended(call: ToolCall, state: ToolState, now: datetime) -> ToolCall:
    return replace(call, state=state, seconds=round((now - call.started_at).total_seconds(), 3))
