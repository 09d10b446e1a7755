"""Totals, tokens, stories, callers, reloads and `check --probe`, each as an operator meets it."""

import socket
import subprocess
import threading

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import RELAY_TOKEN, Gateway, bearer
from tests.support.postgres import Postgres
from tests.support.programs import eventually, free_port, program
from tests.support.relay import PATHS, REQUEST, built_ins_at
from tests.support.relay_frames import CHAT, OVERLOADED, QUOTA, choice, frame
from tests.support.relay_upstream import HANG, reply, stream

pytestmark = pytest.mark.slow
USAGE = {"prompt_tokens": 10, "completion_tokens": 3}
HEALTHY = stream(CHAT.content, choice({}, "stop"), frame({"choices": [], "usage": USAGE}))
ENVIRONMENT = {
    "BOT": "bot-0c5e1d7f3a9b2468",
    "LONER": "loner-6b1f8d3c5e7a9024",
    "BACKUP": "backup0pool0secret",
}
CONFIG = """
[relay]
retries = 0
[upstreams.main]
url = "{0}/main"
api_key_file = "main.key"
fallback = ["backup"]
[upstreams.backup]
url = "{0}/backup"
api_key_env = "BACKUP"
[callers.bot]
token_env = "BOT"
upstreams = ["main", "backup"]
[callers.loner]
token_env = "LONER"
upstreams = ["main"]
"""


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    if request.param == "sqlite":
        yield None
    else:
        with Postgres() as server:
            yield server.new_database()


def configured(folder, upstream, database=None):
    (folder / "main.key").write_bytes(b"\xef\xbb\xbffile0old0value\r\n")
    return Gateway(
        folder, CONFIG.format(upstream.origin) + built_ins_at(upstream.origin), ENVIRONMENT, database
    )


def post(gateway, tag, caller="BOT", path=PATHS["chat"], name="main", **request):
    return gateway.client.post(
        f"/relay/{name}/{tag}{path}", json=REQUEST | request, headers=bearer(ENVIRONMENT[caller])
    )


def command(gateway, *arguments):
    environment = gateway.environment | {"STOPLINE_URL": gateway.url}
    return subprocess.run(
        [program("stopline-gateway"), *arguments], env=environment, capture_output=True, text=True
    )


def counted(gateway, name):
    samples = (
        it
        for family in text_string_to_metric_families(gateway.client.get("/metrics").text)
        for it in family.samples
    )
    return {
        " ".join(it.labels.values()): it.value
        for it in samples
        if it.name == f"stopline_relay_{name}" and it.value
    }


def nonzero(counts):
    return {name: number for name, number in counts.items() if number}


def test_the_numbers_say_what_callers_got_and_who_got_each_try_and_outlive_a_crash(
    tmp_path, upstream, database
):
    with configured(tmp_path, upstream, database) as gateway:
        post(gateway, upstream.script(main=[HEALTHY]), "LONER")
        with pytest.raises(httpx.RemoteProtocolError):
            post(gateway, upstream.script(main=[stream(CHAT.content)]))
        hung = upstream.script(main=[[HANG]])
        with socket.create_connection(("127.0.0.1", gateway.port)) as impatient:
            head = f"POST /relay/main/{hung}{PATHS['chat']} HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Content-Length: 13\r\nx-api-key: {RELAY_TOKEN}\r\n\r\n"
            impatient.sendall(head.encode() + b'{"model":"m"}')
            eventually(lambda: upstream.seen(hung))
        eventually(lambda: counted(gateway, "requests_total").get("gave_up main"))
        vectors = reply(200, {"data": [0.5] * 999, "usage": {"prompt_tokens": 5}})
        embeddings = upstream.script(main=[vectors, reply(503, {"error": OVERLOADED})])
        assert [
            post(gateway, embeddings, path="/v1/embeddings", model="e").status_code for _ in range(2)
        ] == [200, 503]
        spent = upstream.script(main=[reply(429, QUOTA)], backup=[HEALTHY])
        first, second = post(gateway, spent), post(gateway, spent)
        assert (second.headers["x-stopline-tries"], post(gateway, spent, "LONER").status_code) == ("1", 429)
        assert post(gateway, spent, "LONER", name="backup").status_code == 403

        assert counted(gateway, "tries_total") == {"main": 7, "backup": 2}
        assert counted(gateway, "diverted_total") == {"main": 2}
        assert counted(gateway, "errors_total") == {
            "upstream provider-unavailable main": 2,
            "upstream provider-quota-exceeded main": 1,
        }
        assert counted(gateway, "tokens_total")["bot m input backup"] == 20
        assert counted(gateway, "skipped") == {"main.key main": 1}
        report = gateway.get("/v1/relay")
        main, backup = report["upstreams"][:2]
        assert nonzero(main["requests"]) == {
            "total": 8,
            "succeeded": 4,
            "diverted": 2,
            "failed": 2,
            "cut": 1,
            "gave_up": 1,
        }
        assert [(it["state"], it["tries"], it["failures"]) for it in (main, backup)] == [
            ("skipped", 7, 4),
            ("in_use", 2, 0),
        ]
        assert {it["name"]: (it["state"], it["requests"]["diverted"]) for it in main["models"]} == {
            "e": ("in_use", 0),
            "m": ("skipped", 2),
        }
        assert {it["name"]: it["usage"]["input_tokens"] for it in report["callers"]} == {
            "": 0,
            "bot": 25,
            "loner": 10,
        }

        gateway.process.kill()
        gateway.process.wait()
        gateway.start()
        assert gateway.get("/v1/relay")["requests"] == report["requests"]
        id = first.headers["x-stopline-request-id"]
        story = gateway.get(f"/v1/relay/requests/{id}")
        assert [(it["upstream"], it["key"], it["remedy"]) for it in story["tries"]] == [
            ("main", "main.key", "fallback"),
            ("backup", "BACKUP", None),
        ]
        told = command(gateway, "why", id).stdout
        assert "a whole answer from backup" in told
        assert "provider-quota-exceeded: Out of credit." in told
        as_loner = {"headers": bearer(ENVIRONMENT["LONER"])}
        assert gateway.client.get(f"/v1/relay/requests/{id}", **as_loner).status_code == 404
        [own] = gateway.client.get("/v1/relay/requests", **as_loner).json()["requests"]
        assert own["notes"] == [
            "The fallback backup was not used, since it is not among the caller's upstreams."
        ]
        page = gateway.client.get("/v1/relay/requests", params={"limit": 3}).json()
        rest = gateway.client.get("/v1/relay/requests", params={"cursor": page["next"]}).json()
        assert [it["outcome"] for it in page["requests"] + rest["requests"]] == [
            "failed",
            "succeeded",
            "failed",
            "gave_up",
            "cut",
        ]


