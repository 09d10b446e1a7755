"""What every agent that runs as a process gets from `ProcessAgent`."""

import asyncio
import json
import os

import pytest

from stopline.runs import observations as seen
from stopline.runs.seam import Stop, Turn
from tests.support.command_lines import command_agent

RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "the rest."}


class StopsWhenFinished:
    earlier_answer = "The start, and "

    def __init__(self):
        self._finished = asyncio.Event()

    def observe(self, observation):
        if isinstance(observation, seen.TurnFinished):
            self._finished.set()

    async def order(self):
        await self._finished.wait()
        return Stop(finished=True)

    async def commit(self, handle):
        pass


def test_an_agent_that_finished_but_stays_ends_as_if_it_had_exited_with_its_whole_answer(tmp_path):
    script, printed = tmp_path / "claude", bytearray()
    script.write_text(f"#!/bin/sh\necho '{json.dumps(RESULT)}'\nexec sleep 60\n")
    script.chmod(0o755)
    agent = command_agent([str(script), "-p", "go"], environment=os.environ)
    agent.command.console.hold, agent.command.console.drop_held = printed.extend, printed.clear
    assert asyncio.run(agent.attempt(Turn("run", 1, None), StopsWhenFinished())).code == 0
    assert printed == b"The start, and the rest.\n"


@pytest.mark.parametrize(
    ("argv", "name", "exits"),
    [
        (["codex", "exec", "go"], None, True),
        (["claude", "-p", "go"], None, True),
        (["./script.sh"], "claude", False),
        (["make"], None, False),
    ],
)
def test_only_an_agent_that_we_started_is_known_to_exit_after_its_turn(argv, name, exits):
    assert command_agent(argv, agent=name).traits.exits_after_turn is exits


@pytest.mark.parametrize("need", ["changes_model", "counts_tokens"])
@pytest.mark.parametrize("name", [None, "claude"])
def test_an_option_that_could_not_take_effect_is_refused(name, need):
    with pytest.raises(ValueError, match="no script around it"):
        command_agent(["./script.sh"], agent=name, **{need: True})
    assert command_agent(["claude", "-p"], **{need: True}).name == "claude"
