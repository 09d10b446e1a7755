"""The little that differs between the two databases."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import Protocol

from sqlalchemy import Connection, Engine


class News(StrEnum):
    """What one replica tells the others to look at."""

    EVENTS = "events"
    JOBS = "jobs"


class Backend(Protocol):
    name: str  # for messages, so without a password
    shared: bool  # whether other replicas may be using it
    engine: Engine

    def occupy(self) -> AbstractContextManager[object]:
        """Keep away whoever may not use the database at the same time."""

    def begin_migration(self, connection: Connection) -> None:
        """Open a transaction that no other migration overlaps."""

    def announce(self, connection: Connection, news: News) -> None:
        """Tell the replicas, once this transaction commits."""

    def living_owners(self, connection: Connection) -> set[int]: ...

    async def attend(self, owner: int, hear: Callable[[News], None]) -> None:
        """Mark `owner` as alive and pass on the news, for as long as there can be any."""
