"""Callers, parents, metadata, usage, the shared queue and the relay's counts. No event is changed."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text, false, text

from stopline_gateway.journal.migrations.columns import key, required

revision = "2"
down_revision = "1"

_CELL = "agent, surface, state, label, repository, caller, rescued"


def upgrade() -> None:
    op.add_column("head", Column("reloads", Integer, nullable=False, server_default="0"))
    op.add_column("events", Column("caller", Text))
    _runs()
    _run_counts()
    _queue()
    _relay()


def _runs() -> None:
    for name in ("caller", "repository", "parent", "session", "resumed_by"):
        op.add_column("runs", Column(name, Text))
    op.add_column("runs", Column("rescued", Boolean, nullable=False, server_default=false()))
    # Format 1 wrote compact JSON with `origin` last, and a quote inside a text is escaped.
    # So only the records of CI runs have to be parsed.
    record = "coalesce(events.brief, events.record)"
    repository = f"CAST({record} AS json) #>> '{{origin,repository}}'"
    if op.get_bind().dialect.name == "sqlite":
        repository = f"json_extract({record}, '$.origin.repository')"
    rescued = f"(runs.state = 'succeeded' AND {record} LIKE '%{{\"number\":2,%')"
    op.get_bind().exec_driver_sql(
        f"UPDATE runs SET repository = nullif({repository}, ''), rescued = {rescued} FROM events"
        f" WHERE events.id = runs.record_event AND ({rescued} OR runs.surface = 'action')",
        execution_options={"no_parameters": True},
    )
    op.create_index("runs_by_end", "runs", ["ended_at"])
    for name in ("repository", "caller", "parent"):
        _index_if_set(f"runs_by_{name}", "runs", name, "created_at", "id")
    _index_if_set("runs_by_session", "runs", "session")
    op.create_table("run_metadata", *key(Text, "pair", "run"), sqlite_with_rowid=False)
    op.create_index("run_metadata_by_run", "run_metadata", ["run"])
    op.create_table("old_sessions", *key(Text, "agent", "session"))


def _run_counts() -> None:
    """Counted afresh, since their key has grown."""
    op.drop_table("run_counts")
    op.create_table(
        "run_counts",
        *key(Integer, "span"),
        *key(BigInteger, "bucket"),
        *key(Text, "agent", "surface", "state", "label", "repository", "caller"),
        *key(Boolean, "rescued"),
        *required(BigInteger, "runs", "input_tokens", "output_tokens", "first_at", "last_at"),
        *required(Text, "last_run"),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO run_counts SELECT 60, ended_at / 60000000 * 60, agent, surface, state, label,"
        " coalesce(repository, ''), '', rescued, count(*), 0, 0, min(ended_at), max(ended_at),"
        f" {_latest('id', 'ended_at')} FROM runs WHERE ended_at + 0 > 0 GROUP BY 2, 3, 4, 5, 6, 7, 9"
    )
    for finer, span in ((60, 3600), (3600, 86400)):
        op.execute(
            f"INSERT INTO run_counts SELECT {span}, bucket / {span} * {span}, {_CELL}, sum(runs), 0, 0,"
            f" min(first_at), max(last_at), {_latest('last_run', 'last_at')}"
            f" FROM run_counts WHERE span = {finer} GROUP BY 2, {_CELL}"
        )


def _latest(run: str, time: str) -> str:
    """The run with the greatest time in a group: each id is put behind its time, as 18 digits."""
    return f"substr(max(CAST({time} + {10**17} AS text) || {run}), 19)"


def _queue() -> None:
    op.execute("CREATE TABLE format_1_jobs AS SELECT * FROM jobs")
    op.drop_table("jobs")
    op.create_table(
        "jobs",
        *key(Text, "run"),
        *required(Text, "agent"),
        *required(Boolean, "started"),
        Column("owner", Integer),
        *required(Text, "machine"),
        *required(Boolean, "awaited", "cancelled"),
        *required(BigInteger, "size"),
        Column("session", Text),
        *required(Boolean, "follow_up", "sealed"),
        Column("earlier", Text),
        *required(LargeBinary, "prompt"),
    )
    op.create_index("jobs_in_order", "jobs", ["started", "agent", "awaited", "run"])
    _index_if_set("jobs_by_session", "jobs", "session")
    machine = "local" if op.get_bind().dialect.name == "sqlite" else "unknown"
    op.execute(
        "INSERT INTO jobs SELECT run, old.agent, state <> 'queued' OR cancelled, NULL,"
        f" CASE WHEN state = 'queued' THEN '' ELSE '{machine}' END, false, cancelled, length(prompt),"
        " NULL, false, sealed, NULL, prompt FROM format_1_jobs AS old JOIN runs ON runs.id = old.run"
    )
    op.drop_table("format_1_jobs")
    op.create_table(
        "kept_tasks",
        *key(Text, "run"),
        *required(BigInteger, "ended_at"),
        *required(Boolean, "follow_up", "sealed"),
        Column("earlier", Text),
        *required(LargeBinary, "prompt"),
    )
    op.create_index("kept_tasks_by_end", "kept_tasks", ["ended_at"])
    op.create_table(
        "queues",
        *key(Text, "agent"),
        *required(BigInteger, "waiting", "waiting_bytes", "failures"),
        Column("paused_at", BigInteger),
        Column("hold", Text),
    )
    op.execute(
        "INSERT INTO queues SELECT agent, count(*), sum(size), 0, NULL, NULL"
        " FROM jobs WHERE NOT started GROUP BY agent"
    )


def _relay() -> None:
    tokens = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    for name, cell, figures in (
        ("relay_request_counts", ("upstream", "key", "model", "caller", "outcome"), ("requests", "diverted")),
        ("relay_try_counts", ("upstream", "key", "model", "caller"), ("tries", "failures", *tokens)),
    ):
        op.create_table(
            name,
            *key(Integer, "span"),
            *key(BigInteger, "bucket"),
            *key(Text, *cell),
            *required(BigInteger, *figures),
            sqlite_with_rowid=False,
        )
    op.create_table(
        "relay_stories",
        *key(Text, "id"),
        *required(BigInteger, "at"),
        *required(Text, "upstream", "caller", "outcome", "data"),
    )
    op.create_index("relay_stories_by_time", "relay_stories", ["at"])


def _index_if_set(name: str, table: str, *columns: str) -> None:
    where = text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, list(columns), sqlite_where=where, postgresql_where=where)
