"""`GET /metrics`."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Info,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stopline.runs.record import CONTRACT
from stopline.version import __version__
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Route, add_routes
from stopline_gateway.metrics import SHORT_SECONDS, Verdicts, counter, histogram
from stopline_gateway.relay.metrics import RelayMetrics
from stopline_gateway.runs.metrics import RunMetrics

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def install(app: web.Application, gateway: Gateway) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    Info("stopline_build", "The running version.", registry=registry).info(
        {"version": __version__, "contract": CONTRACT}
    )
    ProcessCollector(namespace="stopline", registry=registry)
    registry.register(_Readings(gateway))
    verdicts = Verdicts(registry)
    runs = RunMetrics(registry, verdicts, gateway.agents, gateway.config.callers)
    gateway.journal.listeners.append(runs.count)
    gateway.reload_listeners.append(lambda new: runs.add_names(new.config.agents, new.config.callers))
    gateway.journal.commit_listeners.append(JournalMetrics(registry).count)
    relay = RelayMetrics(verdicts, gateway.relay.names, gateway.relay.upstreams, gateway.relay.states)
    registry.register(relay)
    gateway.relay.listeners.append(relay.count)

    async def metrics(_gateway: Gateway, request: web.Request) -> web.StreamResponse:
        identity = gateway.access.identity_behind(request)
        scrape = _Scrape(registry.collect(), bool(identity and identity.role.may(Permission.READ)))
        body = await asyncio.to_thread(generate_latest, scrape)  # many callers make thousands of lines
        return web.Response(body=body, headers={"Content-Type": TEXT_FORMAT, "Cache-Control": "no-store"})

    summary = "Metrics for Prometheus. They name callers only for a token that may read everything"
    add_routes(app, [Route("GET", "/metrics", metrics, None, summary, responses={200: "text/plain"})])


class _Scrape(Collector):
    """The figures at one moment, which any thread may write out."""

    def __init__(self, families: Iterable[Metric], names_callers: bool) -> None:
        self._families = list(families)
        self._names_callers = names_callers

    def collect(self) -> Iterator[Metric]:
        for family in self._families:
            if self._names_callers:
                yield family
            elif not family.name.startswith("stopline_caller_"):
                yield _summed_over_callers(family)


def _summed_over_callers(family: Metric) -> Metric:
    if not (family.samples and "caller" in family.samples[0].labels):
        return family
    sums = defaultdict[tuple[tuple[str, str], ...], float](float)
    for sample in family.samples:
        sums[tuple(label for label in sample.labels.items() if label[0] != "caller")] += sample.value
    summed = Metric(family.name, family.documentation, family.type)
    for labels, value in sums.items():
        summed.add_sample(family.samples[0].name, dict(labels), value)
    return summed


class JournalMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._commits = histogram(registry, "journal_commit", "Transactions that succeeded.", SHORT_SECONDS)
        self._errors = counter(registry, "journal_errors", "Transactions that failed.")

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
        running, queue = runner.running(), runner.queues.of
        readings: tuple[tuple[str, str, Callable[[str], float | None]], ...] = (
            ("runs_active", "Runs that this replica is supervising.", lambda name: running[name]),
            (
                "runs_queued",
                "Queued runs; one replica reports them.",
                lambda name: queue(name).waiting if runner.queues.reports else 0,
            ),
            ("agent_held", "1 while its queue is held.", lambda name: bool(queue(name).hold)),
            ("agent_paused", "1 while it is paused.", lambda name: bool(queue(name).paused_at)),
            (
                "agent_connected",
                "1 while its OpenCode server is followed.",
                lambda name: agents[name].connected,
            ),
        )
        for name, about, read in readings:
            family = GaugeMetricFamily(f"stopline_{name}", about, labels=["agent"])
            for agent in agents:
                if (value := read(agent)) is not None:
                    family.add_metric([agent], value)
            yield family
        yield GaugeMetricFamily(
            "stopline_reload_failing", "1 if the last reload failed.", self._gateway.reload_failed
        )
        yield GaugeMetricFamily("stopline_journal_failing", "1 while writes fail.", journal.failing)
        yield GaugeMetricFamily("stopline_journal_backlog", "Events not yet committed.", journal.backlog)
        yield GaugeMetricFamily("stopline_subscribers", "Open event streams.", journal.feed.subscribers)
        yield GaugeMetricFamily("stopline_tasks", "Tasks on the event loop.", len(asyncio.all_tasks()))
        yield CounterMetricFamily("stopline_subscribers_dropped", "Too slow to keep.", journal.feed.dropped)
        yield CounterMetricFamily("stopline_runs_adopted", "Runs taken from a dead gateway.", runner.adopted)
