"""`--tap`: sending a command's provider traffic through a private relay."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from stopline.runs.observations import Observe

if TYPE_CHECKING:
    from stopline.agents.command import Command

NO_TRAFFIC = "the tap saw no traffic: the agent sent no request, or its own config names the provider"


class Tapped:
    def __init__(self, command: "Command") -> None:
        self.command = command
        self.remark = ""  # set afterwards, for a failure's detail


@asynccontextmanager
async def tapped(agent: str, command: "Command", observe: Observe) -> AsyncIterator[Tapped]:
    """Gives the command as it should be run: unchanged, unless it asks for the tap."""
    if not command.tap:
        yield Tapped(command)
        return
    from stopline.agents.tap_routes import routed
    from stopline.relay.tap import open_tap

    async with open_tap(observe, environment=command.environment) as tap:
        result = Tapped(routed(agent, command, tap.route))
        yield result
        if not tap.requests:
            result.remark = NO_TRAFFIC
            await command.console.say(NO_TRAFFIC)
