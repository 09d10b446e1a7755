"""The one seam between the supervisor and any agent, be it a process or a server."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from stopline.runs.observations import Observation


class Traits(NamedTuple):
    """What an agent lets us see, which sets the default limits."""

    inactivity: float | None = 15 * 60  # 60m where it reports only whole messages; none where nothing
    shows_tools: bool = True  # if not, a retry could run a tool twice, so there is none unless asked for
    stoppable_descendants: bool = False  # it obeys `AbortDescendant`
    adoptable: bool = False  # its work outlives a gateway, so another can take the run over


class Turn(NamedTuple):
    """What one attempt asks of the agent."""

    run: str
    number: int
    prompt: str | None  # `None`: the command's own arguments and stdin hold the prompt
    resume: str | None = None  # the session to go on in; `prompt` is then a request to continue
    adopt: str | None = None  # the handle of this very attempt, begun by a gateway that has since died


class Stop(NamedTuple):
    """End the attempt and return once nothing of it runs any more."""


class AbortDescendant(NamedTuple):
    descendant: str


class Outcome(Enum):
    ENDED = auto()  # by itself or on order; the observations say how
    NOT_STARTED = auto()
    LOST = auto()  # it went away mid-run, and what became of its work is not known


class Exit(NamedTuple):
    """How an attempt's agent left."""

    outcome: Outcome = Outcome.ENDED
    code: int | None = None  # as a shell gives it: 128 + a signal, 127 if not found, 126 if not runnable
    stderr: str = ""  # the raw tail, a few kilobytes; the record redacts and cuts it
    detail: str = ""  # why it was not started or was lost, or a remark to add to a failure's detail


class Link(Protocol):
    """The supervisor, as an agent sees it during one attempt."""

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
