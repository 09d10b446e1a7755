"""What `GET /v1/summary` takes and gives."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from stopline.relay.health import Availability
from stopline_gateway.api.agents import HeldQueue
from stopline_gateway.api.routing import Input
from stopline_gateway.journal.windows import Window
from stopline_gateway.relay.report import RequestCounts


class SummaryQuery(Input):
    window: Window | None = Field(None, description="By default 24h, or 1h while nothing is older than that.")


class HealthLevel(StrEnum):
    FAILING = "failing"
    DEGRADED = "degraded"
    HEALTHY = "healthy"
    IDLE = "idle"


@dataclass(slots=True, kw_only=True)
class EndedRuns:
    """Runs, by how they ended."""

    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0


@dataclass(slots=True, kw_only=True)
class Bucket(EndedRuns):
    start: datetime


@dataclass(slots=True, kw_only=True)
class RunTotals(EndedRuns):
    """The runs that ended in the window, and the tokens that their agents reported."""

    rescued: int = 0  # of those that succeeded
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(slots=True, kw_only=True)
class Runs(RunTotals):
    """Those that ended in the window, and those that are active now."""

    queued: int = 0
    running: int = 0


@dataclass(slots=True, kw_only=True)
class LabelCount:
    label: str
    count: int


@dataclass(slots=True, kw_only=True)
class CallerSummary(RunTotals):
    name: str


@dataclass(slots=True, kw_only=True)
class AgentSummary(Runs):
    name: str
    surface: str
    model: str | None
    health: HealthLevel
    last_label: str | None
    last_failed_at: datetime | None
    paused_at: datetime | None
    held: HeldQueue | None
    buckets: list[EndedRuns]


@dataclass(slots=True, kw_only=True)
class Remedies:
    """An upstream's failed tries, by what the relay did next."""

    retries: int = 0
    fallbacks: int = 0
    errors: int = 0  # the caller saw these, as an HTTP error or a cut stream


@dataclass(slots=True, kw_only=True)
class UpstreamSummary(Remedies):
    name: str
    fallback: list[str]
    health: HealthLevel
    state: Availability
    requests: RequestCounts
    last_label: str | None = None
    last_failed_at: datetime | None = None
    buckets: list[Remedies]


@dataclass(slots=True, kw_only=True)
class Alarm:
    """An agent or upstream that needs a person. An agent that cannot take runs has no label."""

    subject: Literal["agent", "upstream"]
    name: str
    surface: str | None = None
    repository: str | None = None  # each has its own alarms
    key: str | None = None  # this and the model: the part of an upstream that fails, if not all of it
    model: str | None = None
    detail: str
    label: str | None = None
    stop: bool = False
    count: int = 0  # runs or requests that failed with this label, from `since` on
    since: datetime | None = None
    resets_at: datetime | None = None
    advice: str | None = None
    run: str | None = None  # the latest of those runs


@dataclass(slots=True, kw_only=True)
class Summary:
    """Every list named `buckets` follows the top one, whose periods start at multiples of `step` seconds.

    The first period starts at `since`, and the last is under way.
    """

    window: Window
    since: datetime
    step: int
    alarms: list[Alarm]
    runs: Runs
    buckets: list[Bucket]
    labels: list[LabelCount]
    agents: list[AgentSummary]
    callers: list[CallerSummary]
    upstreams: list[UpstreamSummary]
