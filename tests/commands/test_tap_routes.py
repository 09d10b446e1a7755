import json
import sys

import pytest

from stopline.agents.command import Command
from stopline.agents.console import Console
from stopline.agents.tap_routes import routed
from tests.support.action import run

SCRIPT = """
import openai
try:
    openai.OpenAI(max_retries=0).chat.completions.create(model="m", messages=[])
except openai.APIError:
    raise SystemExit("something went wrong")
"""


@pytest.fixture
def route(tmp_path):
    def routed_command(agent, *arguments, files=(), **environment):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        environment["HOME"] = str(tmp_path)
        command = Command([agent], list(arguments), str(tmp_path), environment, True, Console(False))
        return routed(agent, command, "tap:{}".format)

    return routed_command


def test_traffic_goes_where_the_environment_already_sends_it(route):
    environment = route("text", OPENAI_BASE_URL="https://llm.example/v1").environment
    assert environment["OPENAI_BASE_URL"] == "tap:https://llm.example/v1"
    assert environment["ANTHROPIC_BASE_URL"] == "tap:https://api.anthropic.com"


def test_opencode_gets_the_path_that_it_expects(route):
    assert route("opencode").environment["ANTHROPIC_BASE_URL"] == "tap:https://api.anthropic.com/v1"


@pytest.mark.parametrize(
    "elsewhere",
    [{"OPENAI_API_BASE": "https://llm.example"}, {"files": {".env": "OPENAI_BASE_URL=https://llm.example"}}],
)
def test_no_default_is_set_that_would_send_a_key_to_another_provider(route, elsewhere):
    assert "OPENAI_BASE_URL" not in route("text", **elsewhere).environment


def test_gemini_gets_a_base_url_only_where_that_leaves_its_login_alone(route):
    assert "GOOGLE_GEMINI_BASE_URL" not in route("gemini").environment
    settings = {".gemini/settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
    assert "GOOGLE_GEMINI_BASE_URL" in route("gemini", files=settings).environment


def test_the_tap_is_reached_without_the_proxy(route):
    assert (
        route("claude", HTTPS_PROXY="http://proxy.example", NO_PROXY="a").environment["no_proxy"]
        == "a,127.0.0.1"
    )


OWN_PROVIDER = {
    ".codex/config.toml": "model_provider = 'x'\n[model_providers.x]\nbase_url = 'https://x.example'"
}


@pytest.mark.parametrize(
    ("arguments", "surroundings", "setting"),
    [
        ([], {"CODEX_API_KEY": "k"}, 'openai_base_url="tap:https://api.openai.com/v1"'),
        (["-c", "openai_base_url=https://a.example"], {}, 'openai_base_url="tap:https://a.example"'),
        ([], {"files": OWN_PROVIDER}, 'model_providers.x.base_url="tap:https://x.example"'),
        ([], {"files": {".codex/auth.json": json.dumps({"tokens": {"id_token": "t"}})}}, None),
        (["--oss"], {"CODEX_API_KEY": "k"}, None),
    ],
)
def test_codex_is_routed_by_its_own_settings(route, arguments, surroundings, setting):
    command = route("codex", "exec", *arguments, **surroundings)
    assert command.arguments == ["exec", *arguments, *(["-c", setting] if setting else [])]


@pytest.mark.slow
def test_the_tap_labels_a_script_that_hides_its_error(simulator):
    env = {"OPENAI_BASE_URL": f"{simulator.url('quota')}/v1", "OPENAI_API_KEY": "dummy"}
    done = run("--tap", "--", sys.executable, "-c", SCRIPT, env=env)
    assert (done.code, "no traffic" in done.stderr) == (69, False)


@pytest.mark.slow
def test_a_tap_that_saw_nothing_says_so():
    done = run("--tap", "--", "false")
    assert "the tap saw no traffic" in done.record["failure"]["detail"]
    assert "the tap saw no traffic" in run("--tap", "--", "true").stderr
