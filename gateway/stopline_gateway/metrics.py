"""What all of the gateway's Prometheus metrics share.

Every label's values come from a closed set or from the config. What a caller sends never makes a series.
Series start at zero, because increase() cannot see the step that creates one: the first failure.
"""

from collections.abc import Collection
from itertools import product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
)

from stopline.runs.observations import Source
from stopline.verdict import Evidence, Kind

OTHER = "other"
SHORT_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_KINDS = frozenset(Kind)


class Verdicts:
    def __init__(self, registry: CollectorRegistry) -> None:
        about = "Failure reports classified."
        self._total = counter(registry, "verdicts", about, "source", "kind", "evidence")
        for labels in product((*Source, "relay", "action"), Kind, Evidence):
            self._total.labels(*labels)

    def count(self, source: str, kind: str | None, evidence: str) -> None:
        if kind is not None:  # a limit or a cancel is no verdict
            self._total.labels(source, bounded(kind, _KINDS), evidence).inc()


def counter(registry: CollectorRegistry, name: str, about: str, *labels: str) -> Counter:
    return Counter(f"stopline_{name}_total", about, labels, registry=registry)


def histogram(
    registry: CollectorRegistry, name: str, about: str, buckets: tuple[float, ...], *labels: str
) -> Histogram:
    return Histogram(f"stopline_{name}_seconds", about, labels, registry=registry, buckets=buckets)


def bounded(value: str, known: Collection[str]) -> str:
    return value if value in known else OTHER
