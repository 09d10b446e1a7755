"""What the action can run: a command, or a prompt on an OpenCode server."""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple

from stopline.runs.seam import Agent

REPORT_TOKEN = "STOPLINE_REPORT_TOKEN"


class Subject(NamedTuple):
    name: str
    agent: AbstractAsyncContextManager[Agent]
    prompt: str | None = None  # with a prompt of ours, the answer is ours to print


def command_subject(
    argv: Sequence[str], name: str | None, directory: str | None, tap: bool, retried: bool
) -> Subject:
    from stopline.agents.command import command_agent

    if directory is not None and not Path(directory).is_dir():
        raise ValueError(f"--directory: {directory!r} is not a directory")
    environment = {key: value for key, value in os.environ.items() if key != REPORT_TOKEN}
    agent = command_agent(
        argv,
        agent=name,
        directory=directory,
        environment=environment,
        tap=tap,
        console=True,
        text_retried=retried,
    )

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator[Agent]:
        try:
            yield agent
        finally:
            await agent.close()

    return Subject(agent.name, opened())


def server_subject(
    url: str, model: str | None, prompt: str, name: str | None, directory: str | None
) -> Subject:
    from stopline.agents.opencode.server import OpenCodeServer
    from stopline.agents.opencode.server_agent import OpenCodeAgent

    password = os.environ.get("OPENCODE_SERVER_PASSWORD")
    username = os.environ.get("OPENCODE_SERVER_USERNAME") or "opencode"
    server = OpenCodeServer(url, directory and str(Path(directory).absolute()), password, username)
    agent = OpenCodeAgent(server, model, name)

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator[Agent]:
        async with server:
            yield agent

    return Subject("opencode", opened(), prompt)
