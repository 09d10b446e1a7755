"""What holds for any order of events."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.runs import observations as seen
from stopline.runs.plan import Plan
from stopline.runs.policy.loops import EndedCall, LoopFinder
from stopline.runs.record import ToolState, Usage
from stopline.runs.seam import Exit, Outcome, Traits
from tests.runs.scripted import Scripted, attempts, supervise

WHOSE = st.sampled_from([None, None, "child"])
PAYLOADS = st.sampled_from(
    [
        "no auth available",
        "model is not supported",
        "something odd",
        {"error": {"code": "insufficient_quota"}},
        {"name": "ContextOverflowError"},
        {"type": "retry", "message": "usage limit reached", "retry_after": 5},
        {"type": "retry", "message": "later", "retry_after": 45},
        {"type": "retry", "message": "later", "retry_after": 7200},
    ]
)
STATUSES = st.sampled_from([None, None, 400, 401, 429, 500])
REPORTS = st.builds(seen.FailureReported, PAYLOADS, st.sampled_from(seen.Source), STATUSES, st.none(), WHOSE)
WORK = st.one_of(
    st.builds(seen.Progress, st.sampled_from(["", " ", "text"]), WHOSE),
    st.builds(seen.StepFinished, WHOSE),
    st.builds(seen.ToolStarted, st.just("call"), st.booleans(), WHOSE),
    st.builds(seen.ToolEnded, st.just("call"), WHOSE, st.sampled_from(list(ToolState)[1:])),
    st.builds(seen.TurnFinished, st.sampled_from(["", "Done."]), st.just(False)),
    st.sampled_from([seen.WaitStarted("hook"), seen.WaitEnded("hook"), seen.OutputLimitReached("Half")]),
    st.sampled_from([seen.TurnFailed(), seen.PermissionRefused("x"), seen.DescendantEnded("child")]),
    st.just(seen.UsageReported(Usage(9, 1))),
)
TROUBLE = st.one_of(
    REPORTS,
    REPORTS,
    st.builds(seen.StepCut, WHOSE),
    st.sampled_from([1, 15, Exit(code=1), Exit(Outcome.LOST, detail="lost")]),
)
FRUITLESS = st.sampled_from(
    [seen.Progress("text"), seen.StepFinished(), seen.ToolStarted("call"), seen.OutputLimitReached("Half")]
)
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        "attempts": st.integers(1, 3),
        "inactivity": st.just(20),
        "deadline": st.just(60),
        "stall": st.just(10),
        "tool_timeout": st.just(10),
        "max_tokens": st.just(15),
        "patience": st.just(100),
    },
)


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.one_of(WORK, TROUBLE), max_size=8), min_size=1, max_size=4),
    st.lists(st.one_of(TROUBLE, FRUITLESS), max_size=4),
    LIMITS,
    st.sampled_from(["s", "s", None]),
    st.builds(
        Traits,
        st.just(900),
        st.just(True),
        stoppable_descendants=st.booleans(),
        exits_after_turn=st.booleans(),
    ),
    st.sampled_from([Plan(), Plan({"A=B": {}}, ("big",))]),
    st.none() | st.lists(st.one_of(TROUBLE, FRUITLESS), max_size=3),
)
def test_a_run_ends_keeps_its_limits_and_repeats_no_tool(
    scripts, lasting, limits, session, traits, plan, other
):
    agent = Scripted(attempts(*scripts, lasting), traits, session)
    if other is not None:
        plan = plan._replace(fallback_agents={"other": Scripted(attempts(other), session="t")})
    ran = supervise(agent, plan, **limits)
    record = ran.record
    assert record.attempt_count <= limits.get("attempts", 999)
    assert ran.seconds <= limits.get("deadline", 3600) + 0.1
    worked = [made.attempt for made in record.tool_calls if made.state is not ToolState.REFUSED]
    own = {turn.number for turn in agent.turns}
    first_work = min(own.intersection(worked), default=9999)
    assert all(turn.resume for turn in agent.turns if turn.number > first_work)
    assert record.tools_ran or not worked
    assert all(made.state is not ToolState.RUNNING for made in record.tool_calls)
    if record.failure:
        assert "could not follow" not in record.failure.detail
        assert record.failure.evidence.firm or not record.failure.stop
    else:
        assert any(isinstance(step, seen.TurnFinished) for step in agent.play(agent.turns[-1]))


@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=5), st.integers(1, 11)), max_size=4))
def test_a_loop_is_found_as_soon_as_the_calls_end_in_ten_rounds_of_a_short_cycle(pieces):
    finder, made = LoopFinder(), ""
    for name in "".join(cycle * rounds for cycle, rounds in pieces):
        made += name
        looped = any(made.endswith(made[-length:] * 10) for length in range(1, 5))
        assert bool(finder.add(EndedCall(name, 0, name))) == looped
