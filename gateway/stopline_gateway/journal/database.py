"""Opening the database at the current format, and running SQL off the event loop."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from sqlalchemy import (
    Column,
    Connection,
    MetaData,
    String,
    Table,
    column,
    insert,
    inspect,
    select,
    table,
    update,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

from stopline_gateway.errors import JournalUnavailableError, StartupError
from stopline_gateway.journal.backend import Backend
from stopline_gateway.journal.sqlite import Sqlite
from stopline_gateway.journal.tables import FORMAT, FORMAT_TABLE, INDEXES, head, metadata

T = TypeVar("T")

_READERS = 4
_SEARCHERS = 2  # for first tries, and as many for the searches that took longer
_FIRST_TRY_SECONDS = 0.025
_LOCK_HEAD = update(head).values(last_event=head.c.last_event).returning(head.c.last_event)


class _TooSlowError(Exception):
    pass


class Database:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._readers = ThreadPoolExecutor(_READERS, "journal-read")
        self._first_tries = ThreadPoolExecutor(_SEARCHERS, "journal-search")
        self._long_searches = ThreadPoolExecutor(_SEARCHERS, "journal-long-search")
        self._writer = ThreadPoolExecutor(1, "journal-write")

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, query)

    async def search(self, query: Callable[[Connection], T]) -> T:
        """A read that may go through every run. A slow one starts again, on the threads for slow ones."""
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._first_tries, self._read, partial(self._first_try, query))
        except _TooSlowError:
            return await loop.run_in_executor(self._long_searches, self._read, query)

    async def write(self, change: Callable[[Connection, int], T]) -> T:
        """Run `change` in a transaction that no other writer overlaps. It gets the last event's id."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, self.write_now, change)

    def write_now(self, change: Callable[[Connection, int], T]) -> T:
        with _translated(), self.backend.engine.begin() as connection:
            return change(connection, connection.execute(_LOCK_HEAD).scalar_one())

    def _read(self, query: Callable[[Connection], T], *, again: bool = True) -> T:
        try:
            with _translated(), self.backend.engine.connect() as connection:
                return query(connection)
        except JournalUnavailableError as error:
            if error.disconnected and again:  # a pooled connection from before the server's restart
                return self._read(query, again=False)
            raise

    def _first_try(self, query: Callable[[Connection], T], connection: Connection) -> T:
        try:
            with self.backend.time_limit(connection, _FIRST_TRY_SECONDS):
                return query(connection)
        except DBAPIError as error:
            if error.connection_invalidated:
                raise
            raise _TooSlowError from None  # any other fault will show again

    def close(self) -> None:
        for threads in (self._readers, self._first_tries, self._long_searches, self._writer):
            threads.shutdown(wait=False, cancel_futures=True)
        self.backend.engine.dispose()


def backend_for(url: str) -> Backend:
    scheme, separator, rest = url.strip().partition("://")
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return Sqlite(rest[1:])
    if separator and scheme.lower() in ("postgresql", "postgres", "postgresql+psycopg"):
        try:
            from stopline_gateway.journal.postgres import Postgres
        except ImportError:
            raise StartupError("PostgreSQL needs its driver: pip install 'stopline[postgres]'") from None
        return Postgres(f"postgresql://{rest}")
    raise StartupError("the database should be sqlite:///PATH (a file) or postgresql://USER@HOST/NAME")


@contextlib.contextmanager
def open_database(backend: Backend) -> Iterator[Database]:
    with backend.occupy(), contextlib.closing(Database(backend)) as database:
        if stored_format(backend) != FORMAT:
            _make_current(backend)
        yield database


def stored_format(backend: Backend) -> str | None:
    """`None` for an empty database. A format that this version does not know is refused."""
    with _opening(backend), backend.engine.connect() as connection:
        found = _format_in(connection)
    if found is not None and found not in map(str, range(1, int(FORMAT) + 1)):
        raise StartupError(
            f"the journal in {backend.name} has format {found}, from a newer stopline"
            f" (this one reads up to {FORMAT}): upgrade stopline. Nothing was changed"
        )
    return found


def _format_in(connection: Connection) -> str | None:
    if not inspect(connection).has_table(FORMAT_TABLE):
        return None
    found: str | None = connection.scalar(select(table(FORMAT_TABLE, column("version_num"))))
    return found


def _make_current(backend: Backend) -> None:
    with _opening(backend), backend.engine.begin() as connection:
        backend.begin_migration(connection)
        found = _format_in(connection)  # again, since another replica may have been first
        if found != FORMAT and backend.living_owners(connection):
            raise StartupError(
                f"replicas of an older stopline are using {backend.name}, and cannot write format {FORMAT}:"
                " stop them all first. Their runs will carry on. Nothing was changed"
            )
        if found is None:
            _create_tables(connection)
        elif found != FORMAT:
            migrate(connection)


def _create_tables(connection: Connection) -> None:
    """What all the migrations would build, as a test checks, without the 8 MB that Alembic takes."""
    version = Column("version_num", String(32), primary_key=True)
    for one in (*metadata.tables.values(), Table(FORMAT_TABLE, MetaData(), version)):
        connection.execute(CreateTable(one))
    for index in INDEXES:
        index.create(connection)
    connection.execute(insert(head).values(last_event=0))
    connection.execute(insert(version.table).values(version_num=FORMAT))


def migrate(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config()
    settings.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    settings.attributes["connection"] = connection
    command.upgrade(settings, FORMAT)


@contextlib.contextmanager
def _opening(backend: Backend) -> Iterator[None]:
    try:
        with _translated():
            yield
    except JournalUnavailableError as error:
        raise StartupError(f"cannot open the journal in {backend.name}: {error}") from None


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        raise JournalUnavailableError(reason, disconnected=error.connection_invalidated) from None
    except OSError as error:
        raise JournalUnavailableError(str(error)) from None
