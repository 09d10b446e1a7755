"""The real Gemini CLI under `stopline run`, against the simulator."""

import pytest

pytestmark = pytest.mark.slow
ONCE = ("--attempts", "1")


def test_gemini_fails_on_a_cut_an_empty_or_a_refused_stream(start):
    runs = [start("gemini", scenario, *ONCE) for scenario in ("truncated", "empty", "refusal")]
    endings = [run.finish() for run in runs]
    assert [done.record["attempts"][0]["exit_code"] for done in endings] == [0, 0, 0]
    kinds = [(done.code, done.record["failure"]["kind"]) for done in endings]
    assert kinds == [(75, "truncated"), (75, "empty"), (65, "content_filter")]
