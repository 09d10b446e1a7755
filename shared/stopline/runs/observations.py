"""What a dialect can say it saw. Observations state facts; the policy draws the conclusions.

`descendant` names the subagent session that an observation is about, and is `None` for the root.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from stopline.runs.record import ToolState, Usage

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
    """The model produced something. `text` is set when it is a piece of the root's answer.

    A blank piece belongs to the answer, but is no sign of life. Other empty or blank deltas are not told.
    """

    text: str = ""
    descendant: str | None = None


class ToolStarted(NamedTuple):
    call: str
    subagent: bool = False
    descendant: str | None = None
    name: str = ""
    input: str = ""  # for people: the command, the path, or else compact JSON. The record redacts and cuts it
    input_hash: int | None = None  # of the whole input; `None` where the agent hides some of it
    may_run_long: bool = False  # a shell command or a wait for subagents, which has no default time limit


class ToolEnded(NamedTuple):
    call: str
    descendant: str | None = None
    state: ToolState = ToolState.SUCCEEDED
    result_hash: int | None = None  # of the whole result, less the ids and timings that the agent adds


class UsageReported(NamedTuple):
    """What one ended response used, be it the root's or a subagent's. Told again, it replaces itself.

    With no `response` it is the total of this attempt alone, and overrules their sum where it has a figure.
    """

    usage: Usage
    response: str | None = None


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
    tapped: bool = False  # seen on the wire, so perhaps a side request's


class PermissionRefused(NamedTuple):
    """The root was refused a tool. It is the run's failure only if the turn then never finishes."""

    detail: str


class LoopReported(NamedTuple):
    """The agent's own guard has ended a loop before ours would have."""

    detail: str


class DescendantStarted(NamedTuple):
    descendant: str
    title: str = ""


class DescendantEnded(NamedTuple):
    descendant: str
    failed: bool = False


class TurnStarted(NamedTuple):
    """The agent has begun anew, as when a wrapper runs it twice. An earlier turn is not the last."""


class TurnFinished(NamedTuple):
    """The dialect's own sign of a finished turn. It overrules earlier failures: the agent recovered.

    `answer` is `None` where an empty one is no fault, as for a text command that printed nothing.
    """

    answer: str | None
    answer_cut: bool = False  # the dialect kept only the start of a very long answer
    ended_empty: bool = False  # after a tool, the provider's last response held no text and no tool call


class OutputLimitReached(NamedTuple):
    """The turn ended because its last response ran into the model's limit on output."""

    answer: str  # as far as it got in this attempt


class TurnFailed(NamedTuple):
    """The agent ended its turn in failure. The provider is to blame only if a report says so."""

    detail: str = ""  # the agent's own reason, such as a turn limit
    stated: str | None = None  # free text left where the answer would be; nothing decides on it


Observation: TypeAlias = (
    SessionKnown
    | Progress
    | ToolStarted
    | ToolEnded
    | UsageReported
    | WaitStarted
    | WaitEnded
    | FailureReported
    | StepCut
    | StepFinished
    | PermissionRefused
    | LoopReported
    | DescendantStarted
    | DescendantEnded
    | TurnStarted
    | TurnFinished
    | OutputLimitReached
    | TurnFailed
)
Observe: TypeAlias = Callable[[Observation], None]
