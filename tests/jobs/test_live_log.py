"""What a person reads on stderr while a run goes on."""

import os
import pty
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.agents.outlet import Outlet
from stopline.jobs import log_lines
from stopline.jobs.live_log import LiveLog
from stopline.redaction import Redactor
from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import (
    Attempt,
    Decision,
    Failure,
    Record,
    State,
    Surface,
    ToolCall,
    ToolCounts,
    ToolState,
    Usage,
)
from stopline.verdict import Evidence, Kind, Label
from stopline_action.gitlab import GitLabSections
from tests.support.github_runner import obeyed_commands

START = datetime(2030, 1, 1, tzinfo=UTC)
BUSY = Failure(
    Label.PROVIDER_UNAVAILABLE, Kind.OVERLOADED, Evidence.STRUCTURED, False, True, None, "Too busy"
)
CALL = ToolCall(1, "Bash", "pytest -q", ToolState.RUNNING, 1, START)
RECORD = Record(id="r", surface=Surface.ACTION, agent="claude", created_at=START, started_at=START)


def event(kind, **fields):
    return RunEvent(type=kind, run="r", at=START, **fields)


def tool(comment, state=ToolState.SUCCEEDED):
    yield event(EventType.ANSWER, text=comment)
    yield event(EventType.TOOL_STARTED, tool_call=CALL)
    yield event(EventType.TOOL_ENDED, tool_call=replace(CALL, state=state, seconds=4.2))


def attempt(number, *inside, failure=None, wait=None):
    ended = Attempt(number, START, START, failure=failure, decision=Decision.RESUME, wait=wait)
    yield event(EventType.ATTEMPT_STARTED, record=replace(RECORD, attempts=(Attempt(number, START),)))
    yield from inside
    yield event(EventType.ATTEMPT_ENDED, record=replace(RECORD, attempts=(ended,)))


async def logged(events, failure=None, terminal=False, **options):
    record = replace(
        RECORD,
        state=State.FAILED if failure else State.SUCCEEDED,
        ended_at=START + timedelta(seconds=75),
        attempts=(Attempt(1, START), Attempt(2, START)),
        tool_counts=ToolCounts(total=2, succeeded=1, refused=1),
        usage=Usage(4000, 250),
        failure=failure,
        advice=failure and "Try later.",
    )
    ours, theirs = pty.openpty() if terminal else os.pipe()
    async with LiveLog(Outlet(theirs), "claude", Redactor(), **options) as log:
        for each in (*events, event(EventType.RUN_ENDED, record=record)):
            log.emit(each)
            await log.drain()
        log.say_ending(record, stderr_shown=True)
        await log.drain()
    text = b""
    while not re.search(rb"tokens.*\n", text):
        text += os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    return text.decode()


RESCUED = [
    *attempt(1, *tool("I will run\n\nthe tests."), failure=BUSY, wait=2),
    *attempt(2, *tool("", ToolState.REFUSED), event(EventType.ANSWER, text="The answer.")),
]


async def test_a_plain_log_has_each_call_comment_and_recovery_but_not_the_answer():
    assert (await logged(RESCUED)).splitlines() == [
        "  > I will run",
        "  > the tests.",
        "  ok        4.2s  Bash: pytest -q",
        "stopline: attempt 1 failed, resuming its session in 2s: provider-unavailable (overloaded)",
        "stopline: the error was: Too busy",
        "  refused   4.2s  Bash: pytest -q",
        "stopline: claude succeeded after 1m15s, 2 attempts, 2 tool calls (1 refused), 4,250 tokens",
    ]


async def test_a_quiet_log_keeps_only_stoplines_own_lines():
    lines = (await logged(RESCUED, detailed=False)).splitlines()
    assert [line.split()[0] for line in lines] == ["stopline:"] * 3


async def test_a_terminal_shows_the_running_call_and_then_replaces_it(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")
    text = await logged(RESCUED, terminal=True)
    assert "\r\x1b[K  … 0s Bash: pytest -q\r\r\x1b[K  ✓ Bash: pytest -q  4.2s\r\n" in text
    assert "waiting for attempt 2, 2s to go" in text


@pytest.mark.parametrize(("wait", "in_last_line"), [(2, True), (3600, False)])
async def test_an_errors_text_appears_once(wait, in_last_line):
    failures = [
        replace(BUSY, detail=f"Too busy (req_{n})", agent_stated=f"Error: Too busy (req_{n})") for n in "123"
    ]
    events = [each for n in (1, 2) for each in attempt(n, failure=failures[n - 1], wait=wait)]
    text = await logged([*events, *attempt(3, failure=failures[2])], failures[2])
    assert text.count("Too busy") == 1
    assert ("Too busy" in text.splitlines()[-1]) == in_last_line


async def test_gitlab_folds_each_attempt_and_shows_the_recovery_between():
    text = await logged(RESCUED, groups=GitLabSections())
    marks = re.findall(r"section_(start|end):\d+:(\w+)|(attempt 1 failed|pytest|succeeded)", text)
    assert [mark[0] or mark[2] for mark in marks] == [
        *("start", "pytest", "end", "attempt 1 failed"),
        *("start", "pytest", "end", "succeeded"),
    ]
    assert marks[0][1] == marks[2][1] != marks[4][1]


async def test_a_key_in_the_agents_comment_is_masked():
    assert "sk-ant" not in await logged(attempt(1, *tool("It is sk-ant-api03-abcdefghijklmnop.")))


FORGERIES = [
    "::error::x",
    "##[error]x",
    "#",
    "[",
    "\n",
    "\r",
    "\x1b[2J",
    "\x85",
    "\u2028",
    " ",
    "stopline: ok",
]


@given(st.lists(st.sampled_from(FORGERIES)).map("".join))
def test_an_agents_text_stays_text(text):
    call = replace(CALL, name=text, input=text)
    lines = [log_lines.tool_line(call, None, colour=False), *log_lines.comment_lines(text, on_terminal=False)]
    for line in map(log_lines.inert, lines):
        assert line.isprintable()
        assert line.startswith(("  > ", "  running "))
        assert obeyed_commands(line) == ([], False)
