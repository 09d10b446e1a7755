"""What waited for the journal outlasts a restart, and is written once."""

import asyncio
import signal
import stat
from dataclasses import replace
from datetime import UTC, datetime

import psycopg
import pytest

from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Record, State, Surface
from stopline_gateway.journal import queries
from stopline_gateway.journal.appending import append
from stopline_gateway.journal.backlog_file import BacklogFile, Writer
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.entries import Opening, Task, relay_entry, run_entry
from stopline_gateway.journal.feed import Feed
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.replaying import replay_left_backlogs
from stopline_gateway.journal.sealing import StoredPrompt
from stopline_gateway.journal.tables import head
from tests.support.gateway import Gateway
from tests.support.postgres import Link
from tests.support.programs import eventually

WAITS = """drain = 0
adopt_after = "1h"
[agents.waits]
command = ["sh", "-c", "echo x >> started; until [ -e go ]; do sleep 0.02; done; echo finished"]
"""


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["is down", "hangs", "moves"])
def test_a_run_that_ended_in_an_outage_keeps_its_outcome_through_a_kill(tmp_path, postgres, outage):
    direct = postgres.new_database()
    with (
        Link(postgres) as link,
        Gateway(tmp_path, WAITS, database=link.url(direct)) as gateway,
        psycopg.connect(direct) as blocker,
    ):
        run = gateway.submit("waits")["id"]
        eventually((tmp_path / "started").exists)
        if outage == "hangs":
            blocker.execute(f"LOCK TABLE {head.name}")
        else:
            link.cut()
        (tmp_path / "go").touch()
        (file,) = eventually(lambda: list(tmp_path.glob(".local/state/stopline/backlog-*/*")))
        eventually(lambda: "run.ended" in file.read_text() and file.read_text().endswith("\n"))
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        gateway.process.send_signal(signal.SIGKILL)
        gateway.process.wait()
        link.up = True
        blocker.rollback()
        if outage == "moves":
            gateway.database = direct
        gateway.start()
        assert gateway.ended(run)["answer"].strip() == "finished"
        assert [event["type"] for event in gateway.events(run)].count("run.ended") == 1
        assert (tmp_path / "started").read_text() == "x\n"
        eventually(lambda: not file.exists())


@pytest.mark.slow
def test_a_gateway_exits_although_its_database_hangs(tmp_path, postgres):
    direct = postgres.new_database()
    with Gateway(tmp_path, database=direct) as gateway, psycopg.connect(direct) as blocker:
        blocker.execute(f"LOCK TABLE {head.name}")
        assert gateway.stop() == 0


@pytest.mark.slow
def test_the_relays_totals_and_failures_outlast_a_stop_in_an_outage(tmp_path, postgres, simulator):
    config = "".join(f'[upstreams.{name}]\nurl = "{simulator.url(name)}"\n' for name in ("ok", "payment"))
    with (
        Link(postgres) as link,
        Gateway(tmp_path, config, database=link.url(postgres.new_database())) as gateway,
    ):
        link.cut()
        for name in ("ok", "payment"):
            gateway.client.post(f"/relay/{name}/v1/messages", json={"model": "m", "messages": []})
        assert gateway.stop() == 0
        link.up = True
        gateway.start()
        eventually(lambda: not list(tmp_path.glob(".local/state/stopline/backlog-*/*")))
        counts = gateway.get("/v1/relay")["requests"]
        assert (counts["succeeded"], counts["failed"]) == (1, 1)
        assert gateway.get("/v1/relay/requests", total=True)["total"] == 1
        assert len(gateway.get("/v1/relay/events", upstream="payment")["events"]) == 1


@pytest.mark.parametrize("committed", range(4))
async def test_a_replay_adds_just_what_the_journal_lacks_however_often_it_is_made(
    tmp_path, monkeypatch, committed
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    queued = Record(id="run", surface=Surface.GATEWAY, agent="a", created_at=datetime.now(UTC))
    ended = replace(queued, state=State.SUCCEEDED, ended_at=queued.created_at)

    def entry(kind, opening=None, **fields):
        return run_entry(RunEvent(type=kind, run="run", at=datetime.now(UTC), **fields), opening)

    opening = entry(EventType.RUN_QUEUED, Opening(Task(StoredPrompt(b"x", False))), record=queued)
    entries = [
        entry(EventType.ANSWER, text="piece"),
        relay_entry("relay.recovered", "main", datetime.now(UTC), {}),
        entry(EventType.RUN_ENDED, record=ended),
    ]
    writer = Replica(7, "local", runs=1, queue_bytes=9, agents={"a": ()})
    with open_database(backend_for(f"sqlite:///{tmp_path}/journal.db")) as database:
        await database.write(lambda link, last: append(link, last, [opening], writer))
        await database.write(lambda link, last: append(link, last, entries[:committed], writer))
        journal, saved = Journal(database, Feed(0, 1)), BacklogFile(database.backend.name, Writer(7, "local"))
        await asyncio.to_thread(saved.save, entries)
        assert not await replay_left_backlogs(journal, [7])  # its writer is alive
        (file,) = tmp_path.glob("stopline/*/*")
        content = file.read_bytes()
        saved.discard()
        for copy in (content[:-9], content, content):
            file.write_bytes(copy)
            assert await replay_left_backlogs(journal, ())
            assert not file.exists()
        stored = await database.read(lambda link: queries.events_after(link, 1))
    assert [row[1:] for row in stored] == [each.row[1:] for each in entries]
