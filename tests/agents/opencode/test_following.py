"""The supervisor on a stand-in server, through the traps that a real one sets only now and then."""

import asyncio
import dataclasses
import threading

import pytest

from stopline.agents.opencode import follower as opencode_follower
from stopline.agents.opencode import server as opencode_server
from stopline.agents.opencode import server_agent
from stopline.agents.opencode.api import OpenCodeError
from stopline.agents.opencode.server import OpenCodeServer
from stopline.runs.messages import CONTINUE
from tests.agents.opencode.runs import (
    DOOMED,
    NO_CREDIT,
    OVERLOADED,
    SECRET,
    Run,
    events_only,
    polling_only,
    until,
)
from tests.support import opencode_plays as plays
from tests.support.opencode_plays import ANSWER

ENDINGS = {
    "an answer": (plays.answers(), None),
    "an answer after a tool": (plays.in_turn(plays.uses_tool(), plays.answers()), None),
    "an answer after a cut": (plays.in_turn(plays.answers("The", "unknown"), plays.answers()), None),
    "an overflow that compaction mends": (plays.overflows(compaction_works=True), None),
    "an overflow that it does not": (plays.overflows(compaction_works=False), "context-overflow"),
    "an empty answer": (plays.answers(""), "provider-unavailable"),
    "half an answer at the output limit": (plays.answers("The", finish="length"), "agent-failed"),
    "endless cuts": (plays.cuts_for_ever(), "provider-unavailable"),
    "cuts in a tool's input": (
        plays.in_turn(*[plays.cuts_a_tool_call()] * 3, plays.stalls()),
        "provider-unavailable",
    ),
    "a refused permission": (plays.asks_permission(), "permission-denied"),
    "a final error": (plays.fails(NO_CREDIT), "provider-quota-exceeded"),
    "a doomed retry": (plays.retries(DOOMED), "provider-quota-exceeded"),
}


@pytest.mark.parametrize(("play", "label"), ENDINGS.values(), ids=ENDINGS)
async def test_a_turn_gets_its_label_and_its_session_ends_idle(standin, server, play, label):
    run = Run(server, standin.script(play), attempts=1)
    record = await run
    assert (record.failure and record.failure.label) == label
    assert record.answer == (None if label else ANSWER)
    assert not any(session.status for session in standin.sessions.values())
    assert [event.type for event in run.events].count("run.ended") == 1
    assert SECRET not in repr(run.events)


async def test_an_unknown_model_is_named_although_the_session_keeps_no_trace_of_it(standin, server):
    async def play(session):
        for message in ("Model not found: mock/nope.", "UnknownError\n    at <anonymous>"):
            session.emit("session.error", error={"name": "UnknownError", "data": {"message": message}})

    record = await Run(server, standin.script(play), model="mock/nope")
    assert (record.failure.label, len(record.attempts)) == ("model-not-found", 1)


@polling_only
@pytest.mark.parametrize(("lists", "label"), [(True, "unclassified"), (False, "model-not-found")])
async def test_a_prompt_that_gets_no_response_is_not_waited_on(standin, server, monkeypatch, lists, label):
    async def play(session):
        session.open_turn("Hello")

    play.opens_its_turn, standin.lists = True, lists
    monkeypatch.setattr(server_agent, "TURN_START_SECONDS", 0.05)
    record = await Run(server, standin.script(play))
    assert (record.failure.label, record.failure.stop, len(record.attempts)) == (label, False, 1)


@polling_only
async def test_an_unknown_model_is_named_after_a_poll_has_seen_the_session_busy(standin, server):
    async def play(session):
        await until(lambda: session.polls > 1)

    assert (await Run(server, standin.script(play), model="mock/nope")).failure.label == "model-not-found"


@events_only
async def test_an_idle_that_nothing_explains_is_the_agents_failure(standin, server, monkeypatch):
    monkeypatch.setattr(opencode_follower, "UNSETTLED_SECONDS", 0.05)
    assert (await Run(server, standin.script(plays.in_turn()))).failure.label == "agent-failed"


