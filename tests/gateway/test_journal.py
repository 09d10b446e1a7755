"""The journal's format, its counts and its pruning."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, Table, func, select, text
from sqlalchemy.schema import CreateIndex

from stopline.runs.record import CONTRACT
from stopline_gateway.errors import StartupError
from stopline_gateway.journal import tables
from stopline_gateway.journal.database import backend_for, migrate, open_database
from stopline_gateway.journal.retention import prune
from tests.support.gateway import Gateway, agents_config, failure
from tests.support.programs import eventually
from tests.support.seeding import seed

COUNTED = (
    "bucket",
    "agent",
    "surface",
    "state",
    "label",
    "rescued",
    "runs",
    "first_at",
    "last_at",
    "last_run",
)
FORMATS = Path(__file__).parent / "formats"


def query(url, statement):
    backend = backend_for(url)
    try:
        with backend.engine.begin() as connection:
            result = connection.execute(statement)
            return result.all() if result.returns_rows else None
    finally:
        backend.engine.dispose()


def layout(connection):
    """Each table with its options, columns in order, key, indexes and rows."""
    found = MetaData()
    found.reflect(connection)
    described = {
        name: (
            dict(table.dialect_kwargs),
            [
                (it.name, str(it.type), it.nullable, it.server_default and str(it.server_default.arg))
                for it in table.c
            ],
            table.primary_key.columns.keys(),
            sorted(str(CreateIndex(index).compile(connection)) for index in table.indexes),
            connection.execute(select(table)).all(),
        )
        for name, table in found.tables.items()
    }
    if connection.dialect.name == "sqlite":  # its choice of an index depends on their order
        made = "SELECT name FROM sqlite_master WHERE type = 'index' AND sql NOT NULL ORDER BY tbl_name, rowid"
        described["order of indexes"] = connection.scalars(text(made)).all()
    return described, found


def test_the_migrations_build_the_same_tables_as_a_new_journal_has(database):
    with open_database(backend_for(database)) as opened, opened.backend.engine.begin() as connection:
        new, found = layout(connection)
        found.drop_all(connection)
        migrate(connection)
        assert layout(connection)[0] == new
        context = MigrationContext.configure(connection, opts={"version_table": tables.FORMAT_TABLE})
        assert compare_metadata(context, tables.metadata) == []


def test_a_gateway_on_a_new_sqlite_journal_loads_neither_alembic_nor_postgresql(tmp_path):
    program = (
        "import sys, stopline_gateway.server as server\n"
        "with server.open_database(server.backend_for('sqlite:///new.db')): print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()
    assert {"alembic", "sqlalchemy.dialects.postgresql", "sqlite3"} & set(loaded) == {"sqlite3"}


def test_a_journal_from_a_newer_version_is_refused_untouched(database, tmp_path):
    seed(database, runs=3)
    query(database, text(f"UPDATE {tables.FORMAT_TABLE} SET version_num = '999'"))
    before = [path.read_bytes() for path in tmp_path.glob("*.db")], query(database, select(tables.events))
    with pytest.raises(StartupError, match="newer stopline"), open_database(backend_for(database)):
        pass
    assert before == (
        [path.read_bytes() for path in tmp_path.glob("*.db")],
        query(database, select(tables.events)),
    )


def test_the_counts_agree_with_the_runs_at_every_span(database):
    seed(database, runs=600, days=2)
    runs, counts = tables.runs.c, tables.run_counts.c
    for span in tables.SPANS:
        bucket = (runs.ended_at // (span * 1_000_000) * span).label("bucket")
        cell = (bucket, runs.agent, runs.surface, runs.state, runs.label, runs.rescued)
        totals = (func.count(), func.min(runs.ended_at), func.max(runs.ended_at), func.max(runs.id))
        expected = query(database, select(*cell, *totals).group_by(*cell))
        assert sorted(
            query(database, select(*(counts[name] for name in COUNTED)).where(counts.span == span))
        ) == sorted(expected)


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, int(tables.FORMAT) + 1))
def test_a_journal_of_every_format_opens_whole(tmp_path, version):
    """`python -m tests.gateway.record_format` makes the fixture of a new format."""
    with closing(sqlite3.connect(tmp_path / "journal.db")) as connection:
        connection.executescript((FORMATS / f"{version}.sql").read_text())
    served = json.loads((FORMATS / f"{version}.json").read_text())
    with Gateway(tmp_path, "[agents.single]\ncommand = ['cat']") as gateway:
        assert gateway.ended(served["running"])["failure"]["label"] == "interrupted"
        assert gateway.ended(served["queued"])["answer"] == "with [redacted] in it"
        assert gateway.record(served["queued"])["contract"] == CONTRACT
        assert gateway.history()[: len(served["events"])] == served["events"]
        assert gateway.get("/v1/runs", state="failed", surface="action")["runs"] == served["failed_in_ci"]
        again = gateway.client.post("/v1/runs", json=served["request"], headers={"Idempotency-Key": "key"})
        assert again.json()["id"] == served["running"]


@pytest.mark.slow
def test_a_second_gateway_on_one_file_is_refused(tmp_path):
    with Gateway(tmp_path / "first") as first:
        (tmp_path / "alias.db").symlink_to(first.folder / "journal.db")
        second = Gateway(tmp_path / "second", database=f"sqlite:///{tmp_path / 'alias.db'}")
        second.launch()
        assert second.process.wait(60) == 1
        assert "another gateway is already using" in second.log()
        first.report()


@pytest.mark.slow
def test_retention_prunes_what_ended_long_ago_and_nothing_else(tmp_path, database, standin):
    seed(database, runs=450, days=400)
    with Gateway(tmp_path, 'retention = "2s"\n' + agents_config(standin.url), database=database) as gateway:
        running = gateway.submit("hangs")["id"]
        gateway.client.post(
            "/v1/runs", json={"agent": "echo", "prompt": "x"}, headers={"Idempotency-Key": "k"}
        )
        later = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
        kept = gateway.report(created_at="2020-01-01T00:00:00Z", ended_at=later, failure=failure())["id"]
        eventually(lambda: [run["id"] for run in gateway.get("/v1/runs")["runs"]] == [running, kept])
        assert set(query(database, select(tables.events.c.run))) == {(running,), (kept,)}
        assert query(database, select(tables.idempotency_keys)) == []
        eventually(lambda: set(query(database, select(tables.run_counts.c.last_run))) == {(kept,)})


async def test_pruning_gives_the_space_back(tmp_path):
    url, file = f"sqlite:///{tmp_path / 'journal.db'}", tmp_path / "journal.db"
    seed(url, runs=2000, days=400)
    full = file.stat().st_size
    with open_database(backend_for(url)) as opened:
        await prune(opened, retention=86400, servers=())
        assert file.stat().st_size < full / 5


@pytest.mark.slow
def test_an_upgrade_counts_old_runs_as_new_ones_are_counted(database):
    """The same events go into a journal of format 1, which is then upgraded."""
    seed(database, runs=300, days=3)
    new = {table: query(database, select(table)) for table in (tables.events, tables.runs, tables.run_counts)}
    backend = backend_for(database)
    with backend.engine.begin() as connection:
        tables.metadata.drop_all(connection)
        connection.execute(text(f"DROP TABLE {tables.FORMAT_TABLE}"))
        settings = Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "stopline_gateway.journal:migrations")
        command.upgrade(settings, "1")
        for table in (tables.events, tables.runs):
            old = Table(table.name, MetaData(), autoload_with=connection)
            connection.execute(
                old.insert(), [{c.name: getattr(row, c.name) for c in old.c} for row in new[table]]
            )
    with open_database(backend):
        pass
    assert {row.rescued for row in new[tables.runs]} == {True, False}
    assert {row.repository for row in new[tables.runs]} == {None, "acme/shop"}
    for table, rows in new.items():
        assert set(query(database, select(table))) == set(rows), table.name


async def test_long_searches_leave_room_for_reads_and_quick_searches(database):
    counting = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {}) SELECT max(i) FROM n"
    )
    release = threading.Event()

    def long(connection):
        connection.exec_driver_sql(counting.format(600_000))  # which outlasts a first try
        return release.wait(60)

    with open_database(backend_for(database)) as opened:
        searches = [asyncio.ensure_future(opened.search(long)) for _ in range(5)]
        try:
            async with asyncio.timeout(50):
                assert await opened.search(lambda connection: connection.scalar(text("SELECT 1"))) == 1
                assert await opened.read(lambda connection: connection.scalar(text("SELECT 1"))) == 1
            assert not any(search.done() for search in searches)
        finally:
            release.set()
        assert await asyncio.gather(*searches) == [True] * 5
