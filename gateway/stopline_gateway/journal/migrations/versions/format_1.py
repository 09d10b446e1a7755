"""The first format."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.bulk_insert(op.create_table("head", *_required(BigInteger, "last_event")), [{"last_event": 0}])
    op.create_table(
        "events",
        *_key(BigInteger().with_variant(Integer, "sqlite"), "id"),
        *_required(BigInteger, "at"),
        *_required(Text, "type"),
        Column("run", Text),
        Column("upstream", Text),
        *_required(Text, "data"),
        Column("brief", Text),
        Column("record", Text),
    )
    op.create_index("events_by_run", "events", ["run", "id"])
    op.create_table(
        "runs",
        *_key(Text, "id"),
        *_required(BigInteger, "created_at"),
        Column("ended_at", BigInteger),
        *_required(Text, "agent", "surface", "state", "label"),
        *_required(BigInteger, "record_event"),
        *_required(Text, "search"),
    )
    op.create_index("runs_by_time", "runs", ["created_at", "id"])
    # Of several that fit a query, SQLite takes the last made. So the narrowest come last.
    for name in ("surface", "state", "agent", "label"):
        op.create_index(f"runs_by_{name}", "runs", [name, "created_at", "id"])
    op.create_table("idempotency_keys", *_key(Text, "key"), *_required(Text, "request", "run"))
    op.create_index("idempotency_keys_by_run", "idempotency_keys", ["run"])
    op.create_table(
        "jobs",
        *_key(Text, "run"),
        *_required(Text, "agent"),
        Column("owner", Integer),
        *_required(Boolean, "cancelled", "sealed"),
        *_required(LargeBinary, "prompt"),
    )
    op.create_table(
        "run_counts",
        *_key(Integer, "span"),
        *_key(BigInteger, "bucket"),
        *_key(Text, "agent", "surface", "state", "label"),
        *_required(BigInteger, "runs", "first_at", "last_at"),
        *_required(Text, "last_run"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "relay_counts",
        *_key(Integer, "span"),
        *_key(BigInteger, "bucket"),
        *_key(Text, "upstream", "type", "label", "remedy"),
        *_required(BigInteger, "events", "first_at", "last_at", "last_event"),
        sqlite_with_rowid=False,
    )


def _key(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]