@events_only
async def test_an_error_that_no_idle_follows_still_ends_the_run(standin, server):
    async def play(session):
        session.emit("session.error", error={"name": "UnknownError", "data": {"message": "Agent not found"}})
        await plays.waits()(session)

    play.opens_its_turn = True
    assert (await Run(server, standin.script(play))).failure.detail == "Agent not found"


async def test_a_retry_starts_afresh_until_a_tool_has_run_and_then_resumes(standin, server):
    with_tool = plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED))
    script = standin.script(plays.fails(OVERLOADED), with_tool, plays.answers())
    record = await Run(server, script)
    first, second = standin.sessions
    assert standin.prompts == [(first, script), (second, script), (second, CONTINUE)]
    assert [attempt.decision for attempt in record.attempts] == ["retry", "resume", "done"]
    assert (record.failure, record.answer, record.tools_ran) == (None, ANSWER, True)


async def test_a_doomed_subagent_is_aborted_alone(standin, server):
    script = standin.script(plays.in_turn(plays.delegates(plays.retries(DOOMED)), plays.answers()))
    record = await Run(server, script)
    root, child = standin.sessions.values()
    assert (record.state, root.aborted, child.aborted) == ("succeeded", False, True)
    [descendant] = record.descendants
    assert (descendant.state, descendant.failure.label) == ("unknown", "provider-quota-exceeded")


@polling_only
async def test_a_subagent_is_found_by_its_tool_call_and_when_it_is_called_again(standin, server):
    async def once_polled(session):
        polls = session.polls
        await until(lambda: session.polls > polls + 2)

    standin.lists = False
    first = plays.delegates(plays.in_turn(once_polled, plays.answers()))
    second = plays.delegates(plays.retries(DOOMED), again=True)
    record = await Run(server, standin.script(plays.in_turn(first, once_polled, second, plays.answers())))
    assert (record.answer, [child.state for child in record.descendants]) == (ANSWER, ["unknown"])


async def test_a_subagent_in_the_background_does_not_outlive_the_run(standin, server):
    script = standin.script(plays.in_turn(plays.delegates(plays.stalls(), background=True), plays.answers()))
    record = await Run(server, script)
    assert (record.answer, [child.state for child in record.descendants]) == (ANSWER, ["unknown"])
    assert [session.aborted for session in standin.sessions.values()] == [False, True]


@polling_only
async def test_a_tool_that_starts_just_before_an_abort_does_not_run_twice(standin, server):
    async def play(session):
        async def after_a_tool(abort=session.abort):
            session.part("tool", tool="bash", state={"status": "running"})
            await abort()

        session.abort = after_a_tool
        await plays.in_turn(*[plays.answers("The", "unknown")] * 3, plays.stalls())(session)

    record = await Run(server, standin.script(play, plays.answers()))
    assert [attempt.decision for attempt in record.attempts] == ["resume", "done"]


async def test_a_response_whose_tool_has_run_is_resumed_before_opencode_repeats_it(standin, server):
    async def retry(session):
        session.set_status({"type": "retry", "attempt": 1, "message": "Overloaded"})
        await plays.waits()(session)

    record = await Run(server, standin.script(plays.uses_tool(retry), plays.answers()))
    assert [attempt.decision for attempt in record.attempts] == ["resume", "done"]
    assert [call.state for call in record.tool_calls] == ["interrupted"]


@events_only
async def test_a_late_error_of_the_last_attempt_is_not_the_resumed_ones(standin, server):
    async def resumed(session):
        session.emit("session.error", error=OVERLOADED)
        session.emit("session.idle")
        session.open_turn(CONTINUE)
        await plays.answers()(session)

    resumed.opens_its_turn = True
    script = standin.script(plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED)), resumed)
    assert [attempt.decision for attempt in (await Run(server, script)).attempts] == ["resume", "done"]


async def test_half_a_surrogate_pair_loses_no_message(standin, server):
    assert (await Run(server, standin.script(plays.answers("Cut: \ud83d")))).answer == "Cut: ?"


@events_only
async def test_a_stream_that_tells_nothing_leaves_the_turn_to_polling(standin, server):
    async def play(session):
        await until(lambda: session.polls > 3)
        await plays.answers()(session)

    standin.muted = True
    assert (await Run(server, standin.script(play))).answer == ANSWER


