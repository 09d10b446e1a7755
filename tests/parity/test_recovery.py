"""Both surfaces recover alike: the same settings give the same attempts, for the same reasons."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType
from typing import NamedTuple

import pytest

from tests.parity import harness
from tests.support import opencode_plays as plays
from tests.support.action import run
from tests.support.agents import launch
from tests.support.gateway import Gateway
from tests.support.opencode_standin import StandIn

pytestmark = pytest.mark.slow


def error(status, **headers):
    data = {"statusCode": status, "message": "It failed.", "responseHeaders": headers}
    return plays.fails({"name": "APIError", "data": data})


def after_a_tool(play):
    return plays.in_turn(plays.uses_tool(), play)


class Case(NamedTuple):
    plays: list
    reasons: list | None  # of the attempts after the first; `None` where their number is a matter of pace
    label: str | None = None
    settings: dict = MappingProxyType({})


ANSWER, HUNG = plays.answers(), plays.uses_tool(plays.waits())
HALF = plays.answers("Half ", finish="length")
LOOP = plays.in_turn(*[plays.uses_tool()] * 10, plays.waits())
REFUSED = plays.uses_tool(status="error", error="The user has specified a rule which prevents this.")
CASES = {
    "more blips than three attempts": Case([after_a_tool(error(500))] * 4 + [ANSWER], ["failure"] * 4),
    "an outage past the patience": Case(
        [after_a_tool(error(500)), error(500)], None, "provider-unavailable", {"patience": "2s"}
    ),
    "a doubted key that comes back": Case([after_a_tool(error(401)), ANSWER], ["doubt"]),
    "a doubted key that does not": Case([after_a_tool(error(401)), error(401)], None, "provider-auth"),
    "a spent quota": Case([after_a_tool(error(402)), ANSWER], [], "provider-quota-exceeded"),
    "an announced wait": Case([after_a_tool(error(429, **{"retry-after": "1"})), ANSWER], ["announced_wait"]),
    "a stall": Case([after_a_tool(plays.stalls()), ANSWER], ["stall"], None, {"stall": "6s"}),
    "blank output, twice": Case([plays.streams_blanks()], ["stall"], "timed-out", {"stall": "3s"}),
    "a cut answer": Case([HALF, ANSWER], ["output_limit"]),
    "an answer that is always cut": Case([HALF], ["output_limit"] * 3, "agent-failed"),
    "a loop": Case([LOOP, ANSWER], ["loop"]),
    "a second loop": Case([LOOP], ["loop"], "agent-looped"),
    "a hung tool": Case([HUNG, ANSWER], ["tool_timeout"], None, {"tool_timeout": "1s"}),
    "a second hung tool": Case([HUNG], ["tool_timeout"], "timed-out", {"tool_timeout": "1s"}),
    "nothing but refusals": Case([plays.in_turn(*[REFUSED] * 3, ANSWER)], [], "permission-denied"),
    "a spent budget": Case([after_a_tool(plays.stalls())], [], "over-budget", {"max_tokens": 100}),
    "a check that fails": Case([ANSWER], ["verify"] * 3, "verify-failed", {"verify": ["false"]}),
    "another model": Case([error(402), ANSWER], ["fallback"], None, {"fallback_model": ["mock/big"]}),
}


def flags(settings):
    for name, value in settings.items():
        yield f"--{name.replace('_', '-')}={value[0] if isinstance(value, list) else value}"


def table(name, **settings):
    return f"[agents.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def story(record):
    return {
        "label": record["failure"] and record["failure"]["label"],
        "reasons": [attempt["reason"] for attempt in record["attempts"][1:]],
        "answer": record["answer"],
        "tools": record["tool_counts"],
    }


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """By case, then by surface and transport."""
    with StandIn() as events, StandIn(events=False) as polling, ThreadPoolExecutor(8) as pool:
        ways = [(name, way, server) for name in CASES for way, server in enumerate((events, polling))]
        config = ""
        for at, (name, _, server) in enumerate(ways):
            server.models["mock"]["big"] = {}
            config += table(f"a{at}", opencode=server.url, model="mock/model", **CASES[name].settings)

        def in_action(server, case):
            return harness.action(server, server.script(*case.plays), *flags(case.settings)).finish().record

        with Gateway(tmp_path_factory.mktemp("gateway"), config=config) as gateway:
            found = {name: {} for name in CASES}
            running = [
                (
                    name,
                    way,
                    pool.submit(in_action, server, CASES[name]),
                    gateway.submit(f"a{at}", server.script(*CASES[name].plays)),
                )
                for at, (name, way, server) in enumerate(ways)
            ]
            for name, way, action, queued in running:
                found[name] |= {
                    ("action", way): action.result(),
                    ("gateway", way): gateway.ended(queued["id"]),
                }
    return found


@pytest.mark.parametrize("name", CASES)
def test_a_run_recovers_alike_every_way(records, name):
    case, stories = CASES[name], {way: story(record) for way, record in records[name].items()}
    for way, told in stories.items():
        assert told["label"] == case.label, way
        assert told["reasons"] == case.reasons if case.reasons is not None else told.pop("reasons"), way
    assert all(told == stories["action", 0] for told in stories.values())


@pytest.mark.parametrize("fallback", ["key", "agent"])
def test_a_real_agent_falls_back_alike(simulator, tmp_path, fallback):
    def job(folder):
        return launch(
            "claude", simulator.url("job-2+quota,at=2,key=dummy"), tmp_path / folder, prompt=None, tools=True
        )

    ours, theirs, second = job("action"), job("gateway"), {"SECOND_KEY": "second-key-0123456789"}
    option = {"key": "--fallback-env=ANTHROPIC_API_KEY=SECOND_KEY", "agent": "--fallback-command=cat"}[
        fallback
    ]
    setting = {"key": {"fallback_env": ["ANTHROPIC_API_KEY=SECOND_KEY"]}, "agent": {"fallback": ["cat"]}}[
        fallback
    ]
    config = table("cat", command=["cat"]) + table(
        "job", command=theirs.argv, directory=str(theirs.cwd), **setting
    )
    with Gateway(tmp_path, config=config, env=theirs.env | second) as gateway:
        in_gateway = gateway.run("job", "Do it.")
    in_action = run(option, "--", *ours.argv, env=ours.env | second, cwd=ours.cwd, stdin="Do it.").record
    assert story(in_action) == story(in_gateway)
    assert (in_action["state"], story(in_action)["reasons"]) == ("succeeded", ["fallback"])
    assert ("Do it." in in_action["answer"] and "tool.sh 1" in in_action["answer"]) == (fallback == "agent")
