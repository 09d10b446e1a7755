"""The terminal commands, against a real gateway."""

import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stopline_gateway.cli import main
from stopline_gateway.commands import client
from tests.support.gateway import READ_TOKEN, TOKEN, Gateway
from tests.support.opencode_plays import answers, fails, retries
from tests.support.opencode_standin import StandIn
from tests.support.programs import ROOT, eventually, program

pytestmark = pytest.mark.slow

UNPAID = {"name": "APIError", "data": {"statusCode": 402, "message": "Pay \x9b2J 5 €."}}


@pytest.fixture(scope="module")
def opencode():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, opencode):
    config = f'[agents.review]\nopencode = "{opencode.url}"\nmodel = "mock/model"'
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as running:
        running.failed = running.run("review", opencode.script(fails(UNPAID)))["id"]
        running.succeeded = running.run("review", "Count the sheep")["id"]
        for number in range(3):
            running.report(id=f"ci-job-{number}", agent="claude")
        yield running


@pytest.fixture
def call(gateway, tmp_path):
    def invoke(*arguments, color=False, **environment):
        given = {"STOPLINE_URL": gateway.url, "STOPLINE_TOKEN": TOKEN, "XDG_STATE_HOME": str(tmp_path)}
        unset = dict.fromkeys(["STOPLINE_READ_TOKEN", "NO_COLOR", "TERM"])
        return CliRunner().invoke(
            main, arguments, env=unset | given | environment, color=color, catch_exceptions=False
        )

    return invoke


def listed(result):
    assert result.exit_code == 0, result.output
    return [line.split()[0] for line in result.stdout.splitlines()[1:]]


def test_runs_are_filtered(call, gateway):
    assert listed(call("runs", "--state", "FAILED", "--agent", "review", "--since", "1h")) == [gateway.failed]
    assert listed(call("runs", "--label", "provider-quota-exceeded")) == [gateway.failed]
    assert listed(call("runs", "--search", "the sheep", "--surface", "gateway")) == [gateway.succeeded]
    nothing = call("runs", "--until", "2020-01-31 14:00")
    assert (listed(nothing), nothing.stderr) == ([], "No run fits these filters.\n")


def test_the_manuals_filters_are_accepted(call):
    manual = (ROOT / "docs/metrics.md").read_text() + (ROOT / "docs/terminal.md").read_text()
    commands = re.findall(r"stopline-gateway (runs -[^`\n]*)", manual)
    assert {call(*command.split()).exit_code for command in commands} == {0}


def test_a_long_list_is_paged_and_says_that_there_is_more(call, monkeypatch):
    everything = listed(call("runs"))
    monkeypatch.setattr(client, "PAGE", 2)
    some = call("runs", "-n", "3")
    assert listed(some) == everything[:3]
    assert "--limit" in some.stderr
    assert [run["id"] for run in json.loads(call("runs", "--json").stdout)["runs"]] == everything


def test_why_takes_an_id_a_part_of_one_or_the_newest_failure(call, gateway):
    for arguments in ([gateway.failed], [gateway.failed[-6:]], []):
        told = call("why", *arguments).stdout
        assert told.startswith(f"{gateway.failed} failed after")
        assert "Add credit" in told
        assert "stop, with no further attempt" in told
    as_json = call("why", gateway.failed, "--json").stdout
    assert as_json.isascii()
    assert json.loads(as_json) == gateway.record(gateway.failed)


def test_a_waiting_run_says_what_for_and_can_be_cancelled(call, gateway, opencode):
    notice = {"type": "retry", "attempt": 1, "message": "Overloaded, it says"}
    run = gateway.submit("review", opencode.script(retries(notice)))["id"]
    eventually(lambda: "Overloaded, it says" in call("why", run).stdout)
    assert listed(call("runs", "--state", "active")) == [run]
    assert call("cancel", run[-8:]).stdout.startswith(f"{run} cancelled")
    assert gateway.record(run)["state"] == "cancelled"
    assert call("cancel", gateway.succeeded).stdout.startswith("Nothing to cancel")


