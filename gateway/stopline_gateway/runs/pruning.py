"""Pruning the journal, and deleting the sessions that its pruned runs had on OpenCode servers."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from sqlalchemy import Connection, delete, select

from stopline_gateway.errors import AgentUnavailableError, JournalUnavailableError
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.retention import prune
from stopline_gateway.journal.tables import old_sessions
from stopline_gateway.runs.agents import ConfiguredServer
from stopline_gateway.runs.runner import Runner

_LONGEST_PAUSE = 60
_SESSIONS_AT_ONCE = 50


async def keep_pruning(journal: Journal, runner: Runner, retention: Callable[[], float]) -> None:
    while True:
        kept_for = retention()
        servers = {
            name: agent for name, agent in runner.agents.items() if isinstance(agent, ConfiguredServer)
        }
        with contextlib.suppress(JournalUnavailableError):
            await prune(journal.database, kept_for, servers)
            for name, server in servers.items():
                with contextlib.suppress(AgentUnavailableError):  # they stay listed for the next time
                    await _delete_old_sessions(journal, name, server)
        for _ in range(int(max(1, min(kept_for / 2, _LONGEST_PAUSE)))):
            await asyncio.sleep(1)
            if retention() != kept_for:  # by a reload, perhaps because the disk is full
                break


async def _delete_old_sessions(journal: Journal, agent: str, server: ConfiguredServer) -> None:
    while sessions := await journal.read(partial(_listed, agent=agent)):
        for session in sessions:
            await server.delete_session(session)
        await journal.write(partial(_unlist, agent=agent, sessions=sessions))


def _listed(connection: Connection, agent: str) -> Sequence[str]:
    listed = select(old_sessions.c.session).where(old_sessions.c.agent == agent)
    return connection.scalars(listed.limit(_SESSIONS_AT_ONCE)).all()


def _unlist(connection: Connection, agent: str, sessions: Sequence[str]) -> None:
    connection.execute(
        delete(old_sessions).where(old_sessions.c.agent == agent, old_sessions.c.session.in_(sessions))
    )
