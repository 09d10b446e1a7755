"""A dialect turns one agent's output into observations. It does no I/O and reads no clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, ClassVar, Protocol

from stopline.agents.command_line import OPAQUE, CommandLine, Form
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.observations import MAX_ANSWER

Event = dict[str, Any]

ERROR_OUTPUT_LIMIT = 512  # plain output any longer is an answer, whatever it starts with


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


def hold_all(printout: Printout, *parts: Iterable[bytes]) -> bytes:
    """Gives the last piece."""
    piece = b""
    for piece in chain(*parts):
        printout.hold(piece)
    return piece


class Dialect(ABC):
    """Reads the output of one attempt."""

    # How a saved log of this agent is known: the start of a line of its events, or of its plain output.
    event_sign: ClassVar[str]
    plain_sign: ClassVar[str]
    session_sign: ClassVar[bytes]  # in the first event of a run, which names its session
    mid_line_sign: ClassVar[str | None] = None  # of a line of stderr that may follow half an answer
    # Its own error line, which fails a run even at exit 0 when it is all that was printed.
    error_line: ClassVar[str | None] = None
    # Some of the words in each line of stderr that `stderr_line` acts on, so that a flood can be passed over.
    stderr_signs: ClassVar[tuple[bytes, ...]] = ()

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        self._observe = observe
        self.printout = printout
        self.form = form
        self.command_line: CommandLine | None = None  # unknown behind a wrapper and in a saved log
        # What earlier attempts wrote before the output limit. Text output gets it without the dialect's help.
        self.earlier_answer: Callable[[], str] = str
        self.traits = OPAQUE  # as far as the output so far shows
        self.withheld = ""  # what it prints on stderr in the form that was asked for, but not beside events
        self._progressed: list[str] = []
        self.delta = self._progressed.append  # `progress` without the cost of a call, for floods of them

    @property
    def hides_progress(self) -> bool:
        """Whether a response is under way that shows only once it is whole, such as a subagent's."""
        return False

    @property
    def answer_is_unchecked(self) -> bool:
        """Whether it may have printed half an answer, as the file that would show it gave us nothing."""
        return False

    @abstractmethod
    def opens(self, event: Event) -> bool:
        """Whether this is surely the agent's own JSON, and not an answer that looks like it."""

    @abstractmethod
    def event(self, event: Event, line: Iterable[bytes]) -> None:
        """Any JSON object on stdout, once one has opened the stream. `line` is as it was printed."""

    def wants_stderr(self, lines: bytes) -> bool:
        """Whether `stderr_line` must hear these lines of stderr."""
        return any(sign in lines for sign in self.stderr_signs)

    def stderr_line(self, line: str) -> None:  # noqa: B027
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

    def finish(self, answer: str | None, *, ended_empty: bool = False) -> None:
        cut = answer is not None and (len(answer) > MAX_ANSWER or isinstance(answer, LongText))
        self.say(seen.TurnFinished(answer and answer[:MAX_ANSWER], cut, ended_empty))


def sole_message(output: str) -> str:
    """The first line of an output so short that it may be nothing but an error."""
    return output.strip().partition("\n")[0].strip() if len(output) <= ERROR_OUTPUT_LIMIT else ""


def without_colour(text: str) -> str:
    return compiled(r"\x1b\[[0-9;?]{0,40}[A-Za-z]").sub("", text) if "\x1b" in text else text
