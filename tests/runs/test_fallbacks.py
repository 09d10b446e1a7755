"""Going on with another key, model or agent."""

import time

import pytest

from stopline.runs import observations as seen
from stopline.runs.plan import Plan
from stopline.runs.record import Choice
from stopline.runs.seam import Exit, Outcome, Traits
from tests.runs.scripted import Scripted, answers, attempts, call, error, notice, supervise

SECOND_KEY = {"KEY=OTHER": {"KEY": "a-second-secret"}}
KEY, MODEL, AGENT = Choice(env="KEY=OTHER"), Choice(model="big"), Choice(agent="other")
BOTH = Choice(env="KEY=OTHER", model="big")
OVERFLOW, FILTERED = error(code="context_length_exceeded"), error(code="content_filter")


def everything(other):
    return Plan(SECOND_KEY, ("big",), {"other": other})


def choices(ran):
    """Each change of choice, in order."""
    used = [attempt.changed for attempt in ran.record.attempts]
    return [choice for at, choice in enumerate(used) if at and choice != used[at - 1]]


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (error(402), [KEY, MODEL, AGENT]),
        (error(500), [KEY, MODEL, AGENT]),
        (error(401), [KEY, AGENT]),
        (OVERFLOW, [MODEL, AGENT]),
        (FILTERED, []),
    ],
)
def test_fallbacks_go_in_order_and_skip_what_cannot_help(failure, expected):
    own = Scripted(attempts([*call(), failure], [failure]))
    ran = supervise(own, everything(Scripted(attempts(answers()), session="t")))
    assert (choices(ran), ran.label is None) == (expected, bool(expected))
    assert all(turn.resume == "s" for turn in own.turns[1:])


def test_a_model_is_tried_with_the_key_that_works():
    def play(turn):
        return answers() if turn.model else [error(529 if turn.environment else 402)]

    assert choices(supervise(Scripted(play), Plan(SECOND_KEY, ("big",)))) == [KEY, BOTH]


def test_a_second_key_is_given_only_on_falling_back_and_is_masked():
    own = Scripted(attempts([error(402)], answers("It is a-second-secret.")))
    ran = supervise(own, Plan(SECOND_KEY))
    assert [dict(turn.environment) for turn in own.turns] == [{}, SECOND_KEY["KEY=OTHER"]]
    assert "a-second-secret" not in repr(ran.events)


def test_with_a_fallback_at_hand_doubt_is_one_resume():
    own = Scripted(
        lambda turn: (
            answers() if turn.environment else [*call(seconds=500)] * (turn.number == 1) + [error(401)]
        )
    )
    ran = supervise(own, Plan(SECOND_KEY))
    assert (ran.reasons, round(ran.seconds)) == (["doubt", "fallback"], 500)


@pytest.mark.parametrize(
    ("steps", "seconds"),
    [
        ([error(500)], 30),
        ([notice(500, 16), 16] * 99, 30),
        ([notice(429, 120), 120], 0),
        ([error(429, wait=120)], 0),
    ],
)
def test_a_fallback_comes_after_thirty_seconds_of_failures_or_in_place_of_a_sleep(steps, seconds):
    own = Scripted(lambda turn: answers() if turn.model else call() * (turn.number == 1) + steps)
    ran = supervise(own, Plan(fallback_models=("big",)))
    assert (ran.label, round(ran.seconds)) == (None, seconds)


def test_another_agent_gets_the_prompt_and_the_calls_made_so_far():
    async def read_prompt():
        return "Mend the tests."

    other = Scripted(attempts([*call("git push"), error(500)], answers()), session="t")
    own = Scripted(attempts([*call("git commit"), error(402)]))
    ran = supervise(own, Plan(fallback_agents={"other": other}, read_prompt=read_prompt), prompt=None)
    first, second = other.turns
    assert (ran.label, first.resume, second.resume, ran.record.session) == (None, None, "t", "s")
    assert first.prompt.startswith("Mend the tests.")
    assert "git commit" in first.prompt
    assert "git commit" not in second.prompt


def test_when_all_have_failed_the_run_returns_to_the_first_that_could_pass():
    def play(turn):
        down = [*call()] * (turn.number == 1) + [error(500)]
        return [error(401)] if turn.environment else down if time.monotonic() < 200 else answers()

    own, other = Scripted(play), Scripted(attempts([*call("by the other"), error(402)]), session="t")
    ran = supervise(own, Plan(SECOND_KEY, fallback_agents={"other": other}))
    assert (ran.label, choices(ran)) == (None, [KEY, AGENT, None])
    assert "by the other" in own.turns[-1].prompt


