"""Where Codex under stopline must do what it does alone."""

import pytest

from stopline.agents.command_line import Form
from tests.support.command_lines import line
from tests.support.labels import AUTH
from tests.support.recordings import Recording
from tests.support.replay import replay


def refused(status, scheme, host="a.example"):
    reason = f"unexpected status {status}: no, url: {scheme}://{host}/v1/responses, cf-ray: 1"
    return [{"type": "error", "message": f"Reconnecting... {count}/5 ({reason})"} for count in (2, 3, 4)]


@pytest.mark.parametrize("status", ["401 Unauthorized", "402 Payment Required", "403 Forbidden"])
def test_codex_is_left_to_fall_back_from_a_refused_websocket(status):
    ok = Recording("codex", "ok").lines
    assert replay("codex", {"type": "turn.started"}, *refused(status, "wss"), *ok).label is None


@pytest.mark.parametrize(("status", "label"), [("401 Unauthorized", AUTH), ("403 Forbidden", None)])
def test_only_a_401_from_openai_itself_stops_codex_at_its_websocket(status, label):
    notices = refused(status, "wss", "api.openai.com")
    assert replay("codex", {"type": "turn.started"}, *notices, *Recording("codex", "ok").lines).label == label


def test_a_key_that_http_refuses_too_stops_codex():
    notices = [*refused("401 Unauthorized", "wss"), *refused("401 Unauthorized", "https")]
    run = replay("codex", {"type": "turn.started"}, *notices, code=None)
    assert (run.label, run.ending.ended_by) == (AUTH, "verdict")


@pytest.mark.parametrize(
    ("words", "job"),
    [
        ("fork ID", False),
        ("-m model fork --json ID", False),
        ("fork ID hello", True),
        ("fork ID -", True),
        ("fork ID -i a.png hello", True),
        ("fork ID --novel hello", True),
        ("resume ID", True),
    ],
)
def test_a_fork_without_a_prompt_just_runs(words, job):
    assert line("codex", f"exec {words}").headless(interactive=False) == job


def test_codexs_last_message_is_printed_even_if_empty():
    items = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": text}} for text in ("a", "")
    ]
    run = replay("codex", *items, {"type": "turn.completed"}, form=Form.TEXT)
    assert (run.printed, run.ending.answer) == (b"\n", "a")
