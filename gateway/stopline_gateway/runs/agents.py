"""The agents that the config names, ready to take runs."""

import asyncio
import contextlib
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from pathlib import Path
from typing import Literal

from stopline.agents.command import Invocation, invocation
from stopline.agents.console import Console
from stopline.agents.opencode.api import OpenCodeError
from stopline.agents.opencode.server import OpenCodeServer
from stopline.agents.opencode.server_agent import OpenCodeAgent, check_fallbacks
from stopline.agents.sessions import session_is_here, sessions_active_since
from stopline.agents.verify import verifier
from stopline.jobs.values import fallback_values
from stopline.runs.plan import Plan
from stopline.runs.seam import Agent
from stopline_gateway.access.credentials import agent_environments
from stopline_gateway.config.file import AgentConfig, Config
from stopline_gateway.errors import AgentUnavailableError, StartupError

_CHECK_SECONDS = 3


class ConfiguredAgent(ABC):
    kind: Literal["opencode", "command"]

    def __init__(self, config: AgentConfig, environment: Mapping[str, str]) -> None:
        self.config = config
        self.environment = environment
        verify = verifier(config.verify, config.directory, environment) if config.verify else None
        self.plan = Plan(fallback_models=config.fallback_model, verify=verify)

    @property
    def connected(self) -> bool | None:
        """Whether its event stream is up, if it has one."""
        return None

    @abstractmethod
    def for_one_run(self) -> AbstractAsyncContextManager[Agent]: ...

    @abstractmethod
    async def has_session(self, session: str) -> bool:
        """Raises `AgentUnavailableError` if that cannot be found out now."""

    @abstractmethod
    async def trouble(self) -> str | None:
        """Why it could not take a run now."""


class ConfiguredServer(ConfiguredAgent):
    kind = "opencode"

    def __init__(self, config: AgentConfig, environment: Mapping[str, str], server: OpenCodeServer) -> None:
        super().__init__(config, environment)
        self._server = server
        self._agent = OpenCodeAgent(server, model=config.model, agent=config.agent)
        check_fallbacks(config.fallback_env, config.fallback_model)

    @property
    def connected(self) -> bool:
        return self._server.connected

    def for_one_run(self) -> AbstractAsyncContextManager[Agent]:
        return contextlib.nullcontext(self._agent)

    async def has_session(self, session: str) -> bool:
        with _unavailable_on(OpenCodeError):
            return await self._server.has_session(session)

    async def delete_session(self, session: str) -> None:
        with _unavailable_on(OpenCodeError):
            await self._server.delete_session(session)

    async def trouble(self) -> str | None:
        try:
            if not self.connected:
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._server.check()
        except OpenCodeError as error:
            return str(error)
        except TimeoutError:
            return f"{self.config.opencode} did not answer within {_CHECK_SECONDS} s"
        return None


class ConfiguredCommand(ConfiguredAgent):
    kind = "command"

    def __init__(self, config: AgentConfig, environment: Mapping[str, str]) -> None:
        super().__init__(config, environment)
        self._path = environment.get("PATH", os.defpath)
        # A command that cannot be supervised is refused at the start, and not at its first run.
        self._invocation().build(
            changes_model=bool(config.fallback_model), counts_tokens=bool(config.max_tokens)
        )

    def _invocation(self) -> Invocation:
        config = self.config
        return invocation(
            config.command, config.agent, config.directory, self.environment, config.tap, Console(False)
        )

    @contextlib.asynccontextmanager
    async def for_one_run(self) -> AsyncIterator[Agent]:
        agent = self._invocation().build()
        try:
            yield agent
        finally:
            await agent.close()

    async def has_session(self, session: str) -> bool:
        with _unavailable_on(OSError):
            return await asyncio.to_thread(session_is_here, session, self._invocation())

    async def sessions_active_since(self, since: datetime) -> set[str]:
        """Raises `AgentUnavailableError` if it could have worked without saving one."""
        with _unavailable_on(OSError):
            return await asyncio.to_thread(sessions_active_since, since.timestamp(), self._invocation())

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


@contextlib.contextmanager
def _unavailable_on(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise AgentUnavailableError(str(error)) from None


class AgentOpener(contextlib.AsyncExitStack):
    """Keeps its connections to OpenCode servers, since runs go on through a reload."""

    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[tuple[str, str | None, str | None, str], OpenCodeServer] = {}

    async def open(self, config: Config, environment: Mapping[str, str]) -> dict[str, ConfiguredAgent]:
        agents: dict[str, ConfiguredAgent] = {}
        environments = agent_environments(config, environment)
        for name, table in config.agents.items():
            own = environments[name]
            try:
                if table.opencode:
                    key = (
                        table.opencode,
                        table.directory,
                        environment.get(table.password_env),
                        table.username,
                    )
                    if key not in self._servers:
                        self._servers[key] = await self.enter_async_context(OpenCodeServer(*key))
                    agents[name] = ConfiguredServer(table, own, self._servers[key])
                else:
                    agents[name] = ConfiguredCommand(table, own)
                fallback_env = dict(fallback_values(pairs, environment) for pairs in table.fallback_env)
            except ValueError as error:
                raise StartupError(f"agents.{name}: {error}") from None
            agents[name].plan = agents[name].plan._replace(fallback_env=fallback_env)
        return agents