@events_only
async def test_a_fault_in_following_one_run_ends_that_run_alone(standin, server):
    broken = Run(server, standin.script(plays.stalls()))
    broken.emit = lambda event: event.text and 1 / 0
    assert (await broken).failure.label == "interrupted"
    assert (await Run(server, "Hello")).answer == ANSWER
    assert not any(session.status for session in standin.sessions.values())


async def test_silence_ends_at_the_inactivity_limit(standin, server):
    record = await Run(server, standin.script(plays.stalls()), inactivity=0.3)
    assert (record.failure.label, record.ended_by) == ("timed-out", "limit")
    assert not any(session.status for session in standin.sessions.values())


async def test_an_abort_by_someone_else_is_no_success(standin, server):
    run = Run(server, standin.script(plays.stalls()))
    await until(lambda: any(len(session.messages) == 2 for session in standin.sessions.values()))
    await server.api.request("POST", f"/session/{standin.prompts[0][0]}/abort")
    assert "someone else aborted" in (await run).failure.detail


async def test_a_cancel_waits_for_a_turn_that_has_not_begun_and_then_aborts_it(standin, server):
    async def late(session):
        await asyncio.sleep(0.2)
        session.open_turn("late")
        await plays.stalls()(session)

    late.opens_its_turn = True
    run = Run(server, standin.script(late))
    await until(lambda: standin.prompts)
    run.supervisor.cancel("Enough.")
    assert (await run).state == "cancelled"
    assert [session.aborted for session in standin.sessions.values()] == [True]


@events_only
async def test_runs_share_one_subscription_and_keep_their_answers_apart(standin, server):
    runs = [Run(server, standin.script(plays.answers(f"Answer {n}."))) for n in range(20)]
    assert [(await run).answer for run in runs] == [f"Answer {n}." for n in range(20)]
    assert [run.live_answer for run in runs] == [f"Answer {n}." for n in range(20)]
    assert (standin.subscriptions, server.watchers) == (1, {})


@events_only
async def test_a_known_secret_is_masked_in_the_stored_answer_only(standin, server):
    run = Run(server, standin.script(plays.answers(f"Use {SECRET} now.")))
    await run
    assert SECRET not in repr(run.events) + run.live_answer
    assert run.supervisor.answer == f"Use {SECRET} now."


@events_only
@pytest.mark.parametrize("dropped", [True, False], ids=["a lost stream", "a silent stream"])
async def test_an_end_that_the_stream_missed_is_found_by_polling(standin, server, dropped):
    go_on = threading.Event()
    run = Run(server, standin.script(plays.stalls(until=go_on)))
    await until(lambda: run.live_answer)
    standin.muted = True
    if dropped:
        standin.drop_subscribers()
    go_on.set()
    assert (await run).answer == run.live_answer == ANSWER


@events_only
async def test_junk_on_the_stream_ends_no_run(standin, server, monkeypatch):
    monkeypatch.setattr(opencode_server, "MAX_FRAME", 100_000)

    async def junk(session):
        for data in (b"{", b"[1]", b"null", b"\xff\xfe", b"[" * 50_000, b"x" * 1_000_000):
            standin.send(b"data: " + data + b"\n\n")
        standin.emit("session.error", error=NO_CREDIT)
        for kind in (
            "session.status",
            "message.updated",
            "message.part.updated",
            "session.error",
            "new.kind",
        ):
            session.emit(kind, status=3, info=[], part="x", error=None)

    assert (await Run(server, standin.script(plays.in_turn(junk, plays.answers())))).answer == ANSWER


async def test_a_server_that_goes_away_interrupts_the_run(standin, server, monkeypatch):
    monkeypatch.setattr(opencode_follower, "UNREACHABLE_SECONDS", 0.1)
    monkeypatch.setattr(opencode_follower.Follower.tear_down, "__defaults__", (0.1,))
    monkeypatch.setattr(server_agent, "LATE_START_SECONDS", 0.1)
    run = Run(server, standin.script(plays.stalls()))
    await until(lambda: any(len(session.messages) == 2 for session in standin.sessions.values()))
    await asyncio.to_thread(standin.__exit__)
    record = await run
    assert (record.failure.label, len(record.attempts)) == ("interrupted", 1)


