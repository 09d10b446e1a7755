from tests.support.replay import replay


def test_a_status_in_the_providers_words_is_not_codexs_own():
    notice = {
        "type": "error",
        "message": "Reconnecting... 1/5 (stream error: upstream said unexpected status 402)",
    }
    assert replay("codex", {"type": "turn.started"}, notice, code=None).ending.ended_by == "limit"


def test_an_item_that_codex_adds_later_may_be_a_tool():
    item = {"type": "item.completed", "item": {"id": "1", "type": "novel_call"}}
    assert replay("codex", {"type": "turn.started"}, item, {"type": "turn.completed"}).state.tools_ran
