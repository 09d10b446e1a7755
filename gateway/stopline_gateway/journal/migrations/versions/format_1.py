"""The first format."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

from stopline_gateway.journal.migrations.columns import key, required

revision = "1"
down_revision = None


def upgrade() -> None:
    op.bulk_insert(op.create_table("head", *required(BigInteger, "last_event")), [{"last_event": 0}])
    op.create_table(
        "events",
        *key(BigInteger().with_variant(Integer, "sqlite"), "id"),
        *required(BigInteger, "at"),
        *required(Text, "type"),
        Column("run", Text),
        Column("upstream", Text),
        *required(Text, "data"),
        Column("brief", Text),
        Column("record", Text),
    )
    op.create_index("events_by_run", "events", ["run", "id"])
    op.create_table(
        "runs",
        *key(Text, "id"),
        *required(BigInteger, "created_at"),
        Column("ended_at", BigInteger),
        *required(Text, "agent", "surface", "state", "label"),
        *required(BigInteger, "record_event"),
        *required(Text, "search"),
    )
    op.create_index("runs_by_time", "runs", ["created_at", "id"])
    # Of several that fit a query, SQLite takes the last made. So the narrowest come last.
    for name in ("surface", "state", "agent", "label"):
        op.create_index(f"runs_by_{name}", "runs", [name, "created_at", "id"])
    op.create_table("idempotency_keys", *key(Text, "key"), *required(Text, "request", "run"))
    op.create_index("idempotency_keys_by_run", "idempotency_keys", ["run"])
    op.create_table(
        "jobs",
        *key(Text, "run"),
        *required(Text, "agent"),
        Column("owner", Integer),
        *required(Boolean, "cancelled", "sealed"),
        *required(LargeBinary, "prompt"),
    )
    op.create_table(
        "run_counts",
        *key(Integer, "span"),
        *key(BigInteger, "bucket"),
        *key(Text, "agent", "surface", "state", "label"),
        *required(BigInteger, "runs", "first_at", "last_at"),
        *required(Text, "last_run"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "relay_counts",
        *key(Integer, "span"),
        *key(BigInteger, "bucket"),
        *key(Text, "upstream", "type", "label", "remedy"),
        *required(BigInteger, "events", "first_at", "last_at", "last_event"),
        sqlite_with_rowid=False,
    )