def test_an_agent_that_starts_afresh_after_anothers_work_still_gets_the_prompt():
    async def read_prompt():
        return "From stdin."

    own = Scripted(attempts([error(500)], [error(500)], [error(500)], answers()))
    other = Scripted(attempts([*call("by the other"), error(402)]), session="t")
    supervise(own, Plan(fallback_agents={"other": other}, read_prompt=read_prompt), prompt=None)
    assert own.turns[-1].prompt.startswith("From stdin.")
    assert "by the other" in own.turns[-1].prompt


def test_a_reset_is_slept_through_once_the_fallbacks_have_failed():
    def play(turn):
        return (
            [error(401)] if turn.environment else [error(429, wait=7200)] if turn.number == 1 else answers()
        )

    ran = supervise(Scripted(play), Plan(SECOND_KEY), patience=3 * 3600)
    assert (ran.label, choices(ran), round(ran.seconds)) == (None, [KEY, None], 7200)


def until(seconds, steps, first=()):
    def play(turn):
        yield from first if turn.number == 1 else ()
        while time.monotonic() < seconds:
            yield from steps
            if not isinstance(steps[-1], int):  # it does not wait to retry
                return
        yield from answers()

    return play


FINISHES_WITHOUT_A_FALLBACK = {
    "a wait before the first response": until(60, [error(429, wait=60)]),
    "the agent's own retries before the first response": until(40, [notice(500, 4), 4]),
    "a wait past the default patience": until(2400, [error(429, wait=2400)], call()),
    "an error within the doubt": until(70, [error(400)], call(seconds=60)),
    "a refused key that the agent retries": until(70, [notice(401, 2), 2], call(seconds=60)),
    "a stall after an error": attempts([*call(), error(500)], [10**6], answers()),
}


@pytest.mark.parametrize("broken", [[error(401)], [error(500)], [seen.TurnFinished("")], [10**6]])
@pytest.mark.parametrize("play", FINISHES_WITHOUT_A_FALLBACK.values(), ids=FINISHES_WITHOUT_A_FALLBACK)
def test_a_fallback_that_fails_loses_no_job_that_would_finish_without_it(play, broken):
    agent = Scripted(lambda turn: broken if turn.environment else play(turn), Traits(inactivity=3600))
    ran = supervise(agent, Plan(SECOND_KEY))
    assert (ran.label, choices(ran)[0], choices(ran)[-1]) == (None, KEY, None)


@pytest.mark.parametrize(
    ("first", "failure", "made", "seconds"),
    [([], error(429, wait=60), 4, 120), (call(seconds=10), error(400), 8, 20)],
    ids=["attempts", "doubt"],
)
def test_a_return_gives_a_choice_only_what_it_had_left(first, failure, made, seconds):
    play = until(10**6, [failure], first)
    ran = supervise(Scripted(lambda turn: [error(401)] if turn.environment else play(turn)), Plan(SECOND_KEY))
    assert (ran.record.attempt_count <= made, round(ran.seconds)) == (True, seconds)


@pytest.mark.parametrize(("first", "seconds"), [([], 20), (call(), 15 * 60 + 30)])
def test_fallbacks_that_all_fail_end_the_run(first, seconds):
    ran = supervise(Scripted(attempts([*first, error(500)], [error(500)])), Plan(SECOND_KEY))
    assert (ran.label, ran.seconds < seconds) == ("provider-unavailable", True)


def test_a_fallback_that_cannot_start_gives_way_to_the_next():
    missing = Scripted(attempts([Exit(Outcome.NOT_STARTED, 127, detail="not found")]), session=None)
    plan = Plan(fallback_agents={"missing": missing, "other": Scripted(attempts(answers()))})
    assert supervise(Scripted(attempts([error(402)])), plan).label is None


@pytest.mark.parametrize("traits", [Traits(), Traits(None, shows_tools=False)])
def test_only_another_agent_follows_one_that_cannot_be_resumed(traits):
    own = Scripted(attempts([*call(), error(402)]), traits, session=None)
    assert choices(supervise(own, everything(Scripted(attempts(answers()))))) == [AGENT]


def test_attempts_are_a_limit_across_fallbacks():
    ran = supervise(Scripted(attempts([error(402)])), everything(Scripted(attempts(answers()))), attempts=2)
    assert (ran.label, choices(ran)) == ("provider-quota-exceeded", [KEY])
