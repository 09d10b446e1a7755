"""The record of a run: the contract that both surfaces produce.

These are plain dataclasses so that the action starts fast; the gateway hands them to pydantic.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from stopline.verdict import Evidence, Kind, Label

CONTRACT = "1.0.0"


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
    RESUME = "resume"  # again, in the same session, because a tool has run
    RESTART = "restart"  # again, in a fresh session, after an overflow
    GIVE_UP = "give_up"  # not retryable, not safe to retry, or out of attempts or time
    ABORT_DESCENDANT = "abort_descendant"
    DONE = "done"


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
