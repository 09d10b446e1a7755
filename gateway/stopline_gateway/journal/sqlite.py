"""SQLite: one file, one gateway."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator

from sqlalchemy import Connection, QueuePool, create_engine

from stopline_gateway.config.types import local_path
from stopline_gateway.errors import StartupError
from stopline_gateway.journal.backend import News

_KEPT_LOG_BYTES = 16 << 20  # else the write-ahead log stays as large as its largest burst
_RESERVED_BYTES = 16 << 20
_VACUUMED_PAGES = 500
_STEPS_BETWEEN_LOOKS = 10_000  # at the clock, each of which must win the GIL


class Sqlite:
    shared = False
    machine = "local"  # the file is on a local disk

    def __init__(self, path: str) -> None:
        try:
            self.path = local_path(path).resolve()
        except ValueError as error:
            raise StartupError(f"the database's path {error}") from None
        self.name = str(self.path)
        self._reserve = self.path.with_name(f"{self.path.name}.reserve")
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, pool_use_lifo=True, hide_parameters=True
        )
        # One statement for many rows: after each statement the writer must win the GIL back from the loop.
        self.engine.dialect.use_insertmanyvalues_wo_returning = True

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)  # it holds prompts and answers
        connection = sqlite3.connect(self.path, timeout=2, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")  # an acknowledged run outlives a power cut too
        connection.execute(f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}")
        return connection

    @contextlib.contextmanager
    def occupy(self) -> Iterator[None]:
        # A file of its own, since closing any descriptor of the database would drop SQLite's locks on it.
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StartupError(f"cannot keep a journal at {self.name}: {error.strerror}") from None
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StartupError(
                    f"another gateway is already using {self.name}: stop it, or give replicas PostgreSQL"
                ) from None
            self.make_room()  # opening the journal needs a little
            yield
        finally:
            os.close(lock)

    def begin_migration(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # it takes effect in a new file only
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for the writer
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver opens no transaction for DDL

    @contextlib.contextmanager
    def time_limit(self, connection: Connection, seconds: float) -> Iterator[None]:
        driver, until = connection.connection.driver_connection, time.monotonic() + seconds
        assert driver
        driver.set_progress_handler(lambda: time.monotonic() > until, _STEPS_BETWEEN_LOOKS)
        try:
            yield
        finally:
            driver.set_progress_handler(None, 0)

    def reserve_room(self) -> None:
        with contextlib.suppress(OSError):
            if not self._reserve.exists() and shutil.disk_usage(self.path).free > 2 * _RESERVED_BYTES:
                with self._reserve.open("wb") as file:
                    if sys.platform == "linux":
                        os.posix_fallocate(file.fileno(), 0, _RESERVED_BYTES)
                    else:
                        file.write(bytes(_RESERVED_BYTES))

    def make_room(self) -> None:
        with contextlib.suppress(OSError):
            if shutil.disk_usage(self.path).free < _RESERVED_BYTES:
                self._reserve.unlink()

    def give_back_space(self) -> None:
        """A journal made at format 1 cannot shrink, but it uses its free pages again."""
        with contextlib.suppress(sqlite3.Error, OSError), contextlib.closing(self._connect()) as connection:
            before = None
            while (free := connection.execute("PRAGMA freelist_count").fetchone()[0]) not in (0, before):
                connection.execute("PRAGMA wal_checkpoint")  # so that the log is written from its start again
                connection.executescript(f"PRAGMA incremental_vacuum({_VACUUMED_PAGES})")
                before = free
            if before:
                connection.execute("PRAGMA wal_checkpoint")

    def announce(self, connection: Connection, news: News, last_event: int = 0) -> None:
        """There is no one to tell."""

    def living_owners(self, connection: Connection) -> set[int]:
        return set()

    async def attend(self, owner: int, hear: Callable[[News, int], None]) -> None:
        """Holding the file is proof enough that its former owners are dead."""