def test_an_operator_pauses_resumes_and_reloads(call, gateway, opencode):
    script = opencode.script(fails(UNPAID), answers())
    failed = gateway.ended(gateway.submit("review", script, metadata={"pr": "7"})["id"])["id"]
    assert "has been paused since" in call("pause", "review").stdout
    *resumed, total = call("resume", "--metadata", "pr=7").stdout.splitlines()
    (run,) = listed(call("runs", "--parent", failed))
    assert (resumed, total) == ([f"{failed} goes on as {run}"], "Resumed 1 run and skipped 0.")
    assert "paused" in call("why", run).stdout
    assert call("agents").stdout.startswith("review: 0 running, 1 queued. It has been paused")
    assert "paused" not in call("unpause", "review").stdout
    assert gateway.ended(run)["state"] == "succeeded"
    assert "to follow the parent up" in call("resume", run[-8:], "--prompt", "And?", "--wait").stdout
    assert json.loads(call("rerun", run, "--wait", "--json").stdout)["state"] == "succeeded"
    assert call("reload").stdout == "Reloaded: 1 agent, 0 callers, 3 upstreams.\n"


def test_colour_is_for_terminals_that_want_it(call):
    assert "\x1b[" in call("why", color=True).stdout
    assert "\x1b[" not in call("why", color=True, NO_COLOR="1").stdout
    assert "\x1b[" not in call("why").stdout


def test_the_token_file_serves_for_the_local_gateway_alone(call, gateway, tmp_path):
    assert "no token in" in call("runs", STOPLINE_TOKEN=None).stderr
    (tmp_path / "stopline").mkdir()
    (tmp_path / "stopline/token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    assert gateway.failed in listed(call("runs", STOPLINE_TOKEN=None))
    seemingly_remote = gateway.url.replace("127.0.0.1", "127.1")
    assert "no token for" in call("runs", "--url", seemingly_remote, STOPLINE_TOKEN=None).stderr


def test_a_gateway_that_is_down_is_named(call, closed_port):
    result = call("runs", STOPLINE_URL=f"http://127.0.0.1:{closed_port}")
    assert result.exit_code == 1
    assert f"cannot reach a gateway at http://127.0.0.1:{closed_port}: Connection refused" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["runs"], {"STOPLINE_TOKEN": "hush"}, "does not take the token in STOPLINE_TOKEN"),
        (["runs", "--url", "localhost:1"], {}, "should be a URL with http://"),
        (["runs", "--since", "yesterday"], {}, "neither an age"),
        (["runs", "--since", "none"], {}, "neither an age"),
        (["runs", "--label", "auth"], {}, "provider-auth"),
        (["why", "no/such run?\x1b[2J\udcff"], {}, "has no run"),
        (["why", "the sheep"], {}, "has no run"),
        (["resume"], {}, "either a RUN or filters"),
        (["resume", "ci-job-1"], {}, "ran in CI"),
        (["pause", "nobody"], {}, "no agent 'nobody'"),
        (["cancel", " "], {}, "RUN is empty"),
        (["cancel", "ci-job"], {}, "fits several runs"),
        (["cancel", "ci-job-1"], {"STOPLINE_TOKEN": None, "STOPLINE_READ_TOKEN": READ_TOKEN}, "refused this"),
    ],
)
def test_an_error_names_its_cause(call, arguments, environment, cause):
    result = call(*arguments, color=True, **environment)
    assert (result.exit_code in (1, 2), result.stdout) == (True, "")
    assert cause in result.stderr
    assert "hush" not in result.stderr
    assert "\x1b" not in result.stderr


def test_a_terminal_that_lacks_a_character_still_gets_the_rest(gateway):
    environment = {"STOPLINE_TOKEN": TOKEN, "STOPLINE_URL": gateway.url, "PYTHONIOENCODING": "latin-1"}
    assert b"Pay 2J 5 ?." in subprocess.check_output(
        [program("stopline-gateway"), "why", gateway.failed], env=environment
    )


def test_the_commands_load_none_of_the_servers_libraries(gateway):
    script = (
        "import sys; from stopline_gateway.cli import main\n"
        f"for name in ('runs', 'why'): main([name, '--url', '{gateway.url}'], standalone_mode=False)\n"
        "sys.exit(' '.join({'aiohttp', 'httpx', 'pydantic', 'sqlalchemy'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", script], env={"STOPLINE_TOKEN": TOKEN}, check=True)
