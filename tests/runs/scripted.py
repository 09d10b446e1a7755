"""The real supervisor over a scripted agent, on a clock that jumps ahead whenever all is waiting."""

import asyncio
import selectors
import time
from typing import NamedTuple
from unittest import mock

import pytest

from stopline.processes.tasks import first_of
from stopline.redaction import Redactor
from stopline.runs import observations as seen
from stopline.runs.limits import Limits
from stopline.runs.record import Record, Surface, ToolState
from stopline.runs.recorder import new_record
from stopline.runs.seam import Exit, Stop, Traits
from stopline.runs.supervisor import Supervisor

ANSWER = "The answer is 42."
OWN_PROCESS = Traits(exits_after_turn=True)


class Scripted:
    """`play` is one attempt: it takes the turn and gives observations, seconds to wait and an exit."""

    def __init__(self, play, traits=OWN_PROCESS, session="s"):
        self.play, self.traits, self.session = play, traits, session
        self.turns, self.started_at, self.stops = [], [], []

    async def attempt(self, turn, link):
        self.turns.append(turn)
        if len(self.turns) > 2000:
            pytest.fail("the run never ends")
        self.started_at.append(time.monotonic())
        exits = [Exit(code=0)]

        async def work():
            if self.session:
                link.observe(seen.SessionKnown(self.session))
            for step in self.play(turn._replace(number=len(self.turns))):
                if isinstance(step, Exit):
                    exits.append(step)
                elif isinstance(step, int | float):
                    await asyncio.sleep(step)
                else:
                    link.observe(step)
                    await asyncio.sleep(0.001)

        async def obey():
            while not isinstance(order := await link.order(), Stop):
                pass
            self.stops.append(order)
            exits.append(Exit(code=143))

        await first_of(work(), obey())
        return exits[-1]


def attempts(*scripts):
    """One list of steps for each attempt; the last one repeats."""
    return lambda turn: scripts[min(turn.number, len(scripts)) - 1]


def call(name="a", *, result=0, seconds=0, state=ToolState.SUCCEEDED, **fields):
    started = seen.ToolStarted(name, **{"name": "sh", "input": name, "input_hash": hash(name), **fields})
    return [started, seconds, seen.ToolEnded(name, fields.get("descendant"), state, result)]


def answers(text=ANSWER):
    return [seen.Progress(text), seen.StepFinished(), seen.TurnFinished(text)]


def error(status=None, wait=None, code=None):
    return seen.FailureReported({"message": "It failed.", "code": code, "retry_after": wait}, status=status)


def notice(status=None, wait=None, **fields):
    payload = {"type": "retry", "message": "It failed.", "retry_after": wait, **fields}
    return seen.FailureReported(payload, seen.Source.RETRY_NOTICE, status)


class Ran(NamedTuple):
    record: Record
    events: list
    seconds: float

    @property
    def label(self):
        return self.record.failure and self.record.failure.label

    @property
    def reasons(self):
        return [attempt.reason for attempt in self.record.attempts[1:]]


class _Events(list):
    emit = list.append

    async def flush(self):
        pass


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def time(self):
        return self.now

    def select(self, timeout=None):
        assert timeout is not None
        assert self.now < 3 * 86400, "the run never ends"
        self.now += timeout
        return []


def supervise(agent, plan=None, *, record=None, prompt="Do it.", during=None, **limits):
    """The clock starts at 0. `during` is (seconds, what to do with the supervisor then)."""
    selector, events, redactor = _Jumping(), _Events(), Redactor(["hunter2-hunter2"])
    record = record or new_record(Surface.ACTION, "test", prompt, redactor)

    async def run():
        supervisor = Supervisor(record, agent, prompt, Limits(**limits), events, redactor, plan)
        if during:
            asyncio.get_running_loop().call_later(during[0], during[1], supervisor)
        return await supervisor.run()

    with (
        mock.patch("time.monotonic", selector.time),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner,
    ):
        return Ran(runner.run(run()), events, selector.now)
