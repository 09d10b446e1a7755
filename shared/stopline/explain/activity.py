"""The tool calls and the usage that a saved log shows."""

from collections import Counter, deque
from dataclasses import dataclass

from stopline.runs import observations as seen
from stopline.runs.record import MAX_TOOL_CALLS, ToolCounts, ToolState
from stopline.runs.usage import AttemptUsage

_LONGEST_INPUT = 16_000  # far more than is shown, so that no secret is cut before it is masked


@dataclass(slots=True)
class LoggedCall:
    """A record's tool call, with a line of the log in place of its times."""

    number: int
    name: str
    input: str
    state: ToolState
    line: int
    descendant: str | None


class Activity:
    def __init__(self) -> None:
        self.last_calls: deque[LoggedCall] = deque(maxlen=MAX_TOOL_CALLS)
        self.usage = AttemptUsage()
        self._open: dict[tuple[str | None, str], LoggedCall] = {}
        self._total = 0
        self._ended: Counter[str] = Counter()

    def observe(self, observation: seen.Observation, line: int) -> None:
        match observation:
            case seen.ToolStarted(call, descendant=descendant) if (descendant, call) not in self._open:
                self._total += 1
                name, text = observation.name or "tool", observation.input[:_LONGEST_INPUT]
                logged = LoggedCall(self._total, name, text, ToolState.RUNNING, line, descendant)
                self._open[descendant, call] = logged
                self.last_calls.append(logged)
            case seen.ToolEnded(call, descendant, state) if (descendant, call) in self._open:
                self._open.pop((descendant, call)).state = state
                self._ended[state.value] += 1
            case seen.UsageReported():
                self.usage.add(observation)

    @property
    def counts(self) -> ToolCounts:
        return ToolCounts(self._total, **self._ended)
