"""What a command-line agent's file provides: its `CommandLine` and its `Dialect`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, Protocol

from stopline.dialects.options import Grammar, Options
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.observations import MAX_ANSWER
from stopline.runs.seam import Traits

Event = dict[str, Any]

ERROR_OUTPUT_LIMIT = 512  # plain output any longer is an answer, whatever it starts with

STREAMING = Traits()
WHOLE_MESSAGES = Traits(inactivity=60 * 60)
OPAQUE = Traits(inactivity=None, shows_tools=False)


class Form(Enum):
    """The output that the user's command asked for."""

    EVENTS = auto()
    TEXT = auto()
    OBJECT = auto()
    ARRAY = auto()


class Printout(Protocol):
    """What will be printed when the run is over."""

    def hold(self, data: bytes) -> None: ...

    def drop_held(self) -> None: ...


class LongText(str):
    """The start of a string too long to hold. All of it can be read while its event is being handled."""

    whole: Iterable[str]


def pieces(text: str) -> Iterator[bytes]:
    for piece in text.whole if isinstance(text, LongText) else [text]:
        yield piece.encode(errors="replace")


class CommandLine(ABC):
    """The user's arguments, and those that each attempt really gets."""

    grammar: ClassVar[Grammar]

    def __init__(self, arguments: Sequence[str]) -> None:
        self.options = Options.parse(arguments, self.grammar)

    @abstractmethod
    def headless(self, interactive: bool) -> bool:
        """Whether this runs a job to its end. `interactive`: stdin and stdout are a terminal."""

    @property
    @abstractmethod
    def form(self) -> Form: ...

    @property
    def on_events(self) -> bool:
        """Whether the agent, as we run it, prints its events."""
        return True

    @property
    def traits(self) -> Traits:
        return WHOLE_MESSAGES

    @property
    def resumable(self) -> bool:
        """A resumed attempt must not get the prompt again, so we must know which word that is."""
        return bool(self.options.positionals) or not any(option.guessed for option in self.options)

    @abstractmethod
    def fresh(self, again: bool) -> list[str]:
        """The user's own job, on the event stream. `again`: an attempt has failed before."""

    @abstractmethod
    def resumed(self, session: str, prompt: str) -> list[str]:
        """Go on in `session`, with nothing but `prompt`."""


class Dialect(ABC):
    """Reads the output of one attempt."""

    # How a saved log of this agent is known: the start of a line of its events, or of its plain output.
    event_sign: ClassVar[str]
    plain_sign: ClassVar[str]
    mid_line_sign: ClassVar[str | None] = None  # of a line of stderr that may follow half an answer
    # Its own error line, which fails a run even at exit 0 when it is all that was printed.
    error_line: ClassVar[str | None] = None
    # Some of the words in each line of stderr that `remark` acts on, so that a flood can be passed over.
    remark_signs: ClassVar[tuple[bytes, ...]] = ()

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        self._observe = observe
        self.printout = printout
        self.form = form
        self.command_line: CommandLine | None = None  # unknown behind a wrapper and in a saved log
        self.traits = OPAQUE  # as far as the output so far shows
        self.withheld = ""  # what it prints on stderr in the form that was asked for, but not beside events
        self._progressed: list[str] = []
        self.delta = self._progressed.append  # `progress` without the cost of a call, for floods of them

    @property
    def hides_progress(self) -> bool:
        """Whether a response is under way that shows only once it is whole, such as a subagent's."""
        return False

    @abstractmethod
    def opens(self, event: Event) -> bool:
        """Whether this is surely the agent's own JSON, and not an answer that looks like it."""

    @abstractmethod
    def event(self, event: Event, line: Iterable[bytes]) -> None:
        """Any JSON object on stdout, once one has opened the stream. `line` is as it was printed."""

    def minds(self, lines: bytes) -> bool:
        """Whether `remark` must hear these lines of stderr."""
        return any(sign in lines for sign in self.remark_signs)

    def remark(self, line: str) -> None:  # noqa: B027
        """A line of stderr, without colour codes."""

    def end(self, code: int | None) -> None:  # noqa: B027
        """The events are over. `code` is `None` if the agent was stopped or nobody knows."""

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        """No events came: the failure, if any, that the agent's own words for one report."""
        if self.error_line and (found := compiled(self.error_line).fullmatch(sole_message(output))):
            return seen.FailureReported({"message": found["message"]}, status=int(found["status"]))
        return None

    def say(self, observation: seen.Observation) -> None:
        self.flush()
        self._observe(observation)

    def progress(self, text: str = "") -> None:
        """The root's progress is told once for each read, however many deltas that held."""
        self._progressed.append(text)

    def flush(self) -> None:
        if self._progressed:
            text = "".join(self._progressed)
            self._progressed.clear()
            self._observe(seen.Progress(text))

    def finish(self, answer: str | None) -> None:
        cut = answer is not None and (len(answer) > MAX_ANSWER or isinstance(answer, LongText))
        self.say(seen.TurnFinished(answer and answer[:MAX_ANSWER], cut))


def sole_message(output: str) -> str:
    """The first line of an output so short that it may be nothing but an error."""
    return output.strip().partition("\n")[0].strip() if len(output) <= ERROR_OUTPUT_LIMIT else ""


def without_colour(text: str) -> str:
    return compiled(r"\x1b\[[0-9;?]{0,40}[A-Za-z]").sub("", text) if "\x1b" in text else text
