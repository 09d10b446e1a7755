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
    machine: str  # the same for gateways that can see and stop each other's processes
    engine: Engine

    def occupy(self) -> AbstractContextManager[object]:
        """Keep away whoever may not use the database at the same time."""

    def begin_migration(self, connection: Connection) -> None:
        """Open a transaction that no other migration overlaps."""

    def time_limit(self, connection: Connection, seconds: float) -> AbstractContextManager[object]:
        """Inside this block, a query that takes longer fails."""

    def reserve_room(self) -> None:
        """Set disk space apart, so that pruning can still write once the disk is full."""

    def make_room(self) -> None:
        """Give up that space."""

    def give_back_space(self) -> None:
        """Return to the disk what pruning has freed."""

    def announce(self, connection: Connection, news: News, last_event: int = 0) -> None:
        """Tell the replicas, once this transaction commits."""

    def living_owners(self, connection: Connection) -> set[int]: ...

    async def attend(self, owner: int, hear: Callable[[News, int], None]) -> None:
        """Mark `owner` as alive and pass on the news, each with the last event's id or 0."""
