"""What earlier attempts add to Claude Code's own result, which counts only its own process."""

from functools import reduce
from typing import Any

from stopline.agents.claude.usage import COUNTS
from stopline.agents.dialect import Event
from stopline.json_values import object_at

_KEPT_BY_A_SESSION = ("total_cost_usd", "modelUsage", "duration_api_ms")
_NO_COUNTS = ("contextWindow", "maxOutputTokens")


class ClaudeTotals:
    """One for each run. Its counts have the names and the shape of a `result` event."""

    def __init__(self) -> None:
        self.earlier: Event = {}
        self._attempt: Event = {}
        self._session: Event = {}

    def add(self, **counts: object) -> None:
        self._attempt = _sum(self._attempt, counts)

    def whole(self, result: Event) -> Event:
        """The result as it would be had one process done all the work."""
        whole: Event = _sum(result, self.earlier) if self.earlier else result
        return whole

    def so_far(self) -> Event:
        """Every count that a result must have, for a turn that ends without one of Claude's."""
        none = dict.fromkeys(("duration_ms", "duration_api_ms", "num_turns", "total_cost_usd"), 0)
        empty = {"usage": dict.fromkeys(COUNTS, 0), "modelUsage": {}, "permission_denials": []}
        counts: Event = reduce(_sum, (none | empty, self.earlier, self._attempt, self._session))
        return counts

    def result_seen(self, result: Event) -> None:
        self.add(usage=object_at(result, "usage"))
        self._session = {name: result[name] for name in _KEPT_BY_A_SESSION if name in result}

    def result_delivered(self) -> None:
        """In a conversation each result counts its own turn, except for the cost."""
        self._attempt = {}
        self.earlier = {name: self.earlier[name] for name in _KEPT_BY_A_SESSION if name in self.earlier}

    def begin_attempt(self, *, same_session: bool) -> None:
        """Claude itself carries the cost over to a resumed session."""
        self.earlier = _sum(_sum(self.earlier, self._attempt), {} if same_session else self._session)
        self._attempt, self._session = {}, self._session if same_session else {}


def _sum(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        added = (name for name in second if not (name in _NO_COUNTS and name in first))
        return first | {name: _sum(first.get(name), second[name]) for name in added}
    if {type(first), type(second)} <= {int, float} or type(first) is type(second) is list:
        return second + first
    return second if first is None else first
