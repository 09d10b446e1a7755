"""What a job on a stand-in server did, by events and by polling: its calls, its usage and its recovery."""

import threading

import pytest

from stopline.agents.opencode.server_agent import check_fallbacks
from stopline.runs.plan import Continuation, Plan
from stopline.runs.record import Usage
from tests.agents.opencode.runs import NO_CREDIT, OVERLOADED, Run, events_only, until
from tests.support import opencode_plays as plays
from tests.support.opencode_plays import ANSWER

SECOND_MODEL = Plan(fallback_models=("other/second",))
DENIED = "The user has specified a rule which prevents you from using this specific tool call."
ABORTED = "(no output)\n\n<shell_metadata>\nUser aborted the command\n</shell_metadata>"


def responses(count):
    return Usage(1000 * count, 50 * count, 600 * count, 100 * count, cost_usd=None)


def calls(record):
    return [(call.name, call.input, call.state) for call in record.tool_calls]


async def test_each_call_is_recorded_with_its_input_and_its_outcome(standin, server):
    steps = {
        "succeeded": {"metadata": {"exit": 0}},
        "failed": {"metadata": {"exit": 2}},
        "refused": {"status": "error", "error": DENIED},
        "interrupted": {"metadata": {"exit": None}, "output": ABORTED},
    }
    job = [plays.uses_tool(command=f"make {state}", **result) for state, result in steps.items()]
    record = await Run(server, standin.script(plays.in_turn(*job, plays.answers())))
    assert calls(record) == [("bash", f"make {state}", state) for state in steps]
    assert (record.answer, record.usage) == (ANSWER, responses(5))


async def test_a_subagent_that_a_later_attempt_calls_again_is_counted_once(standin, server):
    child = plays.in_turn(plays.uses_tool(command="ls"), plays.answers())
    first = plays.in_turn(plays.delegates(child), plays.fails(OVERLOADED))
    second = plays.in_turn(plays.delegates(plays.answers(), again=True), plays.answers())
    record = await Run(server, standin.script(first, second))
    assert (record.answer, record.usage) == (ANSWER, responses(6))
    assert [call.input for call in record.tool_calls].count("ls") == 1


async def test_an_adopter_repeats_no_call_and_misses_none(standin, server):
    go_on = threading.Event()
    child = plays.in_turn(plays.uses_tool(plays.waits(go_on), command="two"), plays.answers())
    steps = (plays.uses_tool(command="one"), plays.delegates(child), plays.uses_tool(command="three"))
    first = Run(server, standin.script(plays.in_turn(*steps, plays.answers())))
    await until(lambda: len(first.supervisor.record.tool_calls) == 3)
    crashed = await first.crash()
    go_on.set()
    await until(lambda: not any(session.status for session in standin.sessions.values()))
    record = await Run(server, "", crashed)
    assert sorted(call.input for call in record.tool_calls if call.name == "bash") == ["one", "three", "two"]
    assert {call.state for call in record.tool_calls} == {"succeeded"}
    assert (len(record.tool_calls), record.usage) == (4, responses(6))


async def test_an_answer_cut_at_the_output_limit_is_resumed_and_joined(standin, server):
    record = await Run(server, standin.script(plays.answers("Part 1. ", finish="length"), plays.answers()))
    assert (record.answer, len(standin.sessions)) == (f"Part 1. {ANSWER}", 1)


async def test_an_empty_response_after_a_tool_is_asked_for_again(standin, server):
    first = plays.in_turn(plays.uses_tool(), plays.answers(""))
    record = await Run(server, standin.script(first, plays.answers()))
    assert (record.answer, len(record.tool_calls)) == (ANSWER, 1)


@events_only
async def test_blank_deltas_are_no_progress(standin, server):
    record = await Run(server, standin.script(plays.streams_blanks()), inactivity=0.3)
    assert record.failure.label == "timed-out"


async def test_a_fallback_model_goes_on_in_the_same_session(standin, server):
    first = plays.in_turn(plays.uses_tool(), plays.fails(NO_CREDIT))
    script = standin.script(first, plays.answers())
    standin.models["other"] = {"second": {}}
    record = await Run(server, script, plan=SECOND_MODEL)
    [session] = standin.sessions.values()
    assert (record.answer, [model["modelID"] for model in session.models]) == (ANSWER, ["model", "second"])


async def test_a_session_does_not_stay_on_a_fallbacks_model(standin, server):
    first = plays.in_turn(plays.uses_tool(), plays.fails(NO_CREDIT))
    fell_back = Run(server, standin.script(first, plays.answers()), model=None, plan=SECOND_MODEL)
    standin.models["other"] = {"second": {}}
    earlier = await fell_back
    await Run(server, "Once more", model=None, plan=Plan(continuation=Continuation(earlier, follow_up=True)))
    [session] = standin.sessions.values()
    assert [model["modelID"] for model in session.models] == ["model", "second", "model"]


@pytest.mark.parametrize(
    ("environments", "models", "words"),
    [(["KEY=OTHER"], [], "its own environment"), ([], ["x"], "PROVIDER/")],
)
def test_a_fallback_that_a_server_cannot_follow_is_refused(environments, models, words):
    with pytest.raises(ValueError, match=words):
        check_fallbacks(environments, models)


@events_only
async def test_a_session_can_be_looked_for_and_deleted_twice(standin, server):
    session = (await Run(server, "Hello")).session
    assert await server.has_session(session)
    for _ in range(2):
        await server.delete_session(session)
    assert not await server.has_session(session)


@events_only
async def test_a_late_event_of_the_failed_turn_does_not_fail_its_fallback(standin, server, monkeypatch):
    get = server.api.get

    async def get_while_an_error_arrives(path):
        for session, follower in list(server.watchers.items()):
            if path.endswith("/children") and not follower.dialect.turn.begun:
                follower.event(
                    {"type": "session.error", "properties": {"sessionID": session, "error": NO_CREDIT}}
                )
        return await get(path)

    monkeypatch.setattr(server.api, "get", get_while_an_error_arrives)
    script = standin.script(plays.in_turn(plays.uses_tool(), plays.fails(NO_CREDIT)), plays.answers())
    standin.models["other"] = {"second": {}}
    assert (await Run(server, script, plan=SECOND_MODEL)).answer == ANSWER
