import sys

import pytest

from stopline.agents.catalog import all_specs
from stopline.agents.spec import Command
from stopline.agents.tap import harmed_agents
from tests.support.action import run

SCRIPT = """
import openai
try:
    openai.OpenAI(max_retries=0).chat.completions.create(model="m", messages=[])
except openai.APIError:
    raise SystemExit("something went wrong")
"""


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


def test_the_tap_is_reached_without_the_proxy(route):
    assert (
        route("claude", HTTPS_PROXY="http://proxy.example", NO_PROXY="a").environment["no_proxy"]
        == "a,127.0.0.1"
    )


@pytest.mark.slow
def test_the_tap_labels_a_script_that_hides_its_error(simulator):
    env = {"OPENAI_BASE_URL": f"{simulator.url('quota')}/v1", "OPENAI_API_KEY": "dummy"}
    done = run("--tap", "--", sys.executable, "-c", SCRIPT, env=env)
    assert (done.code, "no traffic" in done.stderr) == (69, False)


def test_an_agent_that_a_script_ran_through_the_tap_to_its_harm_is_named():
    direct = Command(["./script.sh"], [], None, {}, True, None, known_agents=all_specs)
    assert list(harmed_agents({"claude-cli"}, direct)) == ["claude"]
    assert list(harmed_agents({"Anthropic"}, direct)) == []
    elsewhere = direct._replace(environment={"ANTHROPIC_BASE_URL": "https://llm.example"})
    assert list(harmed_agents({"claude-cli"}, elsewhere)) == []


@pytest.mark.slow
def test_a_tap_that_saw_nothing_says_so():
    done = run("--tap", "--", "false")
    assert "the tap saw no traffic" in done.record["failure"]["detail"]
    assert "the tap saw no traffic" in run("--tap", "--", "true").stderr


def test_an_address_that_the_command_assigns_keeps_the_default_from_being_routed(route):
    assert "OPENAI_BASE_URL" in route("text", "prog").environment
    assert "OPENAI_BASE_URL" not in route("text", "OPENAI_API_BASE=http://own.example", "prog").environment
