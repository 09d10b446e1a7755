import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from aiohttp import web

from stopline.gateway_api import gateway_url
from stopline.jobs import report
from stopline.runs.record import Origin, Record, State, Surface
from tests.support.gateway import READ_TOKEN, REPORT_TOKEN, Gateway
from tests.support.programs import PATH, program

NOW = datetime(2027, 1, 1, tzinfo=UTC)
RECORD = Record(id="run_1", surface=Surface.ACTION, agent="claude", state=State.SUCCEEDED, created_at=NOW)
TOKEN = {"STOPLINE_REPORT_TOKEN": "hush-hush\r\n"}
GITLAB = {"CI_PROJECT_PATH": "acme/shop", "CI_JOB_URL": "https://git.example/acme/shop/-/jobs/7"}
GITHUB = {
    "GITHUB_REPOSITORY": "acme/shop",
    "GITHUB_SERVER_URL": "https://git.example",
    "GITHUB_RUN_ID": "7",
    "GITHUB_RUN_ATTEMPT": "2",
}


@pytest.fixture
def answering(aiohttp_server, monkeypatch):
    """A server that gives these responses in turn, and the requests that it got."""
    monkeypatch.setattr(report, "PAUSE_SECONDS", 0)

    async def serve(*responses):
        async def answer(request):
            got.append((request.method, request.path, request.headers["Authorization"], await request.json()))
            return responses[len(got) - 1]

        got, app = [], web.Application()
        app.router.add_route("*", "/{path:.*}", answer)
        return str((await aiohttp_server(app)).make_url("/")), got

    return serve


@pytest.mark.parametrize(
    ("written", "url"),
    [
        (" http://127.0.0.1:7867\r\n", "http://127.0.0.1:7867"),
        ("HTTPS://ci.example/stopline/", "https://ci.example/stopline"),
        ("http://[::1]:80", "http://[::1]:80"),
    ],
)
def test_a_gateways_address_is_accepted(written, url):
    assert gateway_url(written) == url


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "http://"),
        ("gateway:7867", "http://"),
        ("file:///hush", "http://"),
        ("http://", "http://"),
        ("http://a b/", "http://"),
        ("http://a/\nb", "http://"),
        ("http://a..b", "host"),
        ("http://a/é", "ASCII"),
        ("http://a:99999", "port"),
        ("http://[::1", "host"),
        ("http://me:hush@a", "password"),
        ("http://a/?token=hush", "query"),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        gateway_url(url)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("environ", "origin"),
    [
        ({}, None),
        (GITHUB, Origin("acme/shop", "https://git.example/acme/shop/actions/runs/7/attempts/2")),
        ({"GITHUB_REPOSITORY": "acme/shop"}, Origin("acme/shop")),
        (GITLAB, Origin("acme/shop", "https://git.example/acme/shop/-/jobs/7")),
    ],
)
def test_the_origin_comes_from_the_jobs_variables(environ, origin):
    assert report.origin_of(environ) == origin


async def test_a_report_is_sent_again_while_the_gateway_restarts(answering):
    url, got = await answering(web.Response(status=502, text="<html>"), web.json_response({"id": "run_1"}))
    assert await report.send(RECORD, f"{url}under/", TOKEN | GITLAB) is None
    assert got[0] == got[1]
    assert got[0][:3] == ("PUT", "/under/v1/runs/run_1", "Bearer hush-hush")
    assert got[0][3]["origin"]["repository"] == "acme/shop"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (web.json_response({"detail": "no\n::error::hush-hush\x1b[2J"}, status=401), "check STOPLINE_REPORT"),
        (web.Response(status=307, headers={"Location": "/elsewhere"}), "redirect"),
        (web.Response(text="<html>Sign in</html>"), "no stopline gateway"),
        (web.json_response({"status": "ok"}), "no stopline gateway"),
    ],
)
async def test_a_refusal_is_one_plain_line_without_the_token(answering, response, cause):
    url, got = await answering(response)
    warning = await report.send(RECORD, url, TOKEN)
    assert cause in warning
    assert warning.isprintable()
    assert "hush" not in warning
    assert len(got) == 1


