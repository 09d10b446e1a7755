"""The journal's tables. A change here needs a migration, and a fixture of the format it leaves behind."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TextClause,
    false,
    text,
)

FORMAT = "2"
FORMAT_TABLE = "stopline_format"
SPANS = (60, 3600, 86400)  # the widths of the counts' buckets, in seconds

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(at: datetime) -> int:
    """Times are stored as integers, which both databases order and bucket alike."""
    return (at - _EPOCH) // _MICROSECOND


def datetime_of(stored: int) -> datetime:
    return _EPOCH + stored * _MICROSECOND


def _index(name: str, *columns: str, where: TextClause | None = None) -> Index:
    """postgres.py copies `where`: to name its dialect here would load 2 MB that SQLite never uses."""
    INDEXES.append(Index(name, *columns, sqlite_where=where))
    return INDEXES[-1]


def _index_if_set(name: str, column: str, *more: str) -> Index:
    """Most runs have no value there, and cost such an index nothing."""
    return _index(name, column, *more, where=text(f"{column} IS NOT NULL"))


def _counts(name: str, key: str, figures: str, *more: Column[str]) -> Table:
    return Table(
        name,
        metadata,
        Column("span", Integer, primary_key=True),
        Column("bucket", BigInteger, primary_key=True),
        *(Column(part, Boolean if part == "rescued" else Text, primary_key=True) for part in key.split()),
        *(Column(figure, BigInteger, nullable=False) for figure in figures.split()),
        *more,
        sqlite_with_rowid=False,
    )


metadata = MetaData()
# In the order of making. Of several that fit a query SQLite takes the last made, so the narrowest come last.
INDEXES: list[Index] = []

# One row. Every writer locks it until it commits, so event ids have no gaps and follow commit order.
head = Table(
    "head",
    metadata,
    Column("last_event", BigInteger, nullable=False),
    Column("reloads", Integer, nullable=False, server_default="0"),  # when it rises, every replica reloads
)

events = Table(
    "events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("type", Text, nullable=False),
    Column("run", Text),
    Column("upstream", Text),
    Column("data", Text, nullable=False),  # the event's JSON, less its record
    # The record as lists show it, where that differs. It comes first: SQLite reads a row from its start.
    Column("brief", Text),
    Column("record", Text),
    Column("caller", Text),
    _index("events_by_run", "run", "id"),
)

# An index of the runs. A run's record is the one in its latest event, so the two cannot disagree.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", BigInteger, nullable=False),
    Column("ended_at", BigInteger),
    Column("agent", Text, nullable=False),
    Column("surface", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("record_event", BigInteger, nullable=False),
    Column("search", Text, nullable=False),
    *(Column(name, Text) for name in ("caller", "repository", "parent")),
    Column("session", Text),  # the earlier run's session in which it began
    Column("resumed_by", Text),  # the one run that was started to finish its job
    Column("rescued", Boolean, nullable=False, server_default=false()),
    _index("runs_by_time", "created_at", "id"),
    *(_index(f"runs_by_{name}", name, "created_at", "id") for name in ("surface", "state", "agent", "label")),
    _index("runs_by_end", "ended_at"),
    *(
        _index_if_set(f"runs_by_{name}", name, "created_at", "id")
        for name in ("repository", "caller", "parent")
    ),
    _index_if_set("runs_by_session", "session"),
)

run_metadata = Table(
    "run_metadata",
    metadata,
    Column("pair", Text, primary_key=True),  # KEY=VALUE
    Column("run", Text, primary_key=True),
    _index("run_metadata_by_run", "run"),
    sqlite_with_rowid=False,
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),  # this and the request are digests
    Column("request", Text, nullable=False),
    Column("run", Text, nullable=False),
    _index("idempotency_keys_by_run", "run"),
)


def _task() -> list[Column[Any]]:
    """What a run is to do. These come last in a table, since SQLite reads a row from its start."""
    return [
        Column("follow_up", Boolean, nullable=False),
        Column("sealed", Boolean, nullable=False),
        Column("earlier", Text),  # the record of the run in whose session it goes on
        Column("prompt", LargeBinary, nullable=False),
    ]


# The runs that have not ended. Those that are not started are the queue, which all replicas share.
jobs = Table(
    "jobs",
    metadata,
    Column("run", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("started", Boolean, nullable=False),  # it counts against the limits, even between two owners
    Column("owner", Integer),  # null: free for any replica to take
    Column("machine", Text, nullable=False),  # where its processes may be; empty if it has none
    Column("awaited", Boolean, nullable=False),  # it was started with ?wait=true
    Column("cancelled", Boolean, nullable=False),
    Column("size", BigInteger, nullable=False),  # of the prompt
    Column("session", Text),
    *_task(),
    _index("jobs_in_order", "started", "agent", "awaited", "run"),
    _index_if_set("jobs_by_session", "session"),
)

# The tasks of runs that did not succeed, so that they can be resumed or run again.
kept_tasks = Table(
    "kept_tasks",
    metadata,
    Column("run", Text, primary_key=True),
    Column("ended_at", BigInteger, nullable=False),
    *_task(),
    _index("kept_tasks_by_end", "ended_at"),
)

queues = Table(
    "queues",
    metadata,
    Column("agent", Text, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("waiting", "waiting_bytes", "failures")),
    Column("paused_at", BigInteger),
    Column("hold", Text),  # as JSON
)

# Sessions on OpenCode servers whose runs are pruned, until the server has deleted them.
old_sessions = Table(
    "old_sessions",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("session", Text, primary_key=True),
)

run_counts = _counts(
    "run_counts",
    "agent surface state label repository caller rescued",
    "runs input_tokens output_tokens first_at last_at",
    Column("last_run", Text, nullable=False),
)
relay_counts = _counts("relay_counts", "upstream type label remedy", "events first_at last_at last_event")
relay_request_counts = _counts(
    "relay_request_counts", "upstream key model caller outcome", "requests diverted"
)
relay_try_counts = _counts(
    "relay_try_counts",
    "upstream key model caller",
    "tries failures input_tokens output_tokens cache_read_tokens cache_write_tokens",
)

relay_stories = Table(
    "relay_stories",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("upstream", "caller", "outcome", "data")),
    _index("relay_stories_by_time", "at"),
)
