"""Replicas on PostgreSQL."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psycopg
import pytest

from stopline_gateway.journal.database import backend_for
from tests.support.gateway import TOKEN, Gateway, Subscriber, agents_config, bearer, until_end_of
from tests.support.nginx import nginx
from tests.support.opencode_plays import ANSWER, answers, fails, in_turn, stalls, waits
from tests.support.opencode_real import PASSWORD, OpenCode
from tests.support.postgres import PASSWORD as DATABASE_PASSWORD
from tests.support.postgres import Link
from tests.support.programs import eventually

pytestmark = pytest.mark.slow


@contextmanager
def replicas(folder, config, *databases, env=None):
    """They start together, so they also race to migrate."""
    gateways = [Gateway(folder / str(number), config, env, url) for number, url in enumerate(databases)]
    with ExitStack() as stack:
        for gateway in gateways:
            gateway.launch()
            stack.push(gateway)
        yield [gateway.start() for gateway in gateways]
    for gateway in gateways:
        assert "Traceback" not in gateway.log()
        assert DATABASE_PASSWORD not in gateway.log()


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres, standin):
    with replicas(
        tmp_path_factory.mktemp("pair"), agents_config(standin.url), *[postgres.new_database()] * 2
    ) as both:
        yield both


def test_any_replica_serves_a_runs_record_events_and_cancel(pair):
    owner, other = pair
    run = owner.submit("hangs")["id"]
    with other.following(f"/v1/runs/{run}/events") as events:
        next(event for event in events if event["type"] == "answer")
        cancelled = other.client.post(f"/v1/runs/{run}/cancel")
        assert list(events)[-1]["record"] == cancelled.json() == owner.record(run)
    assert (cancelled.status_code, cancelled.json()["state"]) == (200, "cancelled")


def test_an_idempotency_key_holds_across_replicas(pair, standin):
    script = standin.script(answers())

    def start(gateway):
        request = {"json": {"agent": "opencode", "prompt": script}, "headers": {"Idempotency-Key": script}}
        return gateway.client.post("/v1/runs?wait=true", **request).text

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(start, pair * 4))) == 1
    assert len(standin.sessions_of(script)) == 1


def test_subscribers_skip_no_event_while_both_replicas_write(pair):
    with pair[0].following(after=0) as first, pair[1].following(after=0) as second:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda gateway: gateway.run("opencode"), pair * 40))
        last = pair[0].report()["id"]
        seen = until_end_of(last, first)
        assert seen == until_end_of(last, second)
    assert [event["id"] for event in seen] == list(range(1, len(seen) + 1))


def test_behind_nginx_the_other_replica_finishes_a_killed_ones_run_and_a_database_restart_loses_nothing(
    tmp_path, postgres, simulator
):
    slow = simulator.url("tokens-40-100")
    with OpenCode(tmp_path / "opencode", {"mock": ("anthropic", slow)}) as opencode, ExitStack() as stack:
        config = f'[agents.real]\nopencode = "{opencode.url}"\nmodel = "mock/model"'
        environment = {"OPENCODE_SERVER_PASSWORD": PASSWORD}
        both = stack.enter_context(
            replicas(tmp_path, config, *[postgres.new_database()] * 2, env=environment)
        )
        site = stack.enter_context(nginx(tmp_path / "nginx", [gateway.port for gateway in both]))
        client = stack.enter_context(httpx.Client(base_url=site.url, headers=bearer(TOKEN), trust_env=False))
        # nginx takes turns, so each replica has one of these.
        subscribers = [stack.enter_context(Subscriber(site.url)) for _ in both]
        eventually(lambda: all(subscriber.connections for subscriber in subscribers))

        def under_way():
            run = client.post("/v1/runs", json={"agent": "real", "prompt": "Count."}, timeout=60).json()["id"]
            eventually(lambda: [e for e in subscribers[0].events if (e["run"], e["type"]) == (run, "answer")])
            return run

        def outcome(run):
            ended = [eventually(lambda s=s: s.final_records().get(run)) for s in subscribers]
            assert ended[0] == ended[1]
            return ended[0]["state"], len(ended[0]["attempts"]), ended[0]["answer"]

        first = under_way()
        postgres.stop()
        try:
            assert (
                client.post("/v1/runs", json={"agent": "real", "prompt": "x"}, timeout=60).status_code == 503
            )
        finally:
            postgres.start()
        healthy = outcome(first)
        assert healthy[:2] == ("succeeded", 1)
        assert "".join(e.get("text", "") for e in subscribers[0].events if e["run"] == first) == healthy[2]
        eventually(lambda: all(gateway.get("/readyz")["journal"] == "ok" for gateway in both))
        assert not any("run.adopted" in gateway.log() for gateway in both)

        second = under_way()
        (owner,) = eventually(lambda: [gateway for gateway in both if second in gateway.log()])
        (survivor,) = set(both) - {owner}
        owner.kill()
        assert outcome(second) == healthy
        assert "run.adopted" in survivor.log()
        sessions = [session["id"] for session in opencode.client.get("/session").json()]
        assert [len(opencode.messages(session)) for session in sessions] == [2, 2]  # a prompt, an answer
        history = survivor.history()
        eventually(lambda: all(subscriber.events == history for subscriber in subscribers))
        assert sum(subscriber.connections for subscriber in subscribers) > len(subscribers)


def test_a_replica_that_finds_its_run_adopted_stops_acting_on_it(tmp_path, postgres, standin):
    database, fail_now = postgres.new_database(), threading.Event()
    overloaded = fails(
        {"name": "APIError", "data": {"statusCode": 529, "responseHeaders": {"retry-after": "0"}}}
    )
    script = standin.script(in_turn(waits(fail_now), overloaded), answers())
    config = 'adopt_after = "1s"\n' + agents_config(standin.url)
    with Link(postgres) as link, replicas(tmp_path, config, link.url(database), database) as (owner, other):
        run = owner.submit("opencode", script)["id"]
        eventually(lambda: standin.sessions_of(script))
        link.cut()
        eventually(lambda: "run.adopted" in other.log())
        fail_now.set()  # both see the failure, and both would retry
        ended = other.ended(run)
        link.up = True
        eventually(lambda: "run.released" in owner.log() and owner.get("/readyz")["journal"] == "ok")
        assert (ended["answer"], len(ended["attempts"])) == (ANSWER, 2)
        assert len(standin.sessions_of(script)) == 2
        assert owner.record(run) == ended
        assert [event["type"] for event in owner.events(run)].count("attempt.ended") == 2


@pytest.mark.parametrize("event", [b"run.queued", b"run.ended"])
def test_a_commit_whose_answer_is_lost_is_not_written_twice(tmp_path, postgres, standin, event):
    with (
        Link(postgres) as link,
        Gateway(tmp_path, agents_config(standin.url), database=link.url(postgres.new_database())) as gateway,
    ):
        link.lose_answer_to_commit_of = event
        assert gateway.run("opencode")["answer"] == ANSWER
        types = [stored["type"] for stored in gateway.history()[:-1]]
        assert (link.answers_lost, types.count("run.queued"), types.count("run.ended")) == (1, 1, 1)


def test_a_replica_that_shuts_down_hands_its_runs_over_without_the_grace_period(tmp_path, postgres, standin):
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    config = (
        f'drain = "200ms"\nadopt_after = "1h"\n[agents.single]\nopencode = "{standin.url}"\nconcurrency = 1'
    )
    with replicas(tmp_path, config, *[postgres.new_database()] * 2) as (leaving, staying):
        runs = [leaving.submit("single", script)["id"], leaving.submit("single")["id"]]
        eventually(lambda: standin.sessions_of(script))
        assert leaving.stop() == 0
        go_on.set()
        assert [staying.ended(run)["answer"] for run in runs] == [ANSWER, ANSWER]
        assert len(standin.sessions_of(script)) == 1


TAKES_TURNS = """
[agents.{name}]
command = ["sh", "-c", "mkdir busy || exit 9; sleep 0.05; until [ -e go ]; do sleep 0.02; done; rmdir busy"]
directory = "{folder}"
{limit} = 1
"""


@pytest.mark.parametrize(("limit", "agents"), [("concurrency", ["a"]), ("directory_concurrency", ["a", "b"])])
def test_a_limit_holds_across_replicas_and_through_a_rolling_restart(tmp_path, postgres, limit, agents):
    config = "".join(TAKES_TURNS.format(name=name, folder=tmp_path, limit=limit) for name in agents)
    with replicas(tmp_path, config, *[postgres.new_database()] * 2) as (leaving, staying):
        runs = [gateway.submit(agent)["id"] for gateway in (leaving, staying) * 2 for agent in agents]
        eventually((tmp_path / "busy").exists)
        leaving.process.terminate()
        eventually(lambda: "draining" in leaving.log())
        runs.append(staying.submit(agents[-1])["id"])
        (tmp_path / "go").touch()
        ended = [staying.ended(run) for run in runs]
    assert {record["state"] for record in ended} == {"succeeded"}
    assert sorted(ended, key=lambda record: record["started_at"]) == ended


def test_a_pause_and_a_reload_reach_every_replica(pair):
    one, other = pair
    one.post("/v1/agents/echo/pause")
    run = other.submit("echo")["id"]
    for gateway in pair:
        gateway.config.write_text(gateway.config.read_text() + "[agents.new]\ncommand = ['cat']")
    one.post("/v1/reload")
    eventually(lambda: "new" in other.client.get("/v1/agents").text)
    assert other.record(run)["state"] == "queued"
    one.post("/v1/agents/echo/unpause")
    assert other.ended(run)["answer"] == "hello"


async def test_a_cancel_that_the_driver_loses_still_lets_a_replica_exit(postgres, monkeypatch):
    listening = asyncio.Event()

    async def loses_one_cancel(*_, **__):
        monkeypatch.undo()
        listening.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        yield psycopg.Notify("stopline", "", 0)

    monkeypatch.setattr(psycopg.AsyncConnection, "notifies", loses_one_cancel)
    attending = asyncio.create_task(backend_for(postgres.new_database()).attend(1, lambda *_: None))
    await listening.wait()
    attending.cancel()
    await asyncio.wait([attending], timeout=20)
    assert attending.result() is None
