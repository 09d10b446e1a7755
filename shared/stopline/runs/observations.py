"""What a dialect can say it saw. Observations state facts; the policy draws the conclusions.

`descendant` names the subagent session that an observation is about, and is `None` for the root.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeAlias

MAX_ANSWER = 1 << 20  # characters, in the record and in each attempt's live answer; printing is never cut


class Source(StrEnum):
    """How a failure report reached us, which bounds what it may do to a run."""

    ERROR = "error"  # the agent's last word on a request: it will not try again
    RETRY_NOTICE = "retry_notice"  # the agent says that it will try again
    WARNING = "warning"  # may be shrugged off: it only labels a failure that has no better cause
    TAP = "tap"  # seen on the provider's wire, not reported by the agent


class SessionKnown(NamedTuple):
    """The agent has a session that a later attempt can resume."""

    session: str


class Progress(NamedTuple):
    """The model produced something. `text` is set when it is a piece of the root's answer."""

    text: str = ""
    descendant: str | None = None


class ToolStarted(NamedTuple):
    call: str
    subagent: bool = False
    descendant: str | None = None


class ToolEnded(NamedTuple):
    call: str
    descendant: str | None = None


class WaitStarted(NamedTuple):
    """The agent waits for something that is neither its provider nor a tool: a hook, a timer, its caller."""

    name: str


class WaitEnded(NamedTuple):
    name: str


class FailureReported(NamedTuple):
    """A payload for the classifier. Never the model's answer or a tool's output."""

    payload: object
    source: Source = Source.ERROR
    status: int | None = None
    headers: Mapping[str, str] | None = None
    descendant: str | None = None


class StepCut(NamedTuple):
    """A model response ended without its wire's ending."""

    descendant: str | None = None


class StepFinished(NamedTuple):
    """A model response ended properly, so the provider works. The tap reports these too."""

    descendant: str | None = None


class PermissionRefused(NamedTuple):
    """The root was refused a tool. It is the run's failure only if the turn then never finishes."""

    detail: str


class DescendantStarted(NamedTuple):
    descendant: str
    title: str = ""


class DescendantEnded(NamedTuple):
    descendant: str
    failed: bool = False


class TurnFinished(NamedTuple):
    """The dialect's own sign of a finished turn. It overrules earlier failures: the agent recovered.

    `answer` is `None` where an empty one is no fault, as for a text command that printed nothing.
    """

    answer: str | None
    answer_cut: bool = False  # the dialect kept only the start of a very long answer


class TurnFailed(NamedTuple):
    """The agent ended its turn in failure. The provider is to blame only if a report says so."""

    detail: str = ""  # the agent's own reason, such as a turn limit
    stated: str | None = None  # free text left where the answer would be; nothing decides on it


Observation: TypeAlias = (
    SessionKnown
    | Progress
    | ToolStarted
    | ToolEnded
    | WaitStarted
    | WaitEnded
    | FailureReported
    | StepCut
    | StepFinished
    | PermissionRefused
    | DescendantStarted
    | DescendantEnded
    | TurnFinished
    | TurnFailed
)
Observe: TypeAlias = Callable[[Observation], None]
