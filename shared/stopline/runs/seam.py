"""The one seam between the supervisor and any agent, be it a process or a server."""

from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple, Protocol

from stopline.runs.observations import FailureReported, Observation
from stopline.runs.record import Failure, Usage


class Traits(NamedTuple):
    """What an agent lets us see, which sets the default limits."""

    inactivity: float | None = (
        15 * 60
    )  # the default `stall`: 60m for whole messages only; none if it shows none
    shows_tools: bool = True  # if not, a retry could run a tool twice, so there is none unless asked for
    stoppable_descendants: bool = False  # it obeys `AbortDescendant`
    adoptable: bool = False  # its work outlives a gateway, so another can take the run over
    exits_after_turn: bool = (
        False  # we started it ourselves and its input is closed, so no more work can come
    )


class Turn(NamedTuple):
    """What one attempt asks of the agent."""

    run: str
    number: int
    prompt: str | None  # `None`: the command's own arguments and stdin hold the prompt
    resume: str | None = None  # the session to go on in; `prompt` is then a request to continue
    adopt: str | None = None  # the handle of this very attempt, begun by a gateway that has since died
    environment: Mapping[str, str] = MappingProxyType({})  # a fallback's variables, over the agent's own
    model: str | None = None  # a fallback's model, in place of the agent's own
    used: Usage = Usage()  # by the run's earlier attempts


class Stop(NamedTuple):
    """End the attempt and return once nothing of it runs any more."""

    finished: bool = False  # its turn is over and only its exit is missing, so its answer is to be printed


class AbortDescendant(NamedTuple):
    descendant: str


class Outcome(Enum):
    ENDED = auto()  # by itself or on order; the observations say how
    NOT_STARTED = auto()
    LOST = auto()  # it went away mid-run, and what became of its work is not known
    CRASHED = auto()  # its gateway died, nothing of it runs any more, and its session can go on
    CRASHED_IDLE = auto()  # likewise, but the agent was still starting up, so it has done nothing


class Exit(NamedTuple):
    """How an attempt's agent left."""

    outcome: Outcome = Outcome.ENDED
    code: int | None = None  # as a shell gives it: 128 + a signal, 127 if not found, 126 if not runnable
    stderr: str = ""  # the raw tail, a few kilobytes; the record redacts and cuts it
    detail: str = ""  # why it was not started or was lost, or a note to add to a failure's detail


class Link(Protocol):
    """The supervisor, as an agent sees it during one attempt."""

    @property
    def earlier_answer(self) -> str:
        """What earlier attempts wrote of this answer before the output limit. Print it before the rest.

        It becomes empty once this attempt calls a tool, so read it when the turn ends.
        """

    @property
    def failure(self) -> Failure | None:
        """The run's own, redacted, once the run has ended."""

    def would_go_on(self, report: FailureReported | None) -> bool:
        """Whether another attempt would follow if the agent made this last report and left now."""

    def observe(self, observation: Observation) -> None: ...

    async def order(self) -> Stop | AbortDescendant:
        """Wait for the next order. None follows a `Stop`."""

    async def commit(self, handle: str) -> None:
        """Make `handle` durable. Call it before the prompt leaves, so that a crash never repeats one."""


class Agent(Protocol):
    @property
    def traits(self) -> Traits: ...

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        """Carry out one attempt and tear down all that it started.

        Cancelling this coroutine means letting go: processes are killed, while a server's session is
        left running for another gateway to adopt.
        """
