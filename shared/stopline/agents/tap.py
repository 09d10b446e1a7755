"""`--tap`: sending a command's provider traffic through a private relay."""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager

from stopline.agents.spec import AgentSpec, Command, Route
from stopline.runs.observations import Observe

NO_TRAFFIC = "the tap saw no traffic: the agent sent no request, or its own config names the provider"
HARMED = (
    "{name} ran through the tap, and so without any settings that your organisation's server holds for it. "
    "Add --agent {name} to prevent that"
)


class Tapped:
    def __init__(self, command: Command) -> None:
        self.command = command
        self.detail = ""  # set afterwards, to add to a failure's own


@asynccontextmanager
async def tapped(spec: AgentSpec, command: Command, observe: Observe) -> AsyncIterator[Tapped]:
    """Gives the command as it should be run: unchanged, unless it asks for the tap."""
    if why_not := command.tap and spec.why_no_tap and spec.why_no_tap(command):
        await command.console.say(why_not)
    if why_not or not command.tap:
        yield Tapped(command)
        return
    from stopline.relay.tap import open_tap

    async with open_tap(observe, environment=command.environment) as tap:
        result = Tapped(routed(spec, command, tap.route))
        yield result
        if not tap.requests:
            result.detail = NO_TRAFFIC
            await command.console.say(NO_TRAFFIC)
        for name in harmed_agents(tap.clients, command):
            await command.console.say(HARMED.format(name=name))


def harmed_agents(clients: Collection[str], command: Command) -> Iterator[str]:
    """The agents that a script ran through the tap, and that `--agent` would have kept out of it."""
    for spec in command.known_agents():
        if f"{spec.name}-cli" in clients and spec.why_no_tap and spec.why_no_tap(command):
            yield spec.name


def routed(spec: AgentSpec, command: Command, route: Route) -> Command:
    from stopline.urls import bypassing_proxies

    def checked(url: str) -> str:
        try:
            return route(url) if url.lower().startswith(("http://", "https://")) else url
        except ValueError:  # the agent will say what is wrong with its address
            return url

    command = spec.route_tap(command, checked)
    return command._replace(environment=bypassing_proxies(command.environment))
