"""The relay's events, counted for Prometheus.

The counts are plain integers that a scrape reads: the client library takes a lock for each increment.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, product
from operator import add

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from stopline.relay.events import RelayEvent, Remedy, RequestEnded, RequestOutcome, TryEnded
from stopline.relay.health import Availability
from stopline.relay.upstream import Upstream
from stopline.verdict import LABELS
from stopline.wires.tokens import Tokens
from stopline_gateway.metrics import Verdicts
from stopline_gateway.relay.availability import UpstreamState
from stopline_gateway.relay.model_names import ModelNames

_WAITS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
_BOUNDS = (*(str(float(wait)) for wait in _WAITS), "+Inf")
_TOKEN_TYPES = [name.removesuffix("_tokens") for name in Tokens._fields]
_FAILURE_LABELS = tuple(dict.fromkeys(LABELS.values()))
_CAUSES = ("upstream", "caller")  # by `callers_fault`
_AFTER = {Remedy.RETRY: "retries", Remedy.FALLBACK: "fallbacks", Remedy.CUT: "cut_streams"}
# Each counter's meaning, and its labels besides `upstream` with all their values.
_COUNTERS: dict[str, tuple[str, dict[str, Iterable[str]]]] = {
    "requests": ("Requests that ended, by the upstream that the caller named.", {"outcome": RequestOutcome}),
    "diverted": ("Requests for this upstream that a fallback served.", {}),
    "errors": ("Requests that ended in an error or a cut.", {"label": _FAILURE_LABELS, "cause": _CAUSES}),
    "tries": ("Tries that this upstream got.", {}),
    "failures": ("Tries that failed.", {"label": _FAILURE_LABELS, "cause": _CAUSES}),
    "retries": ("Failed tries that were repeated.", {}),
    "fallbacks": ("Failed tries that moved on to another upstream.", {}),
    "cut_streams": ("Streams that broke after content had been sent.", {}),
}


class RelayMetrics(Collector):
    def __init__(
        self,
        verdicts: Verdicts,
        names: ModelNames,
        upstreams: Callable[[], Mapping[str, Upstream]],
        states: Callable[[], Mapping[str, UpstreamState]],
    ) -> None:
        self._verdicts = verdicts
        self._names = names
        self._upstreams = upstreams
        self._states = states
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._tokens: defaultdict[tuple[str, str, str], list[int]] = defaultdict(
            lambda: [0] * len(_TOKEN_TYPES)
        )
        self._waits: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(_BOUNDS))
        self._waited: defaultdict[str, float] = defaultdict(float)

    def count(self, event: RelayEvent) -> None:
        counts, upstream = self._counts, event.upstream
        if type(event) is TryEnded:
            counts["tries", upstream] += 1
            if any(event.tokens):
                model = self._names.name(upstream, event.model, served=event.verdict is None)
                sums = self._tokens[upstream, model, event.caller]
                sums[:] = map(add, sums, event.tokens)
            if verdict := event.verdict:
                self._verdicts.count("relay", verdict.kind, verdict.evidence)
                counts["failures", upstream, verdict.label, _CAUSES[event.callers_fault]] += 1
                if event.remedy in _AFTER:
                    counts[_AFTER[event.remedy], upstream] += 1
        elif type(event) is RequestEnded:
            counts["requests", upstream, event.outcome] += 1
            if event.diverted:
                counts["diverted", upstream] += 1
            if event.shown and event.shown.verdict:
                counts["errors", upstream, event.shown.verdict.label, _CAUSES[event.shown.callers_fault]] += 1
            if (seconds := event.first_content_seconds) is not None:
                self._waits[upstream][bisect_left(_WAITS, seconds)] += 1
                self._waited[upstream] += seconds

    def collect(self) -> Iterator[Metric]:
        upstreams = self._upstreams()
        for name, (about, labels) in _COUNTERS.items():
            family = CounterMetricFamily(f"stopline_relay_{name}", about, labels=["upstream", *labels])
            for values in product(upstreams, *labels.values()):
                family.add_metric(values, self._counts[name, *values])
            yield family
        about = "Tokens, as the provider counted them. Input includes the cached ones."
        tokens = CounterMetricFamily(
            "stopline_relay_tokens", about, labels=["upstream", "model", "caller", "type"]
        )
        for place, sums in self._tokens.items():
            for kind, number in zip(_TOKEN_TYPES, sums, strict=True):
                tokens.add_metric([*place, kind], number)
        yield tokens
        about = "From a request's arrival to its first content."
        waits = HistogramMetricFamily("stopline_relay_first_content_seconds", about, labels=["upstream"])
        for name in upstreams:
            waits.add_metric(
                [name], list(zip(_BOUNDS, accumulate(self._waits[name]), strict=True)), self._waited[name]
            )
        yield waits
        about = "1 while requests pass over this key. An empty key stands for callers' own."
        skipped = GaugeMetricFamily("stopline_relay_skipped", about, labels=["upstream", "key"])
        for name, state in self._states().items():
            for key in [key.name for key in upstreams[name].keys] or [""]:
                skipped.add_metric(
                    [name, key], state.state(key) in (Availability.SKIPPED, Availability.PROBING)
                )
        yield skipped
