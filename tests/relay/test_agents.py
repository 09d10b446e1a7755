"""The real agents, through a real gateway's relay to the simulator."""

import pytest

from tests.support.agents import AGENTS, launch

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_runs_a_tool_and_answers_and_never_sees_the_overload(rig, simulator, tmp_path, agent):
    url = simulator.url("tool+overloaded-x2")
    job = launch(agent, rig.simulated(url), tmp_path, tools=True, retries=False)
    done = job.bare()
    assert (done.returncode, "The answer is 42." in done.stdout, job.tool_runs()) == (0, True, 1), done.stderr
    assert [request["served"] for request in simulator.requests(url)] == [
        "tool_call",
        "overloaded",
        "overloaded",
        "ok",
    ]


def test_codex_turns_from_websockets_to_http_at_once(rig, simulator, tmp_path):
    def refusals():
        lines = rig.client.get("/metrics").text.splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if 'upstream="openai"' in line and '"refused"' in line
        )

    url, before = rig.simulated(simulator.url("ok"), "openai"), refusals()
    built_in = ["-c", "model_provider=openai", "-c", f"openai_base_url='{url}/v1'"]
    job = launch("codex", url, tmp_path, *built_in)
    job.env["CODEX_API_KEY"] = "dummy"
    done = job.bare()
    assert (done.returncode, done.stdout.strip()) == (0, "The answer is 42."), done.stderr
    assert refusals() - before == 1
