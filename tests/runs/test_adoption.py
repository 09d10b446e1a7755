"""What a gateway knows of a run that it takes over from another."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce

import pytest

from stopline.runs import observations as seen
from stopline.runs.events import record_after
from stopline.runs.plan import Plan
from stopline.runs.record import Choice
from stopline.runs.seam import Traits
from tests.runs.scripted import Scripted, answers, attempts, call, error, supervise

FOR_EVER = 10**6
KEYS = {"KEY=SECOND": {"KEY": "second-secret"}, "KEY=THIRD": {"KEY": "third-secret"}}


def journaled(ran, event_type, attempt):
    """The record as a crash right after that event leaves it."""
    upto = next(at for at, e in enumerate(ran.events) if (e.type, e.attempt) == (event_type, attempt))
    record, now = reduce(record_after, ran.events[: upto + 1], None), datetime.now(UTC)
    made = tuple(replace(a, started_at=now, ended_at=a.ended_at and now) for a in record.attempts)
    return replace(record, attempts=made)


def test_a_fallback_that_was_decided_on_is_taken_and_no_tool_runs_twice():
    own = Scripted(attempts([*call(), error(402)]), session=None)
    plan = Plan(fallback_agents={"other": Scripted(attempts(answers()))})
    record = journaled(supervise(own, plan), "attempt.ended", 1)
    assert supervise(own, plan, record=record).record.attempts[1].changed == Choice(agent="other")
    assert supervise(own, Plan(), record=record).label == "provider-quota-exceeded"
    assert len(own.turns) == 1


def test_a_key_that_has_failed_is_not_tried_again():
    agent = Scripted(lambda turn: answers() if "third" in str(turn.environment) else [error(402)])
    ran = supervise(agent, Plan(KEYS), record=journaled(supervise(agent, Plan(KEYS)), "attempt.ended", 2))
    assert (ran.label, len(ran.record.attempts)) == (None, 3)


@pytest.mark.parametrize(
    ("steps", "label", "made"),
    [
        (call() * 99, "agent-looped", 2),
        (call(seconds=FOR_EVER), "timed-out", 2),
        ([FOR_EVER], "timed-out", 2),
        ([seen.OutputLimitReached("a")], "agent-failed", 4),
    ],
    ids=["a loop", "a hung tool", "a stall", "the output limit"],
)
def test_a_runaway_still_counts(steps, label, made):
    agent = Scripted(attempts(steps))
    ran = supervise(agent, record=journaled(supervise(agent), "attempt.ended", 1))
    assert (ran.label, len(ran.record.attempts)) == (label, made)


def test_cut_answers_with_tool_calls_between_them_do_not_add_up():
    cut = seen.OutputLimitReached("a")
    first = supervise(Scripted(attempts(*([*call(name), cut] for name in "abcd"), answers())))
    ran = supervise(Scripted(attempts([cut], answers())), record=journaled(first, "attempt.ended", 4))
    assert ran.label is None


def test_the_start_of_a_cut_answer_is_joined_to_the_rest():
    server = Traits(adoptable=True)
    first = supervise(
        Scripted(attempts([seen.OutputLimitReached("The start ")], answers("and more.")), server)
    )
    record = journaled(first, "attempt.started", 2)
    record = replace(record, attempts=(record.attempts[0], replace(record.attempts[1], handle="message")))
    ran = supervise(Scripted(attempts(answers("and the end.")), server), record=record)
    assert ran.record.answer == "The start and the end."


class Adoptable(Scripted):
    async def attempt(self, turn, link):
        if not turn.adopt:
            await link.commit("message")
        return await super().attempt(turn, link)


@pytest.mark.parametrize(("before", "during"), [(0, 250), (3, 250), (250, 3), (3, 200)])
def test_calls_that_an_adopted_attempt_tells_again_count_once(before, during):
    def calls(count):
        return [step for number in range(count) for step in call(str(number))]

    server = Traits(adoptable=True)
    first = supervise(Adoptable(attempts([*calls(before), error(500)], [*calls(during), *answers()]), server))
    last = max(at for at, event in enumerate(first.events) if event.tool_call)
    agent = Adoptable(attempts([*calls(during + 1), *answers()]), server)
    counts = supervise(agent, record=record_after(None, *first.events[: last + 1])).record.tool_counts
    assert counts.total == counts.succeeded == before + during + 1
    assert [turn.adopt for turn in agent.turns] == ["message"]


def test_between_two_attempts_only_the_rest_of_a_cut_answer_is_asked_for():
    first = supervise(Scripted(attempts([seen.OutputLimitReached("The start ")], answers())))
    agent, record = Scripted(attempts(answers("and the end."))), journaled(first, "attempt.ended", 1)
    assert supervise(agent, record=record).record.answer == "The start and the end."
    assert "joined" in agent.turns[0].prompt


def test_the_doubt_lasts_as_long_as_the_run_has_worked_under_both_gateways():
    record = journaled(supervise(Scripted(attempts([*call(), error(500)], answers()))), "attempt.ended", 1)
    earlier = replace(record.tool_calls[0], started_at=record.started_at)
    shift = timedelta(hours=1)
    record = replace(
        record,
        started_at=record.started_at - shift,
        tool_calls=(replace(earlier, started_at=earlier.started_at - shift),),
    )
    ran = supervise(Scripted(attempts([error(401)])), record=record)
    assert (ran.label, round(ran.seconds / 60)) == ("provider-auth", 2)


@pytest.mark.parametrize(("working_attempts", "earlier_counts"), [({1}, True), ({1, 30}, False)])
def test_patience_is_spent_under_both_gateways_unless_a_response_renews_it(working_attempts, earlier_counts):
    agent = Scripted(lambda turn: [*(call() if turn.number in working_attempts else ()), error(529)])
    alone = supervise(agent)
    adopted = supervise(agent, record=journaled(alone, "attempt.ended", 30)).record
    waited = sum(attempt.wait or 0 for attempt in adopted.attempts[1 if earlier_counts else 29 :])
    assert 850 < waited < 950
