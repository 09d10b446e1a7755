"""The events of runs, counted for Prometheus."""

import math
from collections.abc import Iterable
from itertools import product

from prometheus_client import (
    CollectorRegistry,
)

from stopline.agents.catalog import AGENTS, TEXT
from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Attempt, Decision, Failure, Record, State, Surface, ToolState
from stopline.verdict import Label
from stopline_gateway.metrics import OTHER, SHORT_SECONDS, Verdicts, bounded, counter, histogram

CI_AGENTS = (*AGENTS, TEXT)
_ENDED_CALLS = [state for state in ToolState if state is not ToolState.RUNNING]
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
_LABELS = frozenset(Label)
_JOBS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)


class RunMetrics:
    def __init__(
        self,
        registry: CollectorRegistry,
        verdicts: Verdicts,
        agents: Iterable[str],
        callers: Iterable[str] = (),
    ) -> None:
        self._verdicts = verdicts
        self._agents: dict[Surface, set[str]] = {surface: set() for surface in Surface}
        self._callers = {""}
        outcome = ("surface", "agent", "state", "label")
        self._runs = counter(registry, "runs", "Runs that ended.", *outcome)
        self._attempts = counter(registry, "attempts", "Attempts that ended.", *outcome)
        self._decisions = counter(registry, "decisions", "Decisions carried out.", "surface", "decision")
        self._duration = histogram(
            registry, "run_duration", "From a run's start to its end.", _JOBS, "surface"
        )
        self._to_stop = histogram(
            registry, "evidence_to_stop", "From the deciding evidence to a stopped agent.", SHORT_SECONDS
        )
        self._tool_calls = counter(
            registry, "tool_calls", "Tool calls that ended.", "surface", "agent", "state"
        )
        self._tokens = counter(
            registry, "tokens", "Tokens used by runs that ended.", "surface", "agent", "type"
        )
        self._cost = counter(registry, "cost_usd", "Cost, where an agent reports it.", "surface", "agent")
        self._rescued = counter(
            registry, "runs_rescued", "Runs that succeeded after more than one attempt.", "surface", "agent"
        )
        self._caller_runs = counter(registry, "caller_runs", "Callers' runs that ended.", "caller", "state")
        self._caller_tokens = counter(registry, "caller_tokens", "Tokens of callers' runs.", "caller", "type")
        for surface in Surface:
            self._duration.labels(surface)
            for decision in Decision:
                self._decisions.labels(surface, decision)
        self._add_agents(Surface.ACTION, CI_AGENTS)
        self.add_names(agents, callers)

    def add_names(self, agents: Iterable[str], callers: Iterable[str]) -> None:
        """A caller's series begin with its first run, since there may be thousands of callers."""
        self._add_agents(Surface.GATEWAY, agents)
        self._callers.update(callers)

    def _add_agents(self, surface: Surface, agents: Iterable[str]) -> None:
        for agent in sorted({*agents, OTHER} - self._agents[surface]):
            self._agents[surface].add(agent)
            for total, label in product((self._runs, self._attempts), (None, *Label)):
                total.labels(surface, agent, _state(label), label or "")
            for state in _ENDED_CALLS:
                self._tool_calls.labels(surface, agent, state)
            for kind in _TOKEN_KINDS:
                self._tokens.labels(surface, agent, kind)
            self._cost.labels(surface, agent)
            self._rescued.labels(surface, agent)

    def count(self, event: object) -> None:
        if not isinstance(event, RunEvent):
            return
        if event.type is EventType.VERDICT and event.failure and event.source:
            self._verdicts.count(event.source, event.failure.kind, event.failure.evidence)
            if event.decision in (Decision.WAIT, Decision.ABORT_DESCENDANT):  # the others end an attempt
                self._decisions.labels(Surface.GATEWAY, event.decision).inc()
        elif event.type is EventType.ATTEMPT_ENDED and event.record:
            self._attempt_ended(event.record, event.record.attempts[-1])
            if event.stop_seconds is not None:
                self._to_stop.observe(event.stop_seconds)
        elif event.type is EventType.RUN_ENDED and event.record:
            self._run_ended(event.record)

    def _run_ended(self, record: Record) -> None:
        self._runs.labels(*self._whose(record), record.state, _label(record.failure)).inc()
        self._count_work(record)
        if record.started_at and record.ended_at:
            seconds = (record.ended_at - record.started_at).total_seconds()
            self._duration.labels(record.surface).observe(max(0, seconds))
        if record.surface is Surface.ACTION:  # a reported run has no other event
            for attempt in record.attempts:
                self._attempt_ended(record, attempt)
                if attempt.failure:
                    self._verdicts.count("action", attempt.failure.kind, attempt.failure.evidence)

    def _count_work(self, record: Record) -> None:
        """A reported figure may be negative, which a counter refuses."""
        whose, caller = self._whose(record), bounded(record.caller or "", self._callers)
        if record.rescued:
            self._rescued.labels(*whose).inc()
        if caller:
            self._caller_runs.labels(caller, record.state).inc()
        for state in _ENDED_CALLS:
            if (calls := getattr(record.tool_counts, state)) > 0:
                self._tool_calls.labels(*whose, state).inc(calls)
        for kind in _TOKEN_KINDS:
            if (tokens := getattr(record.usage, f"{kind}_tokens") or 0) > 0:
                self._tokens.labels(*whose, kind).inc(tokens)
                if caller:
                    self._caller_tokens.labels(caller, kind).inc(tokens)
        if 0 < (cost := record.usage.cost_usd or 0) < math.inf:
            self._cost.labels(*whose).inc(cost)

    def _attempt_ended(self, record: Record, attempt: Attempt) -> None:
        label = _label(attempt.failure)
        self._attempts.labels(*self._whose(record), _state(label), label).inc()
        if attempt.decision:
            self._decisions.labels(record.surface, attempt.decision).inc()

    def _whose(self, record: Record) -> tuple[str, str]:
        return record.surface, bounded(record.agent, self._agents[record.surface])


def _label(failure: Failure | None) -> str:
    return bounded(failure.label, _LABELS) if failure else ""


def _state(label: str | None) -> State:
    if not label:
        return State.SUCCEEDED
    return State.CANCELLED if label == Label.CANCELLED else State.FAILED