@pytest.mark.parametrize(("token", "cause"), [(" ", "is not set"), ("hush\nhush", "characters")])
async def test_nothing_is_sent_without_a_usable_token(answering, token, cause):
    url, got = await answering()
    warning = await report.send(RECORD, url, {"STOPLINE_REPORT_TOKEN": token})
    assert cause in warning
    assert "hush" not in warning
    assert not got


async def test_a_proxy_never_sees_the_token_of_a_local_gateway(answering, monkeypatch):
    proxy, proxied = await answering(web.json_response({"id": "run_1"}))
    url, got = await answering(web.json_response({"id": "run_1"}))
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    assert await report.send(RECORD, url, TOKEN) is None
    assert (len(got), len(proxied)) == (1, 0)


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
async def test_a_server_that_drips_for_ever_is_given_up_on(monkeypatch, start):
    async def drip(_reader, writer):
        writer.write(start)
        while not over.is_set():
            writer.write(b"a")
            await asyncio.sleep(0.01)
        writer.close()

    over = asyncio.Event()
    monkeypatch.setattr(report, "BUDGET_SECONDS", 0.2)
    async with await asyncio.start_server(drip, "127.0.0.1", 0) as server, asyncio.timeout(30):
        warning = await report.send(RECORD, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", TOKEN)
        over.set()
    assert "no answer in time" in warning


def run_reporting(url, script, token, folder, start=None):
    command = [*(start or [program("stopline")]), "run", "--report-to", url, "--result", folder / "run.json"]
    environment = {"PATH": PATH, "HOME": folder, "STOPLINE_REPORT_TOKEN": token, **GITLAB}
    return subprocess.run(
        [*command, "--", "sh", "-c", script],
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.mark.slow
def test_the_action_exits_although_a_name_lookup_never_returns(tmp_path, closed_port):
    hung = (
        "import socket, threading; socket.getaddrinfo = lambda *_: threading.Event().wait();"
        "from stopline_action import cli; from stopline.jobs import report;"
        " report.BUDGET_SECONDS = 0.5; cli.main()"
    )
    url = f"http://localhost:{closed_port}"
    done = run_reporting(url, "echo fine", "hush", tmp_path, start=[sys.executable, "-c", hung])
    assert (done.returncode, done.stdout) == (0, "fine\n")
    assert "no answer in time" in done.stderr


@pytest.mark.slow
def test_a_ci_run_reaches_a_real_gateway_and_a_failed_report_changes_nothing(tmp_path):
    script = 'echo "token: $STOPLINE_REPORT_TOKEN" >&2; exit 3'
    with Gateway(tmp_path) as gateway:
        done = run_reporting(gateway.url, script, REPORT_TOKEN, tmp_path)
        assert done.returncode == 3
        assert "not reported" not in done.stderr
        assert REPORT_TOKEN not in done.stderr
        written = json.loads((tmp_path / "run.json").read_text())
        origin = {"repository": "acme/shop", "job_url": GITLAB["CI_JOB_URL"]}
        assert gateway.record(written["id"]) == written | {"origin": origin}

        refused = run_reporting(gateway.url, "yes | head -c 3000000", READ_TOKEN, tmp_path)
        assert refused.returncode == 0
        assert "(HTTP 403); check STOPLINE_REPORT_TOKEN" in refused.stderr
        counted = '{agent="text",label="agent-failed",state="failed",surface="action"} 1.0'
        assert f"stopline_runs_total{counted}" in gateway.client.get("/metrics").text

    down = run_reporting(gateway.url, "echo fine", REPORT_TOKEN, tmp_path)
    assert (down.returncode, down.stdout) == (0, "fine\n")
    assert "Connection refused" in down.stderr
