import json

import pytest

from stopline.agents.command_line import Form
from tests.support.recordings import Recording
from tests.support.replay import played, replay

GEMINI_INIT = {"type": "init", "timestamp": "2027-01-01T00:00:00.000Z", "session_id": "s"}
GEMINI_DONE = {"type": "result", "status": "success"}


def delta(text, second=0):
    return {
        "type": "message",
        "role": "assistant",
        "content": text,
        "timestamp": f"2027-01-01T00:00:0{second}.100Z",
    }


def test_geminis_object_has_its_response_and_token_counts():
    ours = json.loads(played("gemini", "ok", form=Form.OBJECT).printed)
    bare = json.loads(Recording("gemini", "ok.object").text("stdout"))
    assert (list(ours), ours["response"]) == (list(bare), bare["response"])
    for model, counts in ours["stats"]["models"].items():
        assert counts["tokens"].items() <= bare["stats"]["models"][model]["tokens"].items()


def test_gemini_succeeds_after_a_false_start_and_prints_it_as_it_does_alone():
    run = played("gemini", "truncated-x1", form=Form.TEXT)
    assert (run.label, run.printed) == (None, b"The answer The answer is 42.\n")


@pytest.mark.parametrize(
    "deltas", [[delta("tick tock "), delta("tick tock ")], [delta("The first. "), delta("The second.", 5)]]
)
def test_words_that_gemini_may_have_meant_are_kept(deltas):
    assert replay("gemini", GEMINI_INIT, *deltas, GEMINI_DONE).ending.answer == "".join(
        d["content"] for d in deltas
    )


def test_gemini_offers_its_session_only_once_a_response_is_whole():
    assert played("gemini", "quota").state.facts.work.session is None
    assert played("gemini", "tool+quota").state.facts.work.session


@pytest.mark.parametrize(
    ("severity", "message", "label"),
    [
        ("error", "Maximum session turns exceeded", "agent-failed"),
        ("warning", "Loop detected, stopping execution", "agent-looped"),
    ],
)
def test_gemini_stopped_half_way_by_its_own_guard_is_no_success(severity, message, label):
    halt = {"type": "error", "severity": severity, "message": message}
    failure = replay("gemini", GEMINI_INIT, delta("So far"), halt, GEMINI_DONE).ending.failure
    assert (failure.label, failure.detail) == (label, message)


@pytest.mark.parametrize(("name", "kind"), [("auth.text", "auth"), ("quota.text", "quota")])
@pytest.mark.parametrize("stream", ["stderr", "stdout"])
def test_a_wrapper_that_loses_geminis_exit_code_still_fails(name, kind, stream):
    assert replay("gemini", (stream, Recording("gemini", name).text("stderr"))).ending.failure.kind == kind
