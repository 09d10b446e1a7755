"""PostgreSQL: replicas hear of each other by LISTEN, and prove that they live by an advisory lock."""

import asyncio
import contextlib
import os
import socket
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, create_engine, text

from stopline_gateway.errors import StartupError
from stopline_gateway.journal.backend import News
from stopline_gateway.journal.tables import INDEXES

_CHANNEL = "stopline"
_OWNER_LOCKS = 0x53544F50  # the first half of an advisory lock's key; the second is the owner
_MIGRATION_LOCK = 0x53544F50_4C494E45
_HEARTBEAT = 1.0
_RECONNECT_PAUSE = 0.25
# A replica that froze, or whose machine vanished, closes no socket. The server must drop its locks.
_SILENCE_MS = 10_000
_CONNECTION_DEFAULTS: dict[str, Any] = {
    "application_name": "stopline",
    "client_encoding": "utf8",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": _SILENCE_MS,
}
_LIVING_OWNERS = text(
    "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2"
    f" AND classid = {_OWNER_LOCKS}"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)

for _index in INDEXES:
    _index.dialect_kwargs["postgresql_where"] = _index.dialect_kwargs["sqlite_where"]


class Postgres:
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its message quotes the URL, password and all
            raise StartupError("the database URL is malformed; percent-encode a password's symbols") from None
        self._conninfo = make_conninfo("", **(_CONNECTION_DEFAULTS | given))
        self.name = f"PostgreSQL database {given.get('dbname', '')!r} on {given.get('host', 'this machine')}"
        self.name += f" port {given['port']}" if "port" in given else ""
        self.machine = _this_machine()
        self.engine = create_engine(
            "postgresql+psycopg://", creator=self._connect, pool_use_lifo=True, hide_parameters=True
        )

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self._conninfo, autocommit=True)
        connection.execute(f"SET idle_in_transaction_session_timeout = {_SILENCE_MS}")
        # Writers wait for each other on one row, and must then see what the other committed.
        connection.execute("SET default_transaction_isolation = 'read committed'")
        connection.autocommit = False
        return connection

    def occupy(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def begin_migration(self, connection: Connection) -> None:
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))

    def time_limit(self, connection: Connection, seconds: float) -> AbstractContextManager[object]:
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {round(seconds * 1000)}")
        return contextlib.nullcontext()

    def reserve_room(self) -> None:
        """The server's disk is its own to manage."""

    make_room = give_back_space = reserve_room

    def announce(self, connection: Connection, news: News, last_event: int = 0) -> None:
        connection.exec_driver_sql(f"NOTIFY {_CHANNEL}, '{news} {last_event:d}'")

    def living_owners(self, connection: Connection) -> set[int]:
        return set(connection.scalars(_LIVING_OWNERS))

    async def attend(self, owner: int, hear: Callable[[News, int], None]) -> None:
        while not _cancelled():
            with contextlib.suppress(psycopg.Error, OSError):  # the writer is the one to report an outage
                connection = await psycopg.AsyncConnection.connect(self._conninfo, autocommit=True)
                try:
                    await self._hold(connection, owner, hear)
                finally:
                    await connection.close()
            await asyncio.sleep(_RECONNECT_PAUSE)

    async def _hold(
        self, connection: psycopg.AsyncConnection[Any], owner: int, hear: Callable[[News, int], None]
    ) -> None:
        await connection.execute(f"SET idle_session_timeout = {_SILENCE_MS}")
        await connection.execute(f"LISTEN {_CHANNEL}")
        # Shared, so that a dead connection of ours that the server still believes in is no obstacle.
        await connection.execute("SELECT pg_advisory_lock_shared(%s::int, %s::int)", (_OWNER_LOCKS, owner))
        while not _cancelled():
            for news in News:  # whatever was said while we did not listen
                hear(news, 0)
            async for notice in connection.notifies(timeout=_HEARTBEAT):
                with contextlib.suppress(ValueError):  # a later version may have more to say
                    news_name, last_event = notice.payload.split()
                    hear(News(news_name), int(last_event))
            await connection.execute("SELECT 1")


def _this_machine() -> str:
    """Containers on one host, and users on one machine, cannot stop each other's processes."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return f"{socket.gethostname()} {uuid.getnode()} {os.getuid()}"


def _cancelled() -> bool:
    """psycopg may turn a cancel into an error of its own, or lose one that comes with a notification."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
