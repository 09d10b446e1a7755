"""The agents that the config names, ready to take runs."""

import asyncio
import contextlib
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from stopline.runs.seam import Agent, Exit, Link, Outcome, Traits, Turn
from stopline_gateway.access.credentials import agent_environment
from stopline_gateway.config.file import AgentConfig, Config
from stopline_gateway.errors import StartupError

if TYPE_CHECKING:
    from stopline.agents.opencode.server import OpenCodeServer

COMMAND_CONCURRENCY = 64  # each is a process tree of hundreds of megabytes
_CHECK_SECONDS = 3


class ConfiguredAgent(ABC):
    kind: Literal["opencode", "command"]
    concurrency: int | None

    def __init__(self, config: AgentConfig) -> None:
        self.config = config

    @property
    def connected(self) -> bool | None:
        """Whether its event stream is up, if it has one."""
        return None

    @abstractmethod
    def for_one_run(self) -> AbstractAsyncContextManager[Agent]: ...

    @abstractmethod
    async def trouble(self) -> str | None:
        """Why it could not take a run now."""


class ConfiguredServer(ConfiguredAgent):
    kind = "opencode"

    def __init__(self, config: AgentConfig, server: "OpenCodeServer") -> None:
        from stopline.agents.opencode.server_agent import OpenCodeAgent

        super().__init__(config)
        self.concurrency = config.concurrency
        self._agent = OpenCodeAgent(server, model=config.model, agent=config.agent)

    @property
    def connected(self) -> bool:
        return self._agent.server.connected

    def for_one_run(self) -> AbstractAsyncContextManager[Agent]:
        return contextlib.nullcontext(self._agent)

    async def trouble(self) -> str | None:
        from stopline.agents.opencode.api import OpenCodeError

        try:
            if not self.connected:
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._agent.server.check()
        except OpenCodeError as error:
            return str(error)
        except TimeoutError:
            return f"{self.config.opencode} did not answer within {_CHECK_SECONDS} s"
        return None


class ConfiguredCommand(ConfiguredAgent):
    kind = "command"

    def __init__(self, config: AgentConfig, environment: Mapping[str, str]) -> None:
        from stopline.agents.command import command_agent

        super().__init__(config)
        self.concurrency = config.concurrency or COMMAND_CONCURRENCY
        self._path = environment.get("PATH", os.defpath)
        self._make = partial(
            command_agent,
            list(config.command),
            agent=config.agent,
            directory=config.directory,
            environment=environment,
            tap=config.tap,
            console=False,
        )
        self._make()  # a command that cannot be supervised is refused at start, not at the first run

    @contextlib.asynccontextmanager
    async def for_one_run(self) -> AsyncIterator[Agent]:
        agent = self._make()
        try:
            yield agent
        finally:
            await agent.close()

    async def trouble(self) -> str | None:
        return await asyncio.to_thread(self._missing)

    def _missing(self) -> str | None:
        directory, program = Path(self.config.directory or ""), self.config.command[0]
        if not directory.is_dir():
            return f"the directory {directory} does not exist"
        if not shutil.which(directory.absolute() / program if "/" in program else program, path=self._path):
            advice = ": give each argument as a string of its own" if " " in program else ""
            return f"{program} is not a program that can be run here{advice}"
        return None


class RemovedAgent:
    """Stands for an agent that has left the config while it still had runs."""

    traits = Traits()

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        return Exit(Outcome.LOST)


@contextlib.asynccontextmanager
async def open_agents(
    config: Config, environment: Mapping[str, str]
) -> AsyncIterator[dict[str, ConfiguredAgent]]:
    agents: dict[str, ConfiguredAgent] = {}
    servers: dict[tuple[str, str | None, str | None, str], OpenCodeServer] = {}
    async with contextlib.AsyncExitStack() as stack:
        for name, agent in config.agents.items():
            try:
                if agent.opencode:
                    from stopline.agents.opencode import (
                        server as opencode_server,
                    )  # httpx, which a bare relay never needs

                    key = (
                        agent.opencode,
                        agent.directory,
                        environment.get(agent.password_env),
                        agent.username,
                    )
                    if key not in servers:
                        servers[key] = await stack.enter_async_context(opencode_server.OpenCodeServer(*key))
                    agents[name] = ConfiguredServer(agent, servers[key])
                else:
                    agents[name] = ConfiguredCommand(agent, agent_environment(config, agent, environment))
            except ValueError as error:
                raise StartupError(f"agents.{name}: {error}") from None
        yield agents
