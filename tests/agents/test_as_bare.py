"""Where an agent under stopline must do what it does alone."""

import pytest

from stopline.urls import bypassing_proxies
from tests.support.command_lines import line

PROXY = {"http_proxy": "http://proxy.example"}


@pytest.mark.parametrize(
    ("environment", "changes"),
    [
        ({}, {}),
        ({"no_proxy": "a"}, {}),
        (PROXY | {"no_proxy": "*"}, {}),
        (PROXY | {"NO_PROXY": "*"}, {}),
        (PROXY, {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}),
        (PROXY | {"no_proxy": "a", "NO_PROXY": "b"}, {"no_proxy": "a,127.0.0.1", "NO_PROXY": "b,127.0.0.1"}),
    ],
)
def test_loopback_is_exempted_only_from_a_proxy_that_would_take_it(environment, changes):
    assert bypassing_proxies(environment) == environment | changes


@pytest.mark.parametrize(
    ("words", "on"),
    [
        ("--thinking", True),
        ("--thinking=true", True),
        ("--thinking true", True),
        ("--no-thinking --thinking", True),
        ("--thinking=false", False),
        ("--thinking=1", False),
        ("--thinking false", False),
        ("--no-thinking", False),
        ("--thinking --no-thinking", False),
    ],
)
def test_a_yargs_switch_can_be_turned_off(words, on):
    options = line("opencode", f"run {words} hello").options
    assert (options.has("--thinking"), options.positionals) == (on, ["run", "hello"])
    assert options.words() == ["run", *words.split(), "hello"]


def test_a_switch_that_is_off_does_not_hide_a_job():
    assert line("gemini", "--acp=false -l=false -p hello").headless(interactive=True)
    assert line("claude", "-p --verbose false").options.positionals == ["false"]
