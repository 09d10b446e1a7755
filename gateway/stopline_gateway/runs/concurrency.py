"""The config's limits on runs at once, in the form that the queue takes."""

import os
from collections import defaultdict

from stopline_gateway.config.file import AgentConfig, Config
from stopline_gateway.journal.capacity import ConcurrencyLimit

COMMAND_CONCURRENCY = 64  # each is a process tree of hundreds of megabytes


def concurrency_limits(config: Config) -> dict[str, tuple[ConcurrencyLimit, ...]]:
    limits: dict[str, tuple[ConcurrencyLimit, ...]] = dict.fromkeys(config.agents, ())
    neighbours = defaultdict[tuple[str | None, str | None], set[str]](set)
    for name, agent in config.agents.items():
        neighbours[_workplace(agent)].add(name)
    for name, agent in config.agents.items():
        if most := agent.concurrency or (agent.command and COMMAND_CONCURRENCY):
            limits[name] += (ConcurrencyLimit(frozenset([name]), most, shared=bool(agent.concurrency)),)
        if agent.directory_concurrency:
            limit = ConcurrencyLimit(
                frozenset(neighbours[_workplace(agent)]), agent.directory_concurrency, shared=True
            )
            for other in limit.agents:
                limits[other] += (limit,)
    return limits


def _workplace(agent: AgentConfig) -> tuple[str | None, str | None]:
    """Without a directory, commands work in the gateway's, and a server in its own."""
    return (None, os.path.realpath(agent.directory)) if agent.directory else (agent.opencode, None)
