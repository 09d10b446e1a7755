"""What holds for any order of events."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from stopline.runs import observations as seen
from stopline.runs.limits import Limits
from stopline.runs.seam import Exit, Outcome, Traits
from stopline.runs.state import RunState
from stopline.verdict import Label

WHOSE = st.sampled_from([None, None, "child"])
PAYLOADS = st.sampled_from(
    [
        "no auth available",
        "model is not supported",
        "something odd",
        {"error": {"code": "insufficient_quota"}},
        {"name": "ContextOverflowError"},
        {"type": "retry", "message": "usage limit reached", "retry_after": 5},
        {"type": "retry", "message": "later", "retry_after": 7200},
    ]
)
STATUSES = st.sampled_from([None, None, 400, 401, 429, 500])
OBSERVATIONS = st.one_of(
    st.builds(seen.FailureReported, PAYLOADS, st.sampled_from(seen.Source), STATUSES, st.none(), WHOSE),
    st.builds(seen.Progress, st.just(""), WHOSE),
    st.builds(seen.StepCut, WHOSE),
    st.builds(seen.StepFinished, WHOSE),
    st.builds(seen.ToolStarted, st.just("call"), st.booleans(), WHOSE),
    st.builds(seen.ToolEnded, st.just("call"), WHOSE),
    st.sampled_from([seen.WaitStarted("hook"), seen.WaitEnded("hook")]),
    st.builds(seen.TurnFinished, st.sampled_from(["", "Done."]), st.just(False)),
    st.sampled_from(
        [
            seen.TurnFailed(),
            seen.SessionKnown("s"),
            seen.PermissionRefused("x"),
            seen.DescendantEnded("child"),
        ]
    ),
)


class AnyRun(RuleBasedStateMachine):
    @initialize(
        limits=st.builds(
            Limits, st.integers(1, 3), st.sampled_from([None, 20]), st.sampled_from([None, 60]), st.booleans()
        )
    )
    def start(self, limits):
        self.limits = limits
        self.start_run()

    def start_run(self):
        self.now, self.tool_ran = 0, False
        self.state = RunState(self.limits, Traits(stoppable_descendants=True), 0)
        self.start_attempt()

    def start_attempt(self):
        self.state.begin_attempt(self.now)
        self.halt, self.finished, self.cancelled = None, False, False

    def note(self, ruling):
        if ruling and ruling.ended_by:
            assert self.halt is None, "an attempt is ended once"
            assert ruling.descendant is None, "only the root ends a run"
            assert ruling.source is not seen.Source.WARNING
            self.halt = ruling
        if ruling and ruling.decision == "stop":
            assert ruling.failure.evidence.firm
            assert ruling.failure.kind in ("auth", "quota", "model_not_found")

    @rule(observation=OBSERVATIONS)
    def observe(self, observation):
        self.tool_ran |= isinstance(observation, seen.ToolStarted)
        self.finished |= isinstance(observation, seen.TurnFinished)
        self.note(self.state.observe(observation, self.now))

    @rule(seconds=st.sampled_from([1, 15]))
    def time_passes(self, seconds):
        self.now += seconds
        self.note(self.state.tick(self.now))

    @precondition(lambda self: self.now > 10)
    @rule()
    def cancel(self):
        self.cancelled = True
        self.state.cancel(Label.CANCELLED, "cancelled")

    @rule(left=st.sampled_from([Exit(), Exit(code=0), Exit(code=1), Exit(Outcome.LOST, detail="lost")]))
    def the_agent_leaves(self, left):
        ending = self.state.end_attempt(left, self.now)
        if ending.failure is None:
            assert self.finished
            assert not any((self.halt, self.cancelled, left.code, left.outcome is Outcome.LOST))
            assert ending.wait is None
        else:
            assert ending.failure.detail
            assert ending.failure.evidence.firm or not ending.failure.stop
        if ending.wait is None:
            self.start_run()
            return
        assert not any((ending.failure.stop, self.cancelled, left.outcome is Outcome.LOST))
        assert not self.halt or self.halt.failure.kind == "truncated"
        assert ending.decision != "retry" or not self.tool_ran, "a fresh start would run the tool again"
        assert self.state.number < self.limits.attempts or ending.decision == "restart"
        self.now += ending.wait
        self.start_attempt()


TestAnyRun = AnyRun.TestCase
TestAnyRun.settings = settings(max_examples=150, stateful_step_count=40)
