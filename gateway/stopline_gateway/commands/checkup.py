"""Trying all that a config names, without starting a run or changing the journal."""

import asyncio
import os
from collections.abc import Mapping
from typing import NamedTuple

from stopline_gateway.access.credentials import redactor_for, tokens_from
from stopline_gateway.config.file import Config
from stopline_gateway.config.relay import key_values, resolve_upstreams
from stopline_gateway.errors import StartupError
from stopline_gateway.journal.database import backend_for, stored_format
from stopline_gateway.journal.sqlite import Sqlite
from stopline_gateway.relay.probing import probe_all
from stopline_gateway.runs.agents import AgentOpener


class Finding(NamedTuple):
    subject: str
    sound: bool
    detail: str


async def check_up(config: Config, environment: Mapping[str, str], *, probe: bool = False) -> list[Finding]:
    tokens = tokens_from(config, environment)
    findings = [Finding("config", True, "valid"), _database(config.database)]
    async with AgentOpener() as opener:
        agents = await opener.open(config, environment)
        troubles = await asyncio.gather(*(agent.trouble() for agent in agents.values()))
    for (name, agent), trouble in zip(config.agents.items(), troubles, strict=True):
        well = f"{agent.opencode} answers" if agent.opencode else f"{agent.command[0]} is installed"
        findings.append(Finding(f"agent {name}", not trouble, trouble or well))
    upstreams = {}
    try:
        upstreams = resolve_upstreams(config.upstreams, config.relay, environment)
        findings.append(Finding("upstreams", True, f"{', '.join(upstreams)}; no key is missing"))
        if probe:
            findings += map(Finding._make, await probe_all(config.upstreams, upstreams))
    except StartupError as error:
        findings.append(Finding("upstreams", False, str(error)))
    redactor = redactor_for(config, environment, *tokens, *key_values(upstreams))
    return [finding._replace(detail=redactor.detail(finding.detail)) for finding in findings]


def _database(url: str) -> Finding:
    try:
        backend = backend_for(url)
        if isinstance(backend, Sqlite):
            nearest = next(path for path in (backend.path, *backend.path.parents) if os.access(path, os.F_OK))
            if not os.access(nearest, os.W_OK) or not (nearest == backend.path or nearest.is_dir()):
                return Finding("database", False, f"{backend.name} cannot be written")
            if nearest != backend.path:
                return Finding("database", True, f"{backend.name} will be made at the first start")
        try:
            found = stored_format(backend)
        finally:
            backend.engine.dispose()
    except StartupError as error:
        return Finding("database", False, str(error))
    return Finding("database", True, f"{backend.name} " + (f"has format {found}" if found else "is empty"))
