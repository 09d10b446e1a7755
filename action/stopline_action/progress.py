"""Tells a person, on stderr, what a run is doing."""

import asyncio
import contextlib
import os
import sys
import time

from stopline.agents.catalog import TEXT
from stopline.durations import format_duration
from stopline.runs.advice import describe, headline
from stopline.runs.events import EventType, RunEvent
from stopline.runs.observations import Source
from stopline.runs.record import Attempt, Decision, Record

_ERASE_LINE = "\r\x1b[K"
_QUIET_SECONDS = 3
_AFTER_ATTEMPT: dict[Decision | None, str] = {
    Decision.RETRY: "trying again",
    Decision.RESUME: "resuming its session",
    Decision.RESTART: "starting afresh",
}


def say(text: str) -> None:
    _write(f"stopline: {text}\n")


def say_ending(record: Record) -> None:
    line = headline(record)
    who = "the command" if record.agent == TEXT else record.agent
    say(f"{who} {line.rstrip('.')}. {record.advice}" if record.advice else f"{who} {line}")


class Progress:
    """A sink for run events. On a terminal it also keeps a line on what the run is waiting for."""

    def __init__(self, agent: str, agent_is_quiet: bool) -> None:
        """An agent that is not quiet prints for itself, so our line shows only between its attempts."""
        self._agent = agent
        self._usual_wait = agent if agent_is_quiet else None
        self._on_terminal = os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._timer: asyncio.TimerHandle | None = None
        self._shown = False
        self._last_said = ""

    def emit(self, event: RunEvent) -> None:
        self._erase()
        awaited, seconds = self._usual_wait, None
        if event.type is EventType.RUN_ENDED:
            return
        if event.type is EventType.ATTEMPT_ENDED and event.record:
            attempt = event.record.attempts[-1]
            self._say_attempt(attempt)
            awaited, seconds = f"attempt {attempt.number + 1}", attempt.wait
        elif event.failure and event.decision is Decision.ABORT_DESCENDANT:
            self._say(f"aborting a subagent: {describe(event.failure)}")
        elif event.failure and event.source is Source.RETRY_NOTICE and event.decision is Decision.WAIT:
            who = "a subagent" if event.descendant else self._agent
            self._say(f"{who} is retrying: {describe(event.failure)}")
            awaited, seconds = f"{who} to retry ({event.failure.label})", event.failure.retry_after
        if awaited and self._on_terminal:
            delay = 0 if seconds else _QUIET_SECONDS
            self._show_later(delay, awaited, time.monotonic(), seconds or 0)

    async def flush(self) -> None:
        """The action keeps nothing until the run has ended."""

    def _say_attempt(self, attempt: Attempt) -> None:
        if attempt.failure and attempt.wait is not None:
            step = f"{_AFTER_ATTEMPT[attempt.decision]} in {format_duration(attempt.wait)}"
            self._say(f"attempt {attempt.number} failed, {step}: {describe(attempt.failure)}")

    def _say(self, text: str) -> None:
        if text != self._last_said:
            self._last_said = text
            say(text)

    def _show_later(self, delay: float, awaited: str, since: float, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(delay, self._show, awaited, since, seconds)

    def _show(self, awaited: str, since: float, seconds: float) -> None:
        waited = round(time.monotonic() - since)
        left = round(seconds) - waited
        how_long = f"{format_duration(left)} to go" if left > 0 else f"{format_duration(waited)} so far"
        line = f"stopline: waiting for {awaited}, {how_long}"
        # The cursor goes back, so that whatever the agent prints next overwrites the line.
        _write(f"{_ERASE_LINE}{line[: (os.get_terminal_size(2).columns or 80) - 1]}\r")
        self._shown = True
        self._show_later(1, awaited, since, seconds)

    def _erase(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._shown:
            self._shown = False
            _write(_ERASE_LINE)


def _write(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed stderr must not end the run
        if sys.stderr:
            sys.stderr.write(text)
            sys.stderr.flush()
