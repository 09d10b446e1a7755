"""The relay's events, counted for Prometheus."""

from collections.abc import Iterable
from itertools import product

from prometheus_client import (
    CollectorRegistry,
    Counter,
)

from stopline.relay.events import Outcome, RelayEvent, Remedy, RequestEnded, UpstreamFailed
from stopline.verdict import LABELS
from stopline_gateway.metrics import OTHER, Verdicts, bounded, counter, histogram

_WAITS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class RelayMetrics:
    def __init__(self, registry: CollectorRegistry, verdicts: Verdicts, upstreams: Iterable[str]) -> None:
        self._verdicts = verdicts
        self._upstreams = frozenset(upstreams)
        names = (*sorted(self._upstreams), OTHER)

        def by_upstream(name: str, about: str) -> dict[str, Counter]:
            total = counter(registry, f"relay_{name}", about, "upstream")
            return {upstream: total.labels(upstream) for upstream in names}

        # Series are looked up here, once: labels() costs several times what counting does.
        requests = counter(registry, "relay_requests", "Requests that ended.", "upstream", "outcome")
        self._requests = {pair: requests.labels(*pair) for pair in product(names, Outcome)}
        self._tries = by_upstream("tries", "Model requests sent upstream, with retries and fallbacks.")
        self._remedies = {
            Remedy.RETRY: by_upstream("retries", "Failed tries that were repeated."),
            Remedy.FALLBACK: by_upstream("fallbacks", "Failed tries that moved on to another upstream."),
            Remedy.CUT: by_upstream("cut_streams", "Streams that broke after content had been sent."),
        }
        about = "From a request's arrival to its first content."
        first_content = histogram(registry, "relay_first_content", about, _WAITS, "upstream")
        self._first_content = {upstream: first_content.labels(upstream) for upstream in names}
        self._failures = counter(registry, "relay_failures", "Failed tries.", "upstream", "label")
        for pair in product(names, dict.fromkeys(LABELS.values())):
            self._failures.labels(*pair)

    def count(self, event: RelayEvent) -> None:
        upstream = bounded(event.upstream, self._upstreams)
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
                self._tries[bounded(event.fallback or upstream, self._upstreams)].inc()
