"""Callers' tokens, and reloading the config."""

import os
import signal
import sys

import httpx
import pytest

from tests.support.gateway import READ_TOKEN, Gateway, bearer, events_in, lines_of, until_end_of
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

TOKENS = {"ANN_TOKEN": "ann-4b1d7e9a2c6f", "BOB_TOKEN": "bob-8c3e5a1f7d2b"}
CONFIG = """
[agents.echo]
command = ["cat"]
[agents.fails]
command = ["false"]
[agents.hangs]
command = ["sleep", "600"]
[agents.env]
command = ["env"]
[agents.keyed]
command = ["sh", "-c", "echo $0 $1", "--api-key", "flag-3d8b6f1a9c"]
verify = "env DEPLOY_TOKEN=check-7e1c5a9d3b true"
[callers.ann]
token_env = "ANN_TOKEN"
agents = ["echo", "fails", "hangs"]
[callers.bob]
token_env = "BOB_TOKEN"
agents = ["echo"]
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory, module_database):
    environment = TOKENS | {"COPY": TOKENS["ANN_TOKEN"]}
    with Gateway(tmp_path_factory.mktemp("team"), CONFIG, environment, module_database) as gateway:
        ann, bob = (
            httpx.Client(base_url=gateway.url, headers=bearer(token), trust_env=False)
            for token in TOKENS.values()
        )
        with ann, bob:
            yield gateway, ann, bob


def start(client, agent, **headers):
    return client.post("/v1/runs", json={"agent": agent, "prompt": "hello"}, headers=headers)


def test_a_caller_cannot_tell_that_anothers_run_exists(team):
    gateway, ann, bob = team
    failed, running = gateway.ended(start(ann, "fails").json()["id"])["id"], start(ann, "hangs").json()["id"]
    for run in (failed, running):
        for method, action in [
            ("GET", ""),
            ("GET", "/events"),
            ("GET", "/next-steps"),
            *(("POST", f"/{a}") for a in ("cancel", "resume", "rerun")),
        ]:
            assert bob.request(method, f"/v1/runs/{run}{action}").status_code == 404, action
    assert {run["caller"] for run in bob.get("/v1/runs").json()["runs"]} <= {"bob"}
    assert bob.get("/v1/runs?agent=fails&total=true").json()["total"] == 0
    assert "ann" not in bob.get("/v1/summary").text.split('"')
    assert bob.get("/v1/runs?caller=ann").status_code == 403
    assert bob.post("/v1/resume").json() == {"resumed": [], "skipped": [], "more": False}
    assert [agent["name"] for agent in bob.get("/v1/agents").json()["agents"]] == ["echo"]
    own = start(bob, "echo").json()["id"]
    with bob.stream("GET", "/v1/events?after=0") as response:
        assert {
            event["record"]["caller"]
            for event in until_end_of(own, events_in(lines_of(response)))
            if "record" in event
        } == {"bob"}
    assert ann.post(f"/v1/runs/{running}/cancel").json()["failure"]["label"] == "cancelled"
    assert gateway.post(f"/v1/runs/{failed}/rerun", expect=202)["caller"] == "ann"


def test_a_caller_starts_only_its_agents_and_manages_nothing(team):
    _, _, bob = team
    assert start(bob, "fails").status_code == start(bob, "unknown").status_code == 403
    for method, path in [
        ("POST", "/v1/reload"),
        ("POST", "/v1/agents/echo/pause"),
        ("PUT", "/v1/runs/x"),
        ("POST", "/relay/openai/v1/responses"),
    ]:
        assert bob.request(method, path).status_code == 403, path


def test_each_caller_has_idempotency_keys_of_its_own(team):
    gateway, ann, bob = team
    clients = (gateway.client, ann, bob, ann)
    runs = [start(client, "echo", **{"Idempotency-Key": "same"}).json()["id"] for client in clients]
    assert (len(set(runs)), runs[1]) == (3, runs[3])


def test_metrics_name_callers_only_to_a_token_that_may_read_everything(team):
    gateway, ann, bob = team
    gateway.ended(start(bob, "echo").json()["id"])
    named = gateway.client.get("/metrics", headers=bearer(READ_TOKEN)).text
    assert 'stopline_caller_runs_total{caller="bob",state="succeeded"}' in named
    for headers in ({}, bearer("wrong"), ann.headers):
        scraped = httpx.get(f"{gateway.url}/metrics", headers=headers, trust_env=False).text
        assert "stopline_runs_total" in scraped
        assert "caller=" not in scraped


def test_a_caller_that_starts_agents_is_refused_while_the_operators_token_would_be_in_a_file(tmp_path):
    config = '[agents.a]\ncommand = ["cat"]\n[callers.bot]\ntoken_env = "BOT"\nagents = ["a"]'
    gateway = Gateway(tmp_path, config, {"STOPLINE_TOKEN": None, "BOT": "bot-3f8a1c6e"})
    gateway.launch()
    assert gateway.process.wait(60) == 1
    assert "set STOPLINE_TOKEN" in gateway.log()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_an_agent_cannot_read_the_gateways_environment_or_memory(tmp_path):
    script = "for it in $$/environ $PPID/environ $PPID/mem; do true < /proc/$it && echo $it; done; echo $$"
    gateway = Gateway(tmp_path, f'[agents.pries]\ncommand = ["sh", "-c", "{script}"]')
    if os.geteuid() == 0:  # root's capabilities would open any process
        command = gateway.command()
        gateway.command = lambda: ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *command]
    with gateway:
        *readable, itself = gateway.run("pries")["answer"].split()
    assert readable == [f"{itself}/environ"]


def test_callers_tokens_are_masked_and_withheld_from_agents(team):
    gateway, *_ = team
    assert not [
        line for line in gateway.run("env")["answer"].splitlines() if "TOKEN" in line or "COPY" in line
    ]
    assert gateway.run("echo", TOKENS["BOB_TOKEN"])["answer"] == "[redacted]"


def test_secrets_in_an_agents_command_and_its_check_are_masked(team):
    gateway, *_ = team
    assert gateway.run("keyed")["answer"].strip() == "--api-key [redacted]"
    assert gateway.run("echo", "check-7e1c5a9d3b")["answer"] == "[redacted]"


def test_a_reload_changes_agents_and_tokens_and_a_bad_one_changes_nothing(tmp_path):
    config = '[agents.waits]\ncommand = ["sh", "-c", "until cat token.new; do sleep 0.05; done"]\n'
    config += '[callers.bot]\ntoken_file = "token"\n'
    old, new = "old-5e2b8d1c4a7f", "new-9a4c7e2f6b1d"
    (tmp_path / "token").write_text(f"{old}\r\n")
    with Gateway(tmp_path, config) as gateway:

        def status(token):
            return gateway.client.get("/v1/runs", headers=bearer(token)).status_code

        running = gateway.submit("waits")["id"]
        for bad, cause in [("agent = 1", "did you mean 'agents'"), ('host = "::1"', "takes a restart")]:
            gateway.config.write_text(f"{bad}\n{config}")
            assert cause in gateway.post("/v1/reload", expect=422)["detail"]
        assert "stopline_reload_failing 1" in gateway.client.get("/metrics").text
        assert (status(old), status(new)) == (200, 401)

        gateway.config.write_text(config.replace("waits", "renamed") + '[agents.echo]\ncommand = ["cat"]')
        (tmp_path / "token").write_text(new)
        with gateway.client.stream("GET", "/v1/events", headers=bearer(old)) as stream:
            gateway.process.send_signal(signal.SIGHUP)
            with pytest.raises(httpx.TransportError):
                stream.read()
        eventually(lambda: (status(old), status(new)) == (401, 200))
        assert gateway.run("echo", f"{old} {new}")["answer"] == "[redacted] [redacted]"
        (tmp_path / "token.new").symlink_to("token")
        assert gateway.ended(running)["answer"] == "[redacted]"
