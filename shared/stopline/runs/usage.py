"""Adds up what responses and attempts used. A figure that nobody gave stays unknown."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from stopline.runs.observations import UsageReported
from stopline.runs.record import Usage

_FIGURES = [figure.name for figure in fields(Usage)]


def plus(first: Usage, second: Usage) -> Usage:
    return _combined(first, second, lambda a, b: round((a or 0) + b, 9))


def minus(first: Usage, second: Usage) -> Usage:
    """For an agent whose totals include earlier attempts."""
    return _combined(first, second, lambda a, b: a and max(round(a - b, 9), 0))


def _combined(first: Usage, second: Usage, combine: Callable[[Any, Any], Any]) -> Usage:
    pairs = ((getattr(first, name), getattr(second, name)) for name in _FIGURES)
    return Usage(*(a if b is None else combine(a, b) for a, b in pairs))


class AttemptUsage:
    def __init__(self) -> None:
        self._responses: dict[str, Usage] = {}
        self.total = Usage()

    def is_new(self, report: UsageReported) -> bool:
        return report.response is not None and report.response not in self._responses

    def add(self, report: UsageReported) -> None:
        if report.response is None:
            self.total = _combined(self.total, report.usage, lambda _, stated: stated)
            return
        if earlier := self._responses.get(report.response):
            self.total = minus(self.total, earlier)
        self._responses[report.response] = report.usage
        self.total = plus(self.total, report.usage)
