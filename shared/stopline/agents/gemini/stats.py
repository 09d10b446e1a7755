"""The `stats` of Gemini CLI's `-o json` object, over all the attempts of a run."""

from collections import Counter, defaultdict

from stopline.agents.dialect import Event
from stopline.json_values import number_at, object_at
from stopline.runs.record import Usage

TOKENS = {  # the object's names for the counts in the events
    "input": "input",
    "prompt": "input_tokens",
    "candidates": "output_tokens",
    "total": "total_tokens",
    "cached": "cached",
}


class Stats:
    def __init__(self) -> None:
        self.turns = 0  # responses that called tools
        self._tools = {"totalCalls": 0, "totalSuccess": 0, "totalFail": 0}
        self.model = ""
        self._attempts: list[dict[str, Counter[str]]] = [{}]  # each one's tokens, by model

    def begin_attempt(self, model: str) -> None:
        self.model = model
        self._attempts.append({})

    def add_call(self, *, succeeded: bool) -> None:
        self._tools["totalCalls"] += 1
        self._tools["totalSuccess" if succeeded else "totalFail"] += 1

    def add_response(self, usage: Usage) -> None:
        """These stand for an attempt that is stopped before it gives its totals."""
        prompt, output, cached = (
            usage.input_tokens or 0,
            usage.output_tokens or 0,
            usage.cache_read_tokens or 0,
        )
        counts = self._attempts[-1].setdefault(self.model, Counter())
        counts.update(
            input=prompt - cached, prompt=prompt, candidates=output, total=prompt + output, cached=cached
        )

    def take_totals(self, stats: Event) -> None:
        self._attempts[-1] = {
            model: Counter({name: int(number_at(counts, key) or 0) for name, key in TOKENS.items()})
            for model, counts in object_at(stats, "models").items()
            if isinstance(counts, dict)
        } or self._attempts[-1]

    def as_object(self) -> Event:
        """As much of it as the events hold: they have no latencies or line counts."""
        models: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for attempt in self._attempts:
            for model, counts in attempt.items():
                models[model].update(counts)
        return {
            "models": {model: {"tokens": counts} for model, counts in models.items()},
            "tools": self._tools,
        }
