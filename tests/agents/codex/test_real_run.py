"""The real Codex under `stopline run`, against the simulator."""

import pytest

from tests.support.action import Action
from tests.support.agents import launch

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42.\n"


@pytest.mark.parametrize(("scenario", "code"), [("auth", 77), ("payment", 69)])
def test_codex_stops_by_its_second_notice(start, scenario, code):
    done = start("codex", scenario, form="events").finish()
    assert done.code == code
    assert done.stdout.count("Reconnecting") <= 2


def test_the_tap_follows_codexs_built_in_provider(simulator, tmp_path):
    url = simulator.url("ok")
    job = launch("codex", url, tmp_path, "-c", "model_provider=openai", "-c", f"openai_base_url={url}/v1")
    done = Action("--tap", "--", *job.argv, env=job.env | {"CODEX_API_KEY": "dummy"}, cwd=job.cwd).finish()
    assert (done.code, done.stdout, "no traffic" in done.stderr) == (0, ANSWER, False)
