import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.agents import long_line
from stopline.agents.command_line import Form
from stopline.agents.dialect import pieces
from stopline.agents.long_line import LongLine
from stopline.runs.observations import MAX_ANSWER
from tests.support.recordings import Recording
from tests.support.replay import replay

TRICKY = st.text('a"\\\n\u00e9\U0001f600u', max_size=12)
HUGE = 'é"\\\n😀 ' * 250_000


@settings(max_examples=60)
@given(
    st.lists(st.tuples(TRICKY, st.sampled_from([1, 300, 3000])), max_size=4),
    st.booleans(),
    st.integers(1, 9000),
)
def test_a_long_line_reads_as_a_short_one_does(texts, ascii_only, piece):
    event = {f"key{at}": text * times for at, (text, times) in enumerate(texts)}
    data, line = json.dumps(event, ensure_ascii=ascii_only).encode(), LongLine()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_line, "_BLOCK", 4099)
        for at in range(0, len(data), piece + 200):
            line.feed(data[at : at + piece + 200])
        assert {key: b"".join(pieces(text)).decode() for key, text in line.parse().items()} == event
    assert b"".join(line) == data
    line.close()


def with_answer(agent, answer):
    events = [json.loads(text) for stream, text in Recording(agent, "ok").lines if stream == "stdout"]
    if agent == "gemini":
        return [events[0], events[2] | {"content": answer}, events[-1]]
    return json.loads(json.dumps(events).replace('"The answer is 42."', json.dumps(answer)))


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_huge_answer_is_printed_whole_and_recorded_in_part(agent):
    run = replay(agent, *with_answer(agent, HUGE), form=Form.TEXT)
    assert run.printed.decode() == HUGE + "\n"
    assert run.ending.answer_cut
    assert HUGE.startswith(run.ending.answer)
    assert 0 < len(run.ending.answer) <= MAX_ANSWER


@pytest.mark.parametrize(("agent", "field"), [("claude", "result"), ("gemini", "response")])
def test_a_huge_answer_is_whole_in_the_object_too(agent, field):
    assert json.loads(replay(agent, *with_answer(agent, HUGE), form=Form.OBJECT).printed)[field] == HUGE


def test_a_tool_with_huge_output_is_seen_to_end():
    item = {"aggregated_output": HUGE, "id": "1", "type": "command_execution"}
    events = [{"type": f"item.{stage}", "item": item} for stage in ("started", "completed")]
    assert replay("codex", {"type": "turn.started"}, *events, code=None).label == "timed-out"


@pytest.mark.parametrize("start", ['{"a":"', '{"a":', "plain "])
def test_a_huge_line_that_is_no_event_is_passed_over(start):
    first, *rest = [line for line in Recording("codex", "ok").lines if line[0] == "stdout"]
    assert replay("codex", first, ("stdout", start + "[" * (3 << 20) + "\n"), *rest).label is None
