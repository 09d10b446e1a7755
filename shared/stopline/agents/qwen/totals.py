"""What all attempts of a run have done, for Qwen Code's own budgets and for its JSON result."""

from collections import Counter, defaultdict

from stopline.agents.qwen.responses import LoggedRequest
from stopline.json_values import Object


class QwenTotals:
    def __init__(self) -> None:
        self.turns = 0
        self.seconds = 0.0
        self._api: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._tokens: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._tools: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @property
    def calls(self) -> int:
        return sum(tool["count"] for tool in self._tools.values())

    def add_request(self, request: LoggedRequest) -> None:
        usage = request.usage
        self._api[request.model].update(totalRequests=1, totalErrors=int(bool(request.error)))
        self._tokens[request.model].update(
            prompt=usage.input_tokens or 0,
            candidates=usage.output_tokens or 0,
            total=usage.tokens or 0,
            cached=usage.cache_read_tokens or 0,
        )

    def add_call(self, name: str, *, succeeded: bool) -> None:
        self._tools[name].update(count=1, success=int(succeeded), fail=int(not succeeded))

    def stats(self) -> Object:
        """Qwen gives these only with `-o json`, which is silent until the end. We rebuild their counts."""
        tools = sum(self._tools.values(), Counter[str]())
        return {
            "models": {name: {"api": api, "tokens": self._tokens[name]} for name, api in self._api.items()},
            "tools": {
                "totalCalls": tools["count"],
                "totalSuccess": tools["success"],
                "totalFail": tools["fail"],
                "byName": self._tools,
            },
        }
