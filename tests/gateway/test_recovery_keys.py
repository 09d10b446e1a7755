"""The config's keys for the recovery policy reach the policy. The policy itself has its own tests."""

import pytest

from tests.support.gateway import Gateway
from tests.support.opencode_plays import ANSWER, answers, fails, in_turn, stalls, uses_tool

pytestmark = pytest.mark.slow

SECOND_KEY = "second-7d2c9e4b1a6f"
UNPAID = fails({"name": "APIError", "data": {"statusCode": 402}})
CONFIG = """
[agents.models]
opencode = "{url}"
fallback_model = "mock/other"
[agents.agents]
opencode = "{url}"
fallback = ["echo"]
[agents.echo]
command = ["cat"]
[agents.env]
command = ["env"]
fallback_env = "KEY=SECOND"
[agents.stalls]
opencode = "{url}"
stall = "1s"
[agents.budget]
opencode = "{url}"
max_tokens = 10
[agents.checked]
opencode = "{url}"
verify = "sh -c 'test -e once || ! touch once'"
"""


@pytest.fixture(scope="module")
def configured(tmp_path_factory, standin):
    with Gateway(
        tmp_path_factory.mktemp("keys"), CONFIG.format(url=standin.url), {"SECOND": SECOND_KEY}
    ) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("agent", "first_play", "reason"),
    [
        ("models", UNPAID, "fallback"),
        ("agents", UNPAID, "fallback"),
        ("stalls", stalls(), "stall"),
        ("checked", answers(), "verify"),
    ],
)
def test_a_job_is_rescued(configured, standin, agent, first_play, reason):
    script = standin.script(first_play, answers())
    ended = configured.run(agent, script)
    assert (ended["answer"], ended["attempts"][-1]["reason"]) == (
        script if agent == "agents" else ANSWER,
        reason,
    )
    assert (
        f'stopline_runs_rescued_total{{agent="{agent}",surface="gateway"}} 1'
        in configured.client.get("/metrics").text
    )


def test_a_budget_ends_a_run_and_the_metrics_have_its_work(configured, standin):
    ended = configured.run("budget", standin.script(in_turn(uses_tool(), stalls())))
    metrics = configured.client.get("/metrics").text
    assert ended["failure"]["label"] == "over-budget"
    assert 'stopline_tokens_total{agent="budget",surface="gateway",type="output"} 50' in metrics
    assert 'stopline_tool_calls_total{agent="budget",state="succeeded",surface="gateway"} 1' in metrics


def test_a_fallbacks_key_is_withheld_and_masked(configured):
    assert "SECOND" not in configured.run("env")["answer"]
    assert configured.run("echo", SECOND_KEY)["answer"] == "[redacted]"