def test_model_names_that_callers_make_up_are_bounded_and_never_show_a_secret(tmp_path, upstream):
    with configured(tmp_path, upstream) as gateway:
        tag = upstream.script(main=[HEALTHY])
        for model in (ENVIRONMENT["BACKUP"], "a private prompt", *(f"m{number}" for number in range(70))):
            assert post(gateway, tag, model=model).is_success
        models = {it["name"]: it["tries"] for it in gateway.get("/v1/relay")["upstreams"][0]["models"]}
        assert models == {f"m{number}": 1 for number in range(50)} | {"other": 22}
        assert len(counted(gateway, "tokens_total")) == 2 * 51


def test_a_reload_takes_a_new_key_at_once_cuts_no_stream_and_masks_both_keys(tmp_path, upstream):
    go_on, echo = threading.Event(), {"error": {"code": "invalid_api_key", "message": "file0old0value"}}
    later = reply(400, {"error": {"message": "file0new0value"}})
    tag = upstream.script(
        main=[stream(CHAT.content, go_on, CHAT.ending), reply(401, echo), later], backup=[HEALTHY]
    )
    with configured(tmp_path, upstream) as gateway:
        with gateway.client.stream("POST", f"/relay/main/{tag}{PATHS['chat']}", json=REQUEST) as response:
            assert post(gateway, tag).headers["x-stopline-upstream"] == "backup"
            (tmp_path / "main.key").write_text("file0new0value")
            gateway.client.post("/v1/reload").raise_for_status()
            go_on.set()
            assert response.read() == CHAT.content + CHAT.ending
        rejected = post(gateway, tag)
        assert upstream.seen(tag)[-1].headers["authorization"] == "Bearer file0new0value"
        assert "0value" not in rejected.text + gateway.client.get("/v1/relay/requests").text + gateway.log()


def test_a_probe_in_the_background_spares_the_sdk_and_counts_as_a_try(tmp_path, upstream):
    import openai

    def ask():
        with client.chat.completions.create(model="m", messages=[], stream=True) as chunks:
            return [it.usage.prompt_tokens for it in chunks if it.usage] == [10]

    tag = upstream.script(main=[stream(CHAT.content)], backup=[HEALTHY])
    with configured(tmp_path, upstream) as gateway:
        url = f"{gateway.url}/relay/main/{tag}/v1"
        with openai.OpenAI(base_url=url, api_key=ENVIRONMENT["BOT"], max_retries=0) as client:
            for _ in range(3):
                with pytest.raises(openai.APIError):
                    ask()
            answers = []
            eventually(lambda: answers.append(ask()) or upstream.places(tag).count("main") == 4)
        assert all(answers)
        eventually(lambda: gateway.get("/v1/relay")["upstreams"][0]["failures"] == 4)
        assert counted(gateway, "tries_total") == {"main": 4, "backup": len(answers)}
        assert counted(gateway, "requests_total") == {"cut main": 3, "succeeded main": len(answers)}


def test_check_probe_asks_each_upstream_and_key_once_and_prints_its_verdict(tmp_path, simulator):
    urls = {
        name: simulator.url(scenario)
        for name, scenario in {"anthropic": "ok", "gemini": "quota", "openai": "auth"}.items()
    }
    keys = {"anthropic": '["A", "B"]', "gemini": '"A"'}
    config = "".join(
        f'[upstreams.{name}]\nurl = "{url}"\n' + (f"api_key_env = {keys[name]}\n" if name in keys else "")
        for name, url in (urls | {"down": f"http://127.0.0.1:{free_port()}"}).items()
    )
    gateway = Gateway(tmp_path, config, {"A": "first0pool0secret", "B": "second0pool0secret"})
    assert command(gateway, "check", "--config", gateway.config).returncode == 0
    result = command(gateway, "check", "--config", gateway.config, "--probe")
    assert [line.split(": ")[:2] for line in result.stdout.splitlines()[-5:]] == [
        ["ok      upstream anthropic, key A", "claude-haiku-4-5 answered"],
        ["ok      upstream anthropic, key B", "claude-haiku-4-5 answered"],
        ["FAILED  upstream gemini, key A", "provider-quota-exceeded"],
        ["ok      upstream openai", "it answers, and wants the caller's own key"],
        ["FAILED  upstream down", "provider-unavailable"],
    ]
    assert (result.returncode, [len(simulator.requests(url)) for url in urls.values()]) == (1, [2, 1, 1])
