"""The events of runs, counted for Prometheus."""

from collections.abc import Iterable
from itertools import product

from prometheus_client import (
    CollectorRegistry,
)

from stopline.agents.catalog import AGENTS, TEXT
from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Attempt, Decision, Failure, Record, State, Surface
from stopline.verdict import Label
from stopline_gateway.metrics import OTHER, SHORT_SECONDS, Verdicts, bounded, counter, histogram

CI_AGENTS = (*AGENTS, TEXT)
_LABELS = frozenset(Label)
_JOBS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)


class RunMetrics:
    def __init__(self, registry: CollectorRegistry, verdicts: Verdicts, agents: Iterable[str]) -> None:
        self._verdicts = verdicts
        self._agents = {Surface.GATEWAY: frozenset(agents), Surface.ACTION: frozenset(CI_AGENTS)}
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
        for surface, names in self._agents.items():
            self._duration.labels(surface)
            for agent, label in product((*sorted(names), OTHER), (None, *Label)):
                for total in (self._runs, self._attempts):
                    total.labels(surface, agent, _state(label), label or "")
            for decision in Decision:
                self._decisions.labels(surface, decision)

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
        if record.started_at and record.ended_at:
            seconds = (record.ended_at - record.started_at).total_seconds()
            self._duration.labels(record.surface).observe(max(0, seconds))
        if record.surface is Surface.ACTION:  # a reported run has no other event
            for attempt in record.attempts:
                self._attempt_ended(record, attempt)
                if attempt.failure:
                    self._verdicts.count("action", attempt.failure.kind, attempt.failure.evidence)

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
