"""The dialect alone, with events and polls overtaking each other in every order."""

import asyncio
import copy
import itertools
from typing import NamedTuple

import pytest

from stopline.agents.opencode.server_dialect import OpenCodeDialect
from stopline.runs.limits import Limits
from stopline.runs.seam import Exit, Traits
from stopline.runs.state import RunState
from tests.support import opencode_plays as plays
from tests.support.opencode_plays import ANSWER

ROOT = "ses_root"
OVERLOADED = {"name": "APIError", "data": {"statusCode": 529, "message": "Overloaded"}}


class Frame(NamedTuple):
    """An event, and what a poll would return just after it."""

    event: dict
    status: dict
    messages: list


class Film:
    def __init__(self, play):
        self.frames, self._ids = [], itertools.count()
        self._session = plays.Session(self, ROOT, {})

        async def turn():
            await self._session.play(play, "Hello")

        asyncio.run(turn())

    def new_id(self, prefix):
        return f"{prefix}_{next(self._ids)}"

    def emit(self, kind, **properties):
        event, session = {"type": kind, "properties": properties}, self._session
        self.frames.append(copy.deepcopy(Frame(event, session.status or {}, session.messages)))


class Reading:
    def __init__(self):
        self.state = RunState(Limits(attempts=1), Traits(), 0)
        self.state.begin_attempt(0)
        self.dialect = OpenCodeDialect(ROOT, lambda observation: self.state.observe(observation, 0))

    def hear(self, frames):
        for frame in frames:
            self.dialect.event(frame.event)

    def poll(self, frame):
        self.dialect.snapshot(ROOT, frame.status, frame.messages, self.dialect.revision)

    def result(self, last):
        for _ in range(2):
            self.poll(last)
        assert self.dialect.over
        ending = self.state.end_attempt(Exit(), 0)
        return ending.failure.label if ending.failure else ending.answer, self.state.tools_ran


async def compacts(session):
    session.open_step(summary=True)
    session.say("A summary.")
    session.close_step(finish="stop")


async def speaks(session):
    session.say(ANSWER)


TURNS = {
    "an answer": (plays.answers(), ANSWER, False),
    "an answer after a cut": (plays.in_turn(plays.answers("The", "unknown"), plays.answers()), ANSWER, False),
    "an answer after a tool": (plays.in_turn(plays.uses_tool(), plays.answers()), ANSWER, True),
    "a call cut short": (plays.in_turn(plays.cuts_a_tool_call(), plays.answers()), ANSWER, False),
    "an overflow": (plays.overflows(compaction_works=True), ANSWER, False),
    "an error after a tool": (
        plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED)),
        "provider-unavailable",
        True,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("play", "outcome", "tools_ran"), TURNS.values(), ids=TURNS)
def test_any_gap_in_the_events_gives_the_same_result_however_late_the_poll(play, outcome, tools_ran):
    frames = Film(play).frames
    for lost, back, polled in itertools.combinations_with_replacement(range(len(frames)), 3):
        reading = Reading()
        reading.hear(frames[:lost])
        reading.dialect.missed_events()
        reading.hear(frames[back : polled + 1])
        reading.poll(frames[polled])
        reading.hear(frames[polled + 1 :])
        assert reading.result(frames[-1]) == (outcome, tools_ran), (lost, back, polled)


@pytest.mark.parametrize("with_events", [True, False])
def test_an_idle_status_read_before_the_turn_began_does_not_end_it(with_events):
    frames = Film(plays.in_turn(plays.uses_tool(), plays.answers(), compacts, plays.answers())).frames
    for at, frame in enumerate(frames[:-2]):
        reading = Reading()
        revision = reading.dialect.revision
        reading.hear(frames[: at + 1] if with_events else [])
        reading.dialect.snapshot(ROOT, {}, frame.messages, revision)
        assert not reading.dialect.over, at


@pytest.mark.parametrize(
    ("steps", "answer"),
    [
        ([plays.answers(), compacts, plays.answers("No more to do.")], f"{ANSWER}\n\nNo more to do."),
        ([plays.answers(), compacts, plays.answers("")], ANSWER),
        ([plays.answers(), compacts], ANSWER),
        ([plays.uses_tool(speaks), plays.answers("")], ANSWER),
        ([plays.uses_tool(speaks), plays.answers("Done.")], "Done."),
        ([compacts], "agent-failed"),
    ],
)
def test_an_answer_is_kept_although_the_turn_went_on(steps, answer):
    frames, reading = Film(plays.in_turn(*steps)).frames, Reading()
    reading.hear(frames)
    assert reading.result(frames[-1])[0] == answer


def test_a_file_that_cannot_be_read_does_not_end_the_turn_before_it_begins():
    frames, reading = Film(plays.answers()).frames, Reading()
    reading.dialect.has_files = True
    error = {"name": "UnknownError", "data": {"message": "Cannot read binary file: a.bin"}}
    reading.dialect.event({"type": "session.error", "properties": {"sessionID": ROOT, "error": error}})
    reading.poll(frames[0])
    reading.hear(frames)
    assert reading.result(frames[-1]) == (ANSWER, False)
