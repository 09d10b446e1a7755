"""What Claude Code's responses used, each counted once."""

from functools import reduce

from stopline.agents.dialect import Event
from stopline.json_values import count_at, number_at, object_at, text_at
from stopline.runs import observations as seen
from stopline.runs.record import Usage
from stopline.runs.usage import plus

COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_COUNTS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ClaudeResponses:
    """A message is printed block by block, each with the usage that was known when it began."""

    def __init__(self, say: seen.Observe) -> None:
        self._say = say
        self._number = 0
        self._id: str | None = None  # of the root's present response
        self._counts: Event = {}
        self._streaming = False
        self._final: dict[str, str] = {}  # by subagent: its last response, if that was printed
        self._total = Usage()
        self._earlier = dict.fromkeys(COUNTS, 0)
        self.priced = True  # a result has given the cost of every response so far

    @property
    def root_counts(self) -> Event:
        """The tokens of the root's responses since the last result, by Claude's own names."""
        return {name: self._earlier[name] + int(number_at(self._counts, name) or 0) for name in COUNTS}

    def begin(self, message: Event, *, streaming: bool = True) -> None:
        self.end()
        self._earlier, self._number, self.priced = self.root_counts, self._number + 1, False
        self._id, self._counts, self._streaming = (
            text_at(message, "id"),
            object_at(message, "usage"),
            streaming,
        )

    def end(self, counts: Event | None = None) -> None:
        """The streamed response is over. One that was cut is billed as far as it got."""
        if self._streaming:
            self._streaming = False
            self._counts = self._counts | {name: n for name, n in (counts or {}).items() if n}
            self._report(self._counts, str(self._number))

    def root_block(self, message: Event) -> None:
        # One that names its stop reason is whole: Claude repeats a cut request unstreamed.
        if text_at(message, "id") != self._id or (self._streaming and message.get("stop_reason")):
            self.begin(message, streaming=False)
            self._report(self._counts, str(self._number))

    def subagent_block(self, message: Event, parent: str, *, calls_a_tool: bool) -> None:
        response, self.priced = f"{parent}/{text_at(message, 'id')}", False
        self._final[parent] = "" if calls_a_tool else response
        self._report(object_at(message, "usage"), response)

    def subagent_ended(self, call: str, details: Event) -> None:
        """Its last response is not printed as a rule, but the tool's result has that response's usage."""
        response = self._final.pop(call, "") or call
        if "agentId" in details:
            self._report(object_at(details, "usage"), response)

    def result(self, event: Event) -> None:
        """`modelUsage` includes what the session used before this process, so it is the second choice."""
        self.end()
        if (news := event.get("model_usage_since_last_result")) is not None:
            self._total = plus(self._total, usage_of_models(news))
        else:
            self._total = usage_of_models(event.get("modelUsage"))
        self._earlier, self._counts, self.priced = dict.fromkeys(COUNTS, 0), {}, True
        if self._total != Usage():
            self._say(seen.UsageReported(self._total))

    def _report(self, counts: Event, response: str) -> None:
        if (usage := _usage(counts, COUNTS)) != Usage():
            self._say(seen.UsageReported(usage, response))


def usage_of_models(models: object) -> Usage:
    """Adds up a `modelUsage`, which covers subagents and Claude's own side requests."""
    each = models.values() if isinstance(models, dict) else ()
    return reduce(plus, (_usage(model, _MODEL_COUNTS) for model in each if isinstance(model, dict)), Usage())


def _usage(counts: Event, names: tuple[str, str, str, str]) -> Usage:
    """Anthropic's count of input leaves out the cached tokens."""
    fresh, output, read, written = (count_at(counts, name) for name in names)
    whole = None if fresh is None else fresh + (read or 0) + (written or 0)
    return Usage(whole, output, read, written, number_at(counts, "costUSD"))
