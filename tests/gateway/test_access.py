"""Tokens, the cookie, the guard against web pages, and secrets."""

import json
import re
import socket
import stat
import subprocess

import httpx
import pytest

from tests.support.gateway import READ_TOKEN, RELAY_TOKEN, REPORT_TOKEN, TOKEN, Gateway, bearer
from tests.support.programs import eventually, program

REFUSED = (401, 403)


@pytest.fixture
def stranger(gateway):
    with httpx.Client(base_url=gateway.url, trust_env=False, verify=False) as client:
        yield client


def statuses(gateway, client, headers):
    """What each /v1 route answers."""
    found = {}
    for path, operations in gateway.get("/openapi.json")["paths"].items():
        for method in operations if path.startswith("/v1") else ():
            client.cookies.clear()
            query = "?agent=nobody" * (path == "/v1/resume")  # the gateway is shared
            with client.stream(
                method, re.sub(r"{\w+}", "nothing", path) + query, headers=headers
            ) as response:
                found[f"{method.upper()} {path}"] = response.status_code
    assert len(found) >= 13
    return found


@pytest.mark.parametrize(
    "headers",
    [
        {},
        bearer("wrong"),
        bearer(TOKEN[:-1]),
        {"Authorization": "Bearer"},
        {"Authorization": b"Bearer \xff"},
        {"Authorization": f"Basic {TOKEN}"},
    ],
    ids=range(6),
)
def test_every_v1_route_refuses_a_missing_or_wrong_token(gateway, stranger, headers):
    assert set(statuses(gateway, stranger, headers).values()) == {401}


def test_the_narrow_tokens_can_do_nothing_more(gateway, stranger):
    def allowed(token):
        return {
            route
            for route, status in statuses(gateway, stranger, bearer(token)).items()
            if status not in REFUSED
        }

    everything = allowed(TOKEN)
    assert everything == set(statuses(gateway, stranger, {}))
    assert everything - allowed(READ_TOKEN) == {
        "POST /v1/runs",
        "POST /v1/runs/{id}/cancel",
        "PUT /v1/runs/{id}",
        "POST /v1/runs/{id}/resume",
        "POST /v1/runs/{id}/rerun",
        "GET /v1/runs/{id}/next-steps",
        "POST /v1/resume",
        "POST /v1/reload",
        "POST /v1/agents/{name}/pause",
        "POST /v1/agents/{name}/unpause",
    }
    assert allowed(REPORT_TOKEN) == {"PUT /v1/runs/{id}"}
    assert allowed(RELAY_TOKEN) == set()


