"""Entries that wait for the next transaction."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from stopline.runs.events import EventType, RunEvent
from stopline_gateway.journal.entries import Entry, run_entry

_BATCH_ENTRIES = 1000
_BATCH_CHARACTERS = 4_000_000
_ANSWER_CHARACTERS = 64_000
_ANSWER_PAUSE = 0.01  # nobody waits on a piece of an answer, and each commit wakes every subscriber


class _Answer:
    def __init__(self, first: RunEvent, caller: str | None) -> None:
        self.caller = caller
        self.first = first
        self.pieces: list[str] = []
        self.length = 0


class Backlog:
    """Pieces of one answer that wait together become one event, so a slow disk makes for fewer writes."""

    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self._answers: dict[str, _Answer] = {}
        self._filled = asyncio.Event()
        self._pressing = asyncio.Event()
        self._taken_at = 0.0

    def __len__(self) -> int:
        return len(self._entries) + len(self._answers)

    def __iter__(self) -> Iterator[Entry]:
        """Without the answers that are still growing."""
        return iter(self._entries)

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._filled.set()
        self._pressing.set()

    def add_event(self, event: RunEvent, caller: str | None) -> None:
        if event.type is not EventType.ANSWER:
            self._close_answer(event.run)
            self.add(run_entry(event, caller=caller))
            return
        answer = self._answers.get(event.run) or self._answers.setdefault(event.run, _Answer(event, caller))
        answer.pieces.append(event.text or "")
        answer.length += len(event.text or "")
        if answer.length >= _ANSWER_CHARACTERS:
            self._close_answer(event.run)
        self._filled.set()

    def last(self) -> Entry | None:
        """The last entry that cannot be refused."""
        self.close_answers()
        return next((entry for entry in reversed(self._entries) if not entry.opening), None)

    async def take(self) -> list[Entry]:
        """Wait for the next batch."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._taken_at + _ANSWER_PAUSE - time.monotonic()):
                await self._pressing.wait()
        await self._filled.wait()
        self._taken_at = time.monotonic()
        self.close_answers()
        batch: list[Entry] = []
        size = 0
        while self._entries and len(batch) < _BATCH_ENTRIES and size < _BATCH_CHARACTERS:
            entry = self._entries.popleft()
            batch.append(entry)
            size += len(entry.row.data) + len(entry.row.record or "")
            if entry.opening and entry.opening.task:
                size += len(entry.opening.task.prompt.content)
        if not self._entries:
            self._filled.clear()
            self._pressing.clear()
        return batch

    def take_openings(self) -> list[Entry]:
        openings = [entry for entry in self._entries if entry.opening]
        if openings:
            self._entries = deque(entry for entry in self._entries if not entry.opening)
        return openings

    def close_answers(self) -> None:
        for run in list(self._answers):
            self._close_answer(run)

    def _close_answer(self, run: str) -> None:
        if answer := self._answers.pop(run, None):
            self._entries.append(
                run_entry(replace(answer.first, text="".join(answer.pieces)), caller=answer.caller)
            )
