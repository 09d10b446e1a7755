"""What an agent's arguments ask for, and the arguments that each attempt really gets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import ClassVar, Self

from stopline.agents.options import Grammar, Options
from stopline.runs.seam import Traits

STREAMING = Traits()
WHOLE_MESSAGES = Traits(inactivity=60 * 60)
OPAQUE = Traits(inactivity=None, shows_tools=False)


class Form(Enum):
    """The output that the user's command asked for."""

    EVENTS = auto()
    TEXT = auto()
    OBJECT = auto()
    ARRAY = auto()


class CommandLine(ABC):
    """The user's arguments, and those that each attempt really gets."""

    grammar: ClassVar[Grammar]
    model_options: ClassVar[tuple[str, ...]] = ("-m", "--model")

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
    def shows_tokens(self) -> bool:
        """Whether each response's tokens can be read as it works, which may take a session file."""
        return True

    @property
    def converses(self) -> bool:
        """Its caller sends messages one by one, and reads the result of each."""
        return False

    @property
    def resumable(self) -> bool:
        """A resumed attempt must not get the prompt again, so we must know which word that is."""
        return bool(self.options.positionals) or not any(option.guessed for option in self.options)

    @property
    def prompt(self) -> str | None:
        """The job's prompt, as far as it stands in the arguments. More of it may come on stdin."""
        return " ".join(self.options.positionals) or None

    def prompt_in(self, stdin: Iterator[bytes], *, ended: bool) -> str:
        """The start of the prompt that has come on stdin. Nothing while that may end in half a secret."""
        return next(stdin, b"").decode(errors="replace").strip() if ended else ""

    def with_model(self, model: str) -> Self:
        """The same job on another model."""
        return type(self)(self.options.replacing(self.model_options, self.model_options[-1], model).words())

    @abstractmethod
    def fresh(self, again: bool) -> list[str]:
        """The user's own job, on the event stream. `again`: an attempt has failed before."""

    @abstractmethod
    def resumed(self, session: str) -> list[str]:
        """Go on in `session`. The prompt comes on stdin, where it cannot be taken for an option."""
