"""`/metrics`: the events that the journal holds, counted for Prometheus.

Every label's values come from a closed set or from the config. What a caller sends never makes a series.
Series start at zero, because increase() cannot see the step that creates one: the first failure.
"""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from itertools import product

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Info,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stopline.agents.catalog import AGENTS, TEXT
from stopline.relay.events import Outcome, RelayEvent, Remedy, RequestEnded, UpstreamFailed
from stopline.runs.events import EventType, RunEvent
from stopline.runs.observations import Source
from stopline.runs.record import CONTRACT, Attempt, Decision, Failure, Record, State, Surface
from stopline.verdict import LABELS, Evidence, Kind, Label
from stopline.version import __version__
from stopline_gateway.api.routing import Route, add_routes
from stopline_gateway.gateway import Gateway
from stopline_gateway.relay.config import upstream_names

OTHER = "other"
CI_AGENTS = (*AGENTS, TEXT)
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

_LABELS = frozenset(Label)
_KINDS = frozenset(Kind)
_MOMENTS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_WAITS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
_JOBS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)


def install(app: web.Application, gateway: Gateway) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    Info("stopline_build", "The running version.", registry=registry).info(
        {"version": __version__, "contract": CONTRACT}
    )
    ProcessCollector(namespace="stopline", registry=registry)
    registry.register(_Readings(gateway))
    verdicts = Verdicts(registry)
    gateway.journal.listeners.append(RunMetrics(registry, verdicts, gateway.agents).count)
    gateway.journal.commit_listeners.append(JournalMetrics(registry).count)
    upstreams = upstream_names(gateway.config.upstreams)
    gateway.relay_listeners.append(RelayMetrics(registry, verdicts, upstreams).count)

    async def metrics(_gateway: Gateway, _request: web.Request) -> web.StreamResponse:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": TEXT_FORMAT})

    summary = "Metrics for Prometheus"
    add_routes(app, [Route("GET", "/metrics", metrics, None, summary, responses={200: "text/plain"})])


class Verdicts:
    def __init__(self, registry: CollectorRegistry) -> None:
        about = "Failure reports classified."
        self._total = _counter(registry, "verdicts", about, "source", "kind", "evidence")
        for labels in product((*Source, "relay", "action"), Kind, Evidence):
            self._total.labels(*labels)

    def count(self, source: str, kind: str | None, evidence: str) -> None:
        if kind is not None:  # a limit or a cancel is no verdict
            self._total.labels(source, _bounded(kind, _KINDS), evidence).inc()


class RunMetrics:
    def __init__(self, registry: CollectorRegistry, verdicts: Verdicts, agents: Iterable[str]) -> None:
        self._verdicts = verdicts
        self._agents = {Surface.GATEWAY: frozenset(agents), Surface.ACTION: frozenset(CI_AGENTS)}
        outcome = ("surface", "agent", "state", "label")
        self._runs = _counter(registry, "runs", "Runs that ended.", *outcome)
        self._attempts = _counter(registry, "attempts", "Attempts that ended.", *outcome)
        self._decisions = _counter(registry, "decisions", "Decisions carried out.", "surface", "decision")
        self._duration = _histogram(
            registry, "run_duration", "From a run's start to its end.", _JOBS, "surface"
        )
        self._to_stop = _histogram(
            registry, "evidence_to_stop", "From the deciding evidence to a stopped agent.", _MOMENTS
        )
        for surface, names in self._agents.items():
            self._duration.labels(surface)
            for agent, label in product((*sorted(names), OTHER), (None, *Label)):
                for counter in (self._runs, self._attempts):
                    counter.labels(surface, agent, _state(label), label or "")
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
        return record.surface, _bounded(record.agent, self._agents[record.surface])