@polling_only
async def test_a_server_that_is_only_out_of_sorts_is_given_longer(standin, server, monkeypatch):
    monkeypatch.setattr(opencode_follower, "UNREACHABLE_SECONDS", 0)
    standin.bad_gateways = 3
    assert (await Run(server, "Hello")).answer == ANSWER


@polling_only
async def test_a_slow_poll_is_not_taken_for_a_restart(standin, server, monkeypatch):
    monkeypatch.setattr(opencode_follower, "UNSETTLED_SECONDS", 0)
    assert (await Run(server, "Hello")).answer == ANSWER


@polling_only
async def test_a_session_that_is_idle_in_mid_answer_was_lost_in_a_restart(standin, server, monkeypatch):
    async def play(session):
        session.open_step()

    monkeypatch.setattr(opencode_follower, "UNSETTLED_SECONDS", 0)
    assert "restarts" in (await Run(server, standin.script(play))).failure.detail


async def test_an_adopted_run_goes_on_without_a_second_prompt(standin, server):
    go_on = threading.Event()
    with_tool = plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED))
    script = standin.script(with_tool, plays.stalls(until=go_on))
    first = Run(server, script)
    await until(lambda: len(standin.prompts) == 2)
    second = Run(server, script, await first.crash())
    go_on.set()
    record = await second
    assert (record.answer, len(record.attempts), len(standin.prompts)) == (ANSWER, 2, 2)


@events_only
async def test_an_adopted_run_repeats_none_of_the_live_answer(standin, server):
    go_on = threading.Event()
    first = Run(server, standin.script(plays.stalls(until=go_on)))
    await until(lambda: first.live_answer)
    second = Run(server, "", await first.crash())
    await until(lambda: all(session.polls > 1 for session in standin.sessions.values()))
    go_on.set()
    assert (await second).answer == first.live_answer + second.live_answer == ANSWER


async def test_calls_that_an_adopted_run_reads_all_at_once_are_no_loop(standin, server):
    crashed, polled, go_on = threading.Event(), threading.Event(), threading.Event()

    async def polls(session):
        await until(crashed.is_set)
        await plays.in_turn(*[plays.uses_tool(command="sleep 30; check")] * 10)(session)
        polled.set()

    first = Run(server, standin.script(plays.in_turn(polls, plays.stalls(until=go_on)), plays.answers()))
    await until(lambda: standin.prompts)
    journaled = await first.crash()
    crashed.set()
    await until(polled.is_set)
    second = Run(server, "", journaled)
    await until(lambda: second.supervisor.record.tool_counts.total == 10)
    go_on.set()
    record = await second
    assert (record.answer, len(record.attempts)) == (ANSWER, 1)


async def test_a_prompt_that_a_crash_kept_back_is_sent_once_in_a_new_session(standin, server, monkeypatch):
    monkeypatch.setattr(server_agent, "UNSENT_SECONDS", 0.1)
    first = Run(server, "Hello")
    first.flush = asyncio.Event().wait
    await until(lambda: any(attempt.handle for attempt in first.supervisor.record.attempts))
    record = await Run(server, "Hello", await first.crash())
    assert record.answer == ANSWER
    assert standin.prompts == [(session, "Hello") for session in standin.sessions]


@events_only
async def test_a_run_adopted_between_attempts_takes_the_next_one(standin, server):
    throttled = {"name": "APIError", "data": {"statusCode": 429, "responseHeaders": {"retry-after": "60"}}}
    script = standin.script(plays.fails(throttled), plays.answers())
    first = Run(server, script)
    await until(lambda: any(attempt.wait for attempt in first.supervisor.record.attempts))
    record = await first.crash()
    record = dataclasses.replace(record, attempts=(dataclasses.replace(record.attempts[0], wait=0.01),))
    assert [attempt.decision for attempt in (await Run(server, script, record)).attempts] == ["retry", "done"]


async def test_a_server_that_answers_any_json_is_not_taken_for_opencode(simulator):
    async with OpenCodeServer(simulator.url("ok")) as server:
        with pytest.raises(OpenCodeError, match="is it an OpenCode server"):
            await server.check()
