"""What a command needs in a gateway that it does not need in the action."""

import asyncio
from contextlib import suppress

from stopline.processes.resources import SHORTAGE_CODE, has_room
from stopline.runs.seam import Agent, Exit, Link, Outcome, Stop, Traits, Turn

_SHORTAGE_PAUSE = 0.25


class GatewayCommand:
    """It waits out a shortage of descriptors or memory, and knows what a crash has left of it."""

    def __init__(self, agent: Agent, after_crash: Exit | None) -> None:
        """`after_crash` ends an attempt that another gateway began. With none, that attempt never ran."""
        self._agent = agent
        self._after_crash = after_crash

    @property
    def traits(self) -> Traits:
        return self._agent.traits

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        if turn.adopt and self._after_crash:
            return self._after_crash
        while True:
            ended = await self._agent.attempt(turn._replace(adopt=None), link)
            if (ended.outcome, ended.code) != (Outcome.NOT_STARTED, SHORTAGE_CODE) or await _stopped(link):
                return ended


class RemovedAgent:
    """Stands for an agent that has left the config, so that its open attempt can be ended."""

    traits = Traits(shows_tools=False)

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        return Exit(Outcome.LOST)


async def _stopped(link: Link) -> bool:
    """Waits for room, unless an order to stop comes first."""
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHORTAGE_PAUSE):
                if isinstance(await link.order(), Stop):
                    return True
        if has_room():
            return False
