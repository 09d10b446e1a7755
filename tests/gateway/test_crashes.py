"""No acknowledged run is lost or left unwatched, and no crash makes a prompt run twice."""

import asyncio
import itertools
import os
import random
import resource
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.support.gateway import TOKEN, Gateway, Subscriber, agents_config, record
from tests.support.opencode_plays import ANSWER, answers, in_turn, stalls
from tests.support.opencode_real import PASSWORD, OpenCode
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

# It leaves a child in a session of its own, as agents' tools do, and says that child's pid.
SPAWNER = """
[agents.spawner]
command = ["sh", "-c", "setsid sleep 600 & echo $! > pid; wait"]
[agents.single]
command = ["sh", "-c", "read -r prompt; echo $prompt >> prompts; [ $prompt != first ] || exec sleep 600"]
concurrency = 1
"""


def written(path):
    return eventually(lambda: path.exists() and path.read_text().split())


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_restart_adopts_starts_or_interrupts_each_run_as_it_stood(tmp_path, database, standin):
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    with Gateway(tmp_path, agents_config(standin.url) + SPAWNER, database=database) as gateway:
        served, spawner = gateway.submit("opencode", script)["id"], gateway.submit("spawner")["id"]
        gateway.submit("single", "first")
        queued = gateway.submit("single", TOKEN)["id"]  # a secret, so the journal holds it sealed
        (tool,) = written(tmp_path / "pid")
        written(tmp_path / "prompts")
        eventually(lambda: standin.sessions_of(script))
        before = gateway.history()
        gateway.kill()
        go_on.set()
        gateway.start()

        assert gateway.ended(served)["answer"] == ANSWER
        assert gateway.ended(spawner)["failure"]["label"] == "interrupted"
        assert gateway.ended(queued)["state"] == "succeeded"
        assert gone(int(tool))
        assert written(tmp_path / "prompts") == ["first", TOKEN]
        assert [prompt for _, prompt in standin.prompts].count(script) == 1
        assert gateway.history()[: len(before)] == before


def test_runs_that_a_new_config_or_token_cannot_carry_end_and_say_why(tmp_path):
    with Gateway(tmp_path, SPAWNER) as gateway:
        spawner = gateway.submit("spawner")["id"]
        gateway.submit("single", "first")
        sealed = gateway.submit("single", TOKEN)["id"]
        (tool,) = written(tmp_path / "pid")
        gateway.kill()
        gateway.config.write_text(SPAWNER.replace("spawner", "renamed"))
        gateway.environment["STOPLINE_TOKEN"] = "rotated-token"
        gateway.client.headers["Authorization"] = "Bearer rotated-token"
        gateway.start()
        assert "left the config" in gateway.ended(spawner)["failure"]["detail"]
        assert gateway.record(spawner)["attempts"][0]["ended_at"]
        assert gateway.record(spawner)["tools_ran"]
        assert "earlier STOPLINE_TOKEN" in gateway.ended(sealed)["failure"]["detail"]
        assert gone(int(tool))


@pytest.mark.slow
def test_a_new_token_is_reported_at_the_start_and_the_old_one_still_finishes_the_job(tmp_path, database):
    def restart_with(token):
        gateway.stop()
        gateway.environment["STOPLINE_TOKEN"] = token
        gateway.client.headers["Authorization"] = f"Bearer {token}"
        gateway.start()

    with Gateway(tmp_path, '[agents.count]\ncommand = ["wc", "-c"]', database=database) as gateway:
        gateway.post("/v1/agents/count/pause")
        sealed, plain = (gateway.submit("count", prompt)["id"] for prompt in (TOKEN, "plain"))
        restart_with("rotated-token")
        eventually(lambda: 'resume --label interrupted`","runs":1' in gateway.log())
        gateway.post("/v1/agents/count/unpause")
        assert [gateway.ended(run)["state"] for run in (sealed, plain)] == ["failed", "succeeded"]
        for step in ("resume", "rerun"):
            assert "earlier STOPLINE_TOKEN" in gateway.post(f"/v1/runs/{sealed}/{step}", {}, 409)["detail"]
        restart_with(TOKEN)
        (resumed,) = gateway.post("/v1/resume?label=interrupted")["resumed"]
        assert int(gateway.ended(resumed["id"])["answer"]) == len(TOKEN)
        assert gateway.log().count("STOPLINE_TOKEN has changed") == 1


