"""What the record and the events say of a run, and how another run or another process takes it up."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import reduce
from unittest import mock

import pytest

from stopline.redaction import Redactor
from stopline.runs import observations as seen
from stopline.runs.advice import advice
from stopline.runs.awake import AwakeClock
from stopline.runs.events import record_after
from stopline.runs.failures import own_failure
from stopline.runs.plan import Continuation, Plan
from stopline.runs.record import Surface, ToolCounts, ToolState, Usage
from stopline.runs.redacting import redacted
from stopline.runs.seam import Exit, Outcome, Traits
from stopline.verdict import Label
from tests.runs.scripted import Scripted, answers, attempts, call, error, supervise


def test_many_calls_have_small_events_from_which_the_record_follows():
    slow = seen.ToolStarted("slow")
    steps = [
        slow,
        *(step for n in range(1000) for step in call(str(n))),
        seen.ToolEnded("slow", state=ToolState.FAILED),
    ]
    ran = supervise(Scripted(attempts([*steps, *answers()])))
    assert ran.record.tool_counts == ToolCounts(1001, succeeded=1000, failed=1)
    assert [made.input for made in ran.record.tool_calls] == [str(n) for n in range(800, 1000)]
    assert sum(event.record is not None for event in ran.events) < 10
    folded = reduce(record_after, ran.events[:-2], None)
    assert (folded.tool_calls, folded.tool_counts) == (ran.record.tool_calls, ran.record.tool_counts)


def test_a_calls_input_is_one_redacted_line():
    ran = supervise(
        Scripted(attempts([*call("echo\n\x1b[31mhunter2-hunter2 " + "x " * 9999, seconds=2), *answers()]))
    )
    (made,) = ran.record.tool_calls
    assert (made.input[:19], len(made.input), round(made.seconds)) == ("echo [redacted] x x", 400, 2)


def test_an_attempts_total_overrules_its_responses_and_the_unknown_stays_unknown():
    reports = [seen.UsageReported(Usage(5, 1, 2), "a"), seen.UsageReported(Usage(9, cost_usd=0.1))]
    ran = supervise(Scripted(attempts([*reports, error(500)], [*reports, *answers()])))
    assert ran.record.usage == Usage(18, 2, 4, None, 0.2)
    assert supervise(Scripted(attempts(answers()))).record.usage == Usage()


def test_a_gateways_advice_names_config_keys():
    failure, why_not = own_failure(Label.OVER_BUDGET, ""), "--patience 6h or --attempts 3 would do."
    assert advice(failure, False, why_not, Surface.GATEWAY) == (
        'Raise `max_tokens` if the job needs more. `patience = "6h"` or `attempts = 3` would do.'
    )


def test_a_new_text_field_is_redacted_without_being_named():
    @dataclass(frozen=True)
    class Later:
        notes: tuple
        labels: dict

    masked = redacted(Later(("a hunter2-hunter2",), {"k": "hunter2-hunter2"}), Redactor(["hunter2-hunter2"]))
    assert masked == Later(("a [redacted]",), {"k": "[redacted]"})


def test_a_clock_that_is_set_back_gives_no_negative_duration():
    class SetBack(datetime):
        @classmethod
        def now(cls, tz):
            return datetime.now(tz) - timedelta(seconds=3600 * (1 < time.monotonic() < 9))

    with mock.patch("stopline.runs.recorder.datetime", SetBack):
        record = supervise(Scripted(attempts([*call(seconds=2), *answers()]))).record
    assert round(record.tool_calls[0].seconds) == round((record.ended_at - record.started_at).seconds) == 2


async def test_the_time_that_the_process_was_paused_does_not_count():
    with AwakeClock() as clock:
        before = clock.now()
        with mock.patch("time.monotonic", return_value=time.monotonic() + 600):
            assert clock.now() - before < 2


@pytest.mark.parametrize(("follow_up", "reason"), [(False, "continued"), (True, "follow_up")])
def test_a_run_goes_on_in_an_earlier_runs_session(follow_up, reason):
    earlier = supervise(Scripted(attempts([*call(), error(402)]))).record
    agent = Scripted(attempts([error(500)], answers()), session=None)
    plan = Plan(continuation=Continuation(earlier, follow_up, "A file has changed."))
    record = supervise(agent, plan, prompt="And now this.").record
    assert (record.attempts[0].reason, record.session, record.tools_ran) == (reason, "s", not follow_up)
    for turn in agent.turns:
        assert (turn.resume, "And now this." in turn.prompt) == ("s", follow_up)
        assert turn.prompt.endswith("A file has changed.")


def test_a_suspended_run_is_resumed_by_another_supervisor_without_using_up_an_attempt():
    agent = Scripted(attempts([*call(), 99], [error(500)], answers()))
    record = supervise(agent, during=(5, lambda run: run.suspend()), attempts=2).record
    assert (record.state, record.attempts[-1].decision) == ("running", "resume")
    ran = supervise(agent, record=record, attempts=2)
    assert (ran.label, ran.reasons, agent.turns[1].resume) == (None, ["interrupted", "failure"], "s")


@pytest.mark.parametrize(
    ("outcome", "session", "label"),
    [
        (Outcome.CRASHED, "s", None),
        (Outcome.CRASHED, None, "interrupted"),
        (Outcome.LOST, "s", "interrupted"),
    ],
)
def test_after_a_crash_a_command_is_resumed_or_ended_but_never_started_afresh(outcome, session, label):
    events = supervise(Scripted(attempts([1, *answers()]), session=session)).events
    journaled = [event.record for event in events if event.record][-3]
    agent = Scripted(attempts([Exit(outcome, detail="gone")], answers()), session=None)
    ran = supervise(agent, record=journaled)
    assert (ran.label, ran.record.tools_ran) == (label, True)
    assert [turn.resume for turn in agent.turns[1:]] == ([] if label else ["s"])


@pytest.mark.parametrize(("steps", "told"), [([], "Do it."), (call("make")[:1], "sh (interrupted): make")])
def test_an_interrupted_agent_is_told_what_it_may_not_have_saved(steps, told):
    events = supervise(Scripted(attempts([*steps, 99])), during=(5, lambda run: run.suspend())).events
    before_the_stop = [event for event in events[:-1] if event.type != "tool.ended"]
    agent = Scripted(attempts([Exit(Outcome.CRASHED)], answers()), session=None)
    supervise(agent, record=reduce(record_after, before_the_stop, None))
    assert (agent.turns[1].resume, agent.turns[1].prompt.endswith(told)) == ("s", True)


def test_an_adopted_attempt_counts_no_call_twice():
    steps = [*call("a"), *call("b"), *call("c"), *answers()]
    events = supervise(Scripted(attempts(steps))).events
    upto = next(at for at, event in enumerate(events) if event.tool_call and event.tool_call.input == "b")
    journaled = replace(reduce(record_after, events[: upto + 1], None), started_at=datetime.now(UTC))
    record = supervise(Scripted(attempts(steps), Traits(adoptable=True)), record=journaled).record
    assert record.tool_counts == ToolCounts(3, succeeded=3)