class RelayMetrics:
    def __init__(self, registry: CollectorRegistry, verdicts: Verdicts, upstreams: Iterable[str]) -> None:
        self._verdicts = verdicts
        self._upstreams = frozenset(upstreams)
        names = (*sorted(self._upstreams), OTHER)

        def by_upstream(name: str, about: str) -> dict[str, Counter]:
            counter = _counter(registry, f"relay_{name}", about, "upstream")
            return {upstream: counter.labels(upstream) for upstream in names}

        # Series are looked up here, once: labels() costs several times what counting does.
        requests = _counter(registry, "relay_requests", "Requests that ended.", "upstream", "outcome")
        self._requests = {pair: requests.labels(*pair) for pair in product(names, Outcome)}
        self._tries = by_upstream("tries", "Model requests sent upstream, with retries and fallbacks.")
        self._remedies = {
            Remedy.RETRY: by_upstream("retries", "Failed tries that were repeated."),
            Remedy.FALLBACK: by_upstream("fallbacks", "Failed tries that moved on to another upstream."),
            Remedy.CUT: by_upstream("cut_streams", "Streams that broke after content had been sent."),
        }
        about = "From a request's arrival to its first content."
        first_content = _histogram(registry, "relay_first_content", about, _WAITS, "upstream")
        self._first_content = {upstream: first_content.labels(upstream) for upstream in names}
        self._failures = _counter(registry, "relay_failures", "Failed tries.", "upstream", "label")
        for pair in product(names, dict.fromkeys(LABELS.values())):
            self._failures.labels(*pair)

    def count(self, event: RelayEvent) -> None:
        upstream = _bounded(event.upstream, self._upstreams)
        if isinstance(event, RequestEnded):
            self._requests[upstream, event.outcome].inc()
            if event.outcome not in (Outcome.PASSED, Outcome.REFUSED):
                self._tries[upstream].inc()
            if event.first_content_seconds is not None:
                self._first_content[upstream].observe(event.first_content_seconds)
        elif isinstance(event, UpstreamFailed):
            self._verdicts.count("relay", event.verdict.kind, event.verdict.evidence)
            self._failures.labels(upstream, event.verdict.label).inc()
            if event.remedy in self._remedies:
                self._remedies[event.remedy][upstream].inc()
            if event.remedy in (Remedy.RETRY, Remedy.FALLBACK):
                self._tries[_bounded(event.fallback or upstream, self._upstreams)].inc()


class JournalMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._commits = _histogram(registry, "journal_commit", "Transactions that succeeded.", _MOMENTS)
        self._errors = _counter(registry, "journal_errors", "Transactions that failed.")

    def count(self, seconds: float, succeeded: bool) -> None:
        if succeeded:
            self._commits.observe(seconds)
        else:
            self._errors.inc()


class _Readings(Collector):
    """What the gateway keeps count of anyway, read at each scrape."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def collect(self) -> Iterator[Metric]:
        journal, runner, agents = self._gateway.journal, self._gateway.runner, self._gateway.agents
        for name, about, read in (
            ("runs_active", "Runs that this replica is supervising.", runner.running),
            ("runs_queued", "Runs that wait on this replica.", runner.queued),
            ("agent_connected", "1 while its OpenCode server is followed.", lambda a: agents[a].connected),
        ):
            family = GaugeMetricFamily(f"stopline_{name}", about, labels=["agent"])
            for agent in agents:
                if (value := read(agent)) is not None:
                    family.add_metric([agent], value)
            yield family
        yield GaugeMetricFamily("stopline_journal_failing", "1 while writes fail.", journal.failing)
        yield GaugeMetricFamily("stopline_journal_backlog", "Events not yet committed.", journal.backlog)
        yield GaugeMetricFamily("stopline_subscribers", "Open event streams.", journal.feed.subscribers)
        yield GaugeMetricFamily("stopline_tasks", "Tasks on the event loop.", len(asyncio.all_tasks()))
        yield CounterMetricFamily("stopline_subscribers_dropped", "Too slow to keep.", journal.feed.dropped)
        yield CounterMetricFamily("stopline_runs_adopted", "Runs taken from a dead gateway.", runner.adopted)


def _counter(registry: CollectorRegistry, name: str, about: str, *labels: str) -> Counter:
    return Counter(f"stopline_{name}_total", about, labels, registry=registry)


def _histogram(
    registry: CollectorRegistry, name: str, about: str, buckets: tuple[float, ...], *labels: str
) -> Histogram:
    return Histogram(f"stopline_{name}_seconds", about, labels, registry=registry, buckets=buckets)


def _bounded(value: str, known: Collection[str]) -> str:
    return value if value in known else OTHER


def _label(failure: Failure | None) -> str:
    return _bounded(failure.label, _LABELS) if failure else ""


def _state(label: str | None) -> State:
    if not label:
        return State.SUCCEEDED
    return State.CANCELLED if label == Label.CANCELLED else State.FAILED
