"""The journal's tables. A change here needs a migration, and a fixture of the format it leaves behind."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT = "1"
FORMAT_TABLE = "stopline_format"
SPANS = (60, 3600, 86400)  # the widths of the counts' buckets, in seconds

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(at: datetime) -> int:
    """Times are stored as integers, which both databases order and bucket alike."""
    return (at - _EPOCH) // _MICROSECOND


def moment(stored: int) -> datetime:
    return _EPOCH + stored * _MICROSECOND


metadata = MetaData()

# One row. Every writer locks it until it commits, so event ids have no gaps and follow commit order.
head = Table("head", metadata, Column("last_event", BigInteger, nullable=False))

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
    Index("events_by_run", "run", "id"),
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
    Index("runs_by_time", "created_at", "id"),
    *(Index(f"runs_by_{name}", name, "created_at", "id") for name in ("state", "label", "agent", "surface")),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),  # this and the request are digests
    Column("request", Text, nullable=False),
    Column("run", Text, nullable=False),
    Index("idempotency_keys_by_run", "run"),
)

# What it takes to carry on with a run that has not ended.
jobs = Table(
    "jobs",
    metadata,
    Column("run", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("owner", Integer),  # null: free for any replica to take at once
    Column("cancelled", Boolean, nullable=False),
    Column("sealed", Boolean, nullable=False),
    Column("prompt", LargeBinary, nullable=False),
)

run_counts = Table(
    "run_counts",
    metadata,
    Column("span", Integer, primary_key=True),
    Column("bucket", BigInteger, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("agent", "surface", "state", "label")),
    *(Column(name, BigInteger, nullable=False) for name in ("runs", "first_at", "last_at")),
    Column("last_run", Text, nullable=False),
    sqlite_with_rowid=False,
)

relay_counts = Table(
    "relay_counts",
    metadata,
    Column("span", Integer, primary_key=True),
    Column("bucket", BigInteger, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("upstream", "type", "label", "remedy")),
    *(Column(name, BigInteger, nullable=False) for name in ("events", "first_at", "last_at", "last_event")),
    sqlite_with_rowid=False,
)