def test_the_link_trades_a_token_for_a_cookie_that_does_not_hold_it(stranger):
    response = stranger.get("/", params={"token": READ_TOKEN})
    cookie = response.headers["Set-Cookie"]
    assert (response.status_code, response.headers["Location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=Strict"} <= set(cookie.split("; "))
    assert READ_TOKEN not in cookie
    assert stranger.get("/v1/session").json()["role"] == "read"
    assert stranger.post("/v1/runs").status_code == 403
    assert "Set-Cookie" not in stranger.post("/v1/session").headers
    stranger.delete("/v1/session")
    assert stranger.get("/v1/session").status_code == 401


def test_a_cookie_that_was_tampered_with_is_refused(stranger):
    ((name, cookie),) = stranger.get("/", params={"token": READ_TOKEN}).cookies.items()
    expires, signature, _ = cookie.split(".")
    stranger.cookies.clear()
    forged = [TOKEN, f"{expires}.{signature}.admin", f"9{expires}.{signature}.read", f"{expires}..read"]
    answers = [
        stranger.get("/v1/session", headers={"Cookie": f"{name}={each}"}) for each in (cookie, *forged)
    ]
    assert [answer.status_code for answer in answers] == [200, 401, 401, 401, 401]


@pytest.mark.parametrize("token", ["wrong", "", REPORT_TOKEN, RELAY_TOKEN])
def test_the_link_gives_no_cookie_for_a_token_that_may_not_read(stranger, token):
    response = stranger.get("/", params={"token": token})
    assert (response.headers["Location"], "Set-Cookie" in response.headers) == ("/?signin=failed", False)


@pytest.mark.parametrize("path", ["/v1/runs", "/metrics", "/"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:7867"},
        {"Host": "127.0.0.1.rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "cors"},
    ],
    ids=lambda headers: next(iter(headers.values())),
)
def test_a_page_of_another_site_is_refused_even_with_credentials(gateway, path, headers):
    assert gateway.client.get(path, headers=headers).status_code == 403


def test_our_own_pages_and_names_are_let_in(gateway):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    assert gateway.client.get("/", headers=link).status_code == 200
    assert gateway.client.get("/v1/runs", headers=link).status_code == 403
    for host in ("localhost:1", "[::1]:1", "stopline.example", "STOPLINE.example:8443"):
        assert gateway.client.get(
            "/v1/session", headers={"Host": host, "Origin": f"https://{host}"}
        ).is_success


def test_agents_inherit_none_of_the_gateways_secrets(gateway):
    environment = dict(line.split("=", 1) for line in gateway.run("env")["answer"].splitlines())
    assert not [name for name in environment if re.search("TOKEN|PASSWORD", name)]
    assert (environment["PROVIDER_API_KEY"], environment["COLOUR"]) == ("[redacted]", "green")


def test_no_secret_reaches_the_api_the_log_or_the_journal(gateway):
    secrets = [TOKEN, gateway.environment["PROVIDER_API_KEY"], "sk-proj-" + "Zq7" * 12]
    run = gateway.run("fails", " ".join(secrets))["id"]
    gateway.client.post("/v1/runs", json={"agent": TOKEN, "prompt": "x"})
    with socket.create_connection(("127.0.0.1", gateway.port)) as malformed:
        malformed.sendall(b"GET /?key=a-callers-own-key HTTP/1.1 x\r\n\r\n")
        assert b" 400 " in malformed.recv(100)
    eventually(lambda: gateway.log().count(run) >= 3)
    files = b"".join(path.read_bytes() for path in gateway.folder.glob("journal.db*"))
    seen = json.dumps(gateway.events(run)) + gateway.log() + files.decode("latin-1")
    assert [secret for secret in [*secrets, "a-callers-own-key"] if secret in seen] == []


def test_every_log_line_is_json_and_a_runs_lines_carry_its_id(gateway):
    run = gateway.run("fails")["id"]

    def lines():
        return [line for line in map(json.loads, gateway.log().splitlines()) if line.get("run") == run]

    eventually(lambda: [line for line in lines() if line["message"] == "run.ended"])
    assert {"run.queued", "attempt.ended"} < {line["message"] for line in lines()}
    assert lines()[-1]["label"] == "agent-failed"


@pytest.mark.slow
def test_without_a_token_one_is_made_kept_private_and_printed_as_a_link(tmp_path):
    with Gateway(tmp_path, env={"STOPLINE_TOKEN": None}) as gateway:
        link = eventually(lambda: re.search(r"http\S+token=\S+", gateway.output()))[0]
        assert gateway.client.get("/v1/runs").status_code == 401
        del gateway.client.headers["Authorization"]
        gateway.client.get(link)
        gateway.stop()
        gateway.start()
        assert gateway.get("/v1/session")["role"] == "admin"
    kept = tmp_path / ".local/state/stopline/token"
    assert link.endswith(kept.read_text().strip())
    assert {stat.S_IMODE(path.stat().st_mode) for path in (kept, tmp_path / "journal.db")} == {0o600}
    assert kept.read_text().strip() not in gateway.log()


@pytest.mark.slow
def test_one_token_cannot_serve_two_roles(tmp_path):
    environment = {"HOME": str(tmp_path), "STOPLINE_TOKEN": TOKEN, "STOPLINE_READ_TOKEN": f"{TOKEN}\n"}
    ended = subprocess.run(
        [program("stopline-gateway"), "serve"], env=environment, capture_output=True, text=True
    )
    assert (ended.returncode, "STOPLINE_READ_TOKEN equals another" in ended.stderr) == (1, True)
