"""A saved log, taken through the dialects and the policy of a live run."""

import re
from datetime import datetime
from typing import IO, NamedTuple

from stopline.agents.catalog import TEXT
from stopline.agents.command_line import OPAQUE
from stopline.explain.activity import Activity, LoggedCall
from stopline.explain.readers import SERVER, Reader, open_reader, recognise
from stopline.explain.saved_log import Block, blocks
from stopline.explain.several_runs import by_run
from stopline.runs import observations as seen
from stopline.runs.failures import own_failure
from stopline.runs.limits import Limits
from stopline.runs.record import Decision, Failure, ToolCounts, Usage
from stopline.runs.seam import Exit
from stopline.runs.state import RunState
from stopline.verdict import Label

# Where a step of a GitHub or GitLab job begins and ends.
_STEP_STARTS = (b"##[endgroup]\n", b"\n$ ")
_STEP_END = re.compile(
    rb"\n(?:(?:##\[error\]|Error: )Process completed with exit code|ERROR: Job failed: exit (?:code|status))"
    rb" (\d{1,3})|\n(?:##\[group\]Run |Post job cleanup\.|Cleaning up project directory)"
)
UNFINISHED = "the log ends in the middle of a turn: the agent hung or was killed, or the log is not whole"


class Explanation(NamedTuple):
    agent: str
    failure: Failure | None
    decision: Decision | None  # what stopline would have done; `None` if the log does not show how it ended
    tools_ran: bool
    lines: int
    stop_line: int | None  # where stopline would have stopped the agent
    seconds_after_stop: float | None  # for how long the log goes on from there
    recovered: bool  # the agent did finish after that line
    reports: int  # of provider failures, those that the agent got over too
    inactivity: float | None
    tool_calls: list[LoggedCall]  # the last ones
    tool_counts: ToolCounts
    usage: Usage
    unread_lines: int  # they begin like an event, but are not valid JSON
    first_unread_line: int | None
    first_line: int = 1  # of this run, whose last is `lines`
    runs: int = 1  # in the log


def explain(file: IO[bytes], agent: str | None = None, exit_code: int | None = None) -> Explanation:
    """Of several runs, the first that failed. Raises ValueError if the file is empty or is not text."""
    replay, failed, runs, first_line = _Replay(agent), None, 1, 1
    for run, block in by_run(blocks(file)):
        if run > runs:
            if not failed and (earlier := replay.end(None)).failure:
                failed = earlier._replace(first_line=first_line)
            replay, runs, first_line = _Replay(agent), run, block.first_line
        if block.raw and not failed:
            replay.read(block)
    return (failed or replay.end(exit_code)._replace(first_line=first_line))._replace(runs=runs)


class _Replay:
    def __init__(self, agent: str | None) -> None:
        self._named = agent
        self._code: int | None = None
        self._state = RunState(Limits(), OPAQUE, now=0)
        self._recognised = False
        self._unread = 0
        self._first_unread: int | None = None
        self._open(agent or TEXT)
        self._block: Block | None = None
        self._blank = True
        self._step_over = False
        self._stop_line: int | None = None
        self._stopped_at: datetime | None = None
        self._concluded = self._recovered = False
        self._reports = 0
        self._activity = Activity()

    def _open(self, name: str) -> None:
        self._name = name
        self._reader: Reader = open_reader(name, self._observe)
        self._reader.on_broken_event = self._note_unread
        self._state.begin_attempt(0)

    def _note_unread(self) -> None:
        self._unread += 1
        self._first_unread = self._first_unread or self._reader.lines

    def read(self, block: Block) -> None:
        self._block, text = block, block.text
        self._blank = self._blank and text.isspace()
        if not self._recognised and self._named != TEXT and (found := recognise(text)):
            name, at = found
            self._recognised = True
            if self._named is None or name == SERVER:
                self._open(name)
            start = _step_start(text, at)
            self._reader.lines = block.first_line - 1 + text.count(b"\n", 0, start)
            text = text[start:]
        if self._step_over:
            return
        if self._reader.opened or not (end := _step_end(text)):
            self._reader.stdout(text)
            return
        self._reader.stdout(text[: end.start()])
        self._step_over = not self._reader.opened and (self._recognised or bool(end[1]))
        if not self._step_over:
            self._reader.stdout(text[end.start() :])
        elif end[1] and self._code is None:
            self._code = int(end[1])

    def _observe(self, observation: seen.Observation) -> None:
        state = self._state
        if type(observation) is not seen.Progress:
            state.traits = self._reader.traits
            self._activity.observe(observation, self._reader.lines)
            self._reports += isinstance(observation, seen.FailureReported | seen.StepCut)
            if isinstance(observation, seen.TurnFinished | seen.TurnFailed):
                self._concluded = observation != seen.TurnFailed()
                self._recovered = state.halt is not None and isinstance(observation, seen.TurnFinished)
        ruling = state.observe(observation, 0)
        if ruling and ruling.ended_by and self._block:
            self._stop_line = line = max(self._reader.lines, 1)
            if line >= self._block.first_line:
                self._stopped_at = self._block.time_of(line)

    def end(self, code: int | None) -> Explanation:
        self._code = self._code if code is None else code
        if self._blank or not (block := self._block):
            raise ValueError("it is empty")
        self._reader.end(self._code)
        self._state.traits = self._reader.traits
        ending = self._state.end_attempt(Exit(code=self._code), 0)
        failure: Failure | None = ending.failure
        decision: Decision | None = ending.decision
        if self._code is None and not self._state.halt:
            if failure is None and not self._reader.opened:
                decision = None  # plain text has no sign of a finished turn
            elif failure and not self._concluded:
                decision = None
                if failure.label == Label.AGENT_FAILED:
                    failure = own_failure(Label.INTERRUPTED, UNFINISHED)
        last = block.last_time() if self._stopped_at else None
        return Explanation(
            agent=self._name,
            failure=failure,
            decision=decision,
            tools_ran=self._state.tools_ran or not self._reader.traits.shows_tools,
            lines=block.first_line + block.raw.removesuffix(b"\n").count(b"\n"),
            stop_line=self._stop_line,
            seconds_after_stop=(last - self._stopped_at).total_seconds()
            if last and self._stopped_at
            else None,
            recovered=self._recovered,
            reports=self._reports,
            inactivity=self._reader.traits.inactivity,
            tool_calls=list(self._activity.last_calls),
            tool_counts=self._activity.counts,
            usage=self._activity.usage.total,
            unread_lines=self._unread,
            first_unread_line=self._first_unread,
        )


def _step_end(text: bytes) -> re.Match[bytes] | None:
    signs = (b"##[", b"Process completed", b"Job failed", b"Post job", b"Cleaning up project")
    return _STEP_END.search(b"\n" + text) if any(sign in text for sign in signs) else None


def _step_start(text: bytes, before: int) -> int:
    """Where the output of the CI step that holds this place begins."""
    at = max(text.rfind(mark, 0, before) for mark in _STEP_STARTS)
    return 0 if at < 0 else text.index(b"\n", at + 1) + 1
