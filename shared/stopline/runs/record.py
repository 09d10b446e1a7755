"""The record of a run: the contract that both surfaces produce.

These are plain dataclasses so that the action starts fast; the gateway hands them to pydantic.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from stopline.verdict import Evidence, Kind, Label

CONTRACT = "1.1.0"
MAX_TOOL_CALLS = 200


class Surface(StrEnum):
    ACTION = "action"
    GATEWAY = "gateway"


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)


class EndedBy(StrEnum):
    AGENT = "agent"
    VERDICT = "verdict"
    LIMIT = "limit"
    CANCEL = "cancel"


class Decision(StrEnum):
    WAIT = "wait"  # leave the agent to recover
    STOP = "stop"  # firm evidence, or a cancel: no further attempt
    RETRY = "retry"  # again, from the start
    RESUME = "resume"  # again, in the same session
    RESTART = "restart"  # again, in a fresh session, after an overflow
    FALL_BACK = "fall_back"  # again, with another key, model or agent
    GIVE_UP = "give_up"  # not retryable, not safe to retry, or out of attempts or time
    ABORT_DESCENDANT = "abort_descendant"
    DONE = "done"


class Reason(StrEnum):
    """Why an attempt was made."""

    START = "start"
    FAILURE = "failure"  # the provider failed in a way that can pass
    DOUBT = "doubt"  # its failure looked final, but the run had been working
    ANNOUNCED_WAIT = "announced_wait"
    STALL = "stall"
    OUTPUT_LIMIT = "output_limit"
    LOOP = "loop"
    TOOL_TIMEOUT = "tool_timeout"
    VERIFY = "verify"
    OVERFLOW = "overflow"
    FALLBACK = "fallback"
    INTERRUPTED = "interrupted"  # by a crash or a restart of the gateway
    CONTINUED = "continued"  # from where an earlier run stopped
    FOLLOW_UP = "follow_up"  # a new prompt in an earlier run's session


class ToolState(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"  # it was not allowed to run
    INTERRUPTED = "interrupted"


class DescendantState(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    UNKNOWN = "unknown"  # it failed or was cut short, so its work may be partly done


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a run, an attempt or a descendant failed."""

    label: Label | str  # a later minor version of the contract may add labels and kinds
    kind: Kind | str | None
    evidence: Evidence
    stop: bool
    retryable: bool
    retry_after: float | None
    detail: str
    agent_stated: str | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    """What is unknown is `None`. `input_tokens` includes the cached ones, and `output_tokens` reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None  # only as an agent reports it

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)


@dataclass(frozen=True, slots=True)
class ToolCall:
    number: int  # from 1, through the whole run
    name: str
    input: str  # one line
    state: ToolState
    attempt: int
    started_at: datetime
    seconds: float | None = None
    descendant: str | None = None


@dataclass(frozen=True, slots=True)
class ToolCounts:
    """Of all the run's calls. Those that are in `total` alone are still running."""

    total: int = 0
    succeeded: int = 0
    failed: int = 0
    refused: int = 0
    interrupted: int = 0


@dataclass(frozen=True, slots=True)
class Choice:
    """What an attempt used in place of the run's own key, model or agent."""

    env: str | None = None  # as it was given: the names of variables, never their values
    model: str | None = None
    agent: str | None = None


@dataclass(frozen=True, slots=True)
class Attempt:
    number: int
    started_at: datetime
    ended_at: datetime | None = None
    exit_code: int | None = None
    stderr: str = ""
    failure: Failure | None = None
    decision: Decision | None = None
    wait: float | None = None  # seconds until the next attempt
    session: str | None = None  # the agent's own session
    handle: str | None = None  # what another gateway needs to adopt this attempt
    reason: Reason | str | None = None  # why it was made
    changed: Choice | None = None
    next_reason: Reason | str | None = None  # why the next one is made, if one is
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class Descendant:
    id: str
    title: str = ""
    state: DescendantState = DescendantState.RUNNING
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Origin:
    """The CI job that ran the action."""

    repository: str | None = None
    job_url: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One run, as it stands."""

    contract: str = CONTRACT
    id: str
    surface: Surface
    agent: str
    state: State = State.QUEUED
    ended_by: EndedBy | None = None
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    prompt: str | None = None  # its start, redacted
    answer: str | None = None
    answer_cut: bool = False
    tools_ran: bool = False  # also true where we cannot see whether any did
    failure: Failure | None = None
    advice: str | None = None  # what to do next
    attempts: tuple[Attempt, ...] = ()
    descendants: tuple[Descendant, ...] = ()
    origin: Origin | None = None
    tool_calls: tuple[ToolCall, ...] = ()  # the last ones
    tool_counts: ToolCounts = ToolCounts()
    usage: Usage = Usage()
    resets_at: datetime | None = None  # when the provider said that its limit ends
    parent: str | None = None  # the run that this one resumes, follows up or repeats
    caller: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def session(self) -> str | None:
        """The last session of the run's own agent, as against a fallback's."""
        own = (a for a in reversed(self.attempts) if not (a.changed and a.changed.agent))
        return next((attempt.session for attempt in own if attempt.session), None)

    @property
    def attempt_count(self) -> int:
        """A long outage makes more attempts than are listed."""
        return self.attempts[-1].number if self.attempts else 0

    @property
    def rescued(self) -> bool:
        return self.state is State.SUCCEEDED and len(self.attempts) > 1