def test_sigterm_turns_readiness_off_and_lets_runs_finish(tmp_path, standin):
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    with Gateway(tmp_path, agents_config(standin.url)) as gateway, ThreadPoolExecutor() as pool:
        waiting = pool.submit(gateway.run, "opencode", script)
        eventually(lambda: standin.sessions_of(script))
        gateway.process.terminate()
        eventually(lambda: gateway.client.get("/readyz").status_code == 503)
        assert gateway.client.get("/healthz").status_code == 200
        assert gateway.client.post("/v1/runs", json={"agent": "echo", "prompt": "x"}).status_code == 503
        go_on.set()
        assert waiting.result()["answer"] == ANSWER
        assert gateway.process.wait(60) == 0


def test_a_closed_terminal_leaves_no_command_running(tmp_path):
    gateway, terminal = Gateway(tmp_path, "drain = 0\n" + SPAWNER), os.openpty()
    gateway.launch(stdin=terminal[1])
    with gateway, open(terminal[0]), open(terminal[1]):  # noqa: PTH123
        gateway.submit("spawner")
        (tool,) = written(tmp_path / "pid")
        gateway.process.send_signal(signal.SIGHUP)
        assert (gateway.process.wait(60), gone(int(tool))) == (0, True)


def test_past_the_drain_processes_are_ended_and_sessions_are_left_for_adoption(tmp_path, standin):
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    config = 'drain = "200ms"\n' + agents_config(standin.url) + SPAWNER
    with Gateway(tmp_path, config) as gateway, ThreadPoolExecutor() as pool:
        waiting = pool.submit(
            gateway.client.post, "/v1/runs?wait=true", json={"agent": "opencode", "prompt": script}
        )
        spawner = gateway.submit("spawner")["id"]
        (tool,) = written(tmp_path / "pid")
        (session,) = eventually(lambda: standin.sessions_of(script))
        assert gateway.stop() == 0
        assert (gone(int(tool)), session.aborted, waiting.result().status_code) == (True, False, 202)
        gateway.start()
        go_on.set()
        assert "shut down" in gateway.record(spawner)["failure"]["detail"]
        assert gateway.ended(waiting.result().json()["id"])["answer"] == ANSWER


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets another process's limits")
def test_a_full_disk_refuses_new_runs_spares_the_relay_and_loses_nothing(tmp_path, standin, simulator):
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    config = agents_config(standin.url) + f'[upstreams.main]\nurl = "{simulator.url("ok")}"'
    with Gateway(tmp_path, config) as gateway:
        run = gateway.submit("opencode", script)["id"]
        (session,) = eventually(lambda: standin.sessions_of(script))
        limits = resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (0, limits[1]))

        refused = gateway.client.post("/v1/runs", json={"agent": "echo", "prompt": "refused"})
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert gateway.client.put("/v1/runs/refused", json=record(id="refused")).status_code == 503
        assert gateway.get("/readyz") == {"ready": True, "journal": "failing"}
        go_on.set()
        eventually(lambda: session.status is None)
        relayed = gateway.client.post("/relay/main/v1/messages", json={"model": "m", "messages": []})
        assert ANSWER in relayed.text
        assert gateway.record(run)["state"] == "running"

        resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, limits)
        assert gateway.ended(run)["answer"] == ANSWER
        assert "".join(event.get("text", "") for event in gateway.events(run)) == ANSWER
        assert gateway.run("echo")["state"] == "succeeded"
        assert gateway.get("/v1/runs", q="refused")["runs"] == []


class Load:
    """Callers that submit runs without pause, and repeat a request whose answer they did not get."""

    def __init__(self, gateway, prompts, pause):
        self.acknowledged = {}  # run: prompt
        self._gateway, self._prompts, self._pause = gateway, prompts, pause
        self._done = threading.Event()
        self._pool = ThreadPoolExecutor()

    def __enter__(self):
        self._callers = [self._pool.submit(self._call, agent) for agent in self._prompts]
        return self

    def __exit__(self, error_type, *_):
        self._abandoned = error_type is not None
        self._done.set()
        for caller in self._callers:
            caller.result()

    def _call(self, agent):
        for number in itertools.count():
            prompt = f"{self._prompts[agent]} {agent}-{number};"
            while not self._submit(agent, prompt):
                if self._done.is_set() and self._abandoned:
                    return
                time.sleep(0.02)
            if self._done.wait(self._pause[agent]):
                return

    def _submit(self, agent, prompt):
        try:
            response = self._gateway.client.post(
                "/v1/runs",
                json={"agent": agent, "prompt": prompt},
                headers={"Idempotency-Key": prompt.strip()},
            )
        except httpx.TransportError:
            return False
        assert response.status_code == 202, response.text
        self.acknowledged[response.json()["id"]] = prompt
        return True


@pytest.fixture(scope="module")
def opencode(tmp_path_factory, simulator):
    with OpenCode(
        tmp_path_factory.mktemp("opencode"), {"mock": ("anthropic", simulator.url("ok"))}
    ) as server:
        yield server


def prompts_in(opencode):
    for session in opencode.client.get("/session", params={"limit": 10_000}).json():
        for message in opencode.messages(session["id"]):
            if message["info"]["role"] == "user":
                yield from (part["text"] for part in message["parts"] if part["type"] == "text")


def test_twenty_kills_under_load_lose_no_run_and_repeat_no_prompt(tmp_path, database, standin, opencode):
    chance = random.Random(database.partition(":")[0])

    async def think(_session):
        await asyncio.sleep(chance.uniform(0, 0.5))

    config = f"""adopt_after = "1ms"
        [agents.real]
        opencode = "{opencode.url}"
        model = "mock/model"
        [agents.scripted]
        opencode = "{standin.url}"
        concurrency = 16
        [agents.command]
        command = ["sh", "-c", "echo $(cat) >> prompts; sleep 0.1"]
        concurrency = 4
    """
    prompts = {"real": tmp_path.name, "scripted": standin.script(in_turn(think, answers())), "command": ""}
    with (
        Gateway(tmp_path, config, {"OPENCODE_SERVER_PASSWORD": PASSWORD}, database) as gateway,
        Subscriber(gateway.url) as subscriber,
    ):
        with Load(gateway, prompts, pause={"real": 1, "scripted": 0.03, "command": 0.08}) as load:
            for _ in range(20):
                enough = len(load.acknowledged) + 8
                eventually(lambda enough=enough: len(load.acknowledged) >= enough)
                time.sleep(chance.uniform(0, 0.3))  # the random moment
                gateway.process.send_signal(signal.SIGKILL)
                gateway.process.wait()
                gateway.start()
        eventually(lambda: load.acknowledged.keys() <= subscriber.final_records().keys(), timeout=120)
        history = gateway.history()
        eventually(lambda: len(subscriber.events) == len(history))
        records = {run: gateway.record(run) for run in load.acknowledged}

    assert subscriber.events == history
    assert [event["id"] for event in history] == list(range(1, len(history) + 1))
    assert Counter(e["run"] for e in history[:-1] if e["type"] == "run.ended") == Counter(records.keys())
    assert records.items() <= subscriber.final_records().items()
    arrived = Counter(prompt for _, prompt in standin.prompts) + Counter(prompts_in(opencode))
    arrived += Counter(f" {prompt}" for prompt in written(tmp_path / "prompts"))
    outcomes = Counter()
    for run, prompt in load.acknowledged.items():
        ended = records[run]
        outcomes[ended["agent"], ended["failure"] and ended["failure"]["label"]] += 1
        assert (ended["state"] == "succeeded") <= arrived[prompt] <= len(ended["attempts"]) <= 1, ended
    assert set(outcomes) == {
        ("real", None),
        ("scripted", None),
        ("command", None),
        ("command", "interrupted"),
    }
    assert '"run.adopted"' in gateway.log()
    assert "Traceback" not in gateway.log()
