"""What `GET /v1/summary` takes and gives."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from stopline_gateway.api.routing import Input


class Window(StrEnum):
    HOUR = "1h"
    DAY = "24h"
    WEEK = "7d"
    MONTH = "30d"


class SummaryQuery(Input):
    window: Window | None = Field(None, description="By default 24h, or 1h while nothing is older than that.")


class Health(StrEnum):
    FAILING = "failing"
    DEGRADED = "degraded"
    HEALTHY = "healthy"
    IDLE = "idle"


@dataclass(slots=True, kw_only=True)
class Outcomes:
    """Runs, by how they ended."""

    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0


@dataclass(slots=True, kw_only=True)
class Remedies:
    """An upstream's failed tries, by what the relay did next."""

    retries: int = 0
    fallbacks: int = 0
    errors: int = 0  # the caller saw these, as an HTTP error or a cut stream


@dataclass(slots=True, kw_only=True)
class Bucket(Outcomes):
    start: datetime


@dataclass(slots=True, kw_only=True)
class Runs(Outcomes):
    """Those that ended in the window, and those that are active now."""

    queued: int = 0
    running: int = 0


@dataclass(slots=True, kw_only=True)
class LabelCount:
    label: str
    count: int


@dataclass(slots=True, kw_only=True)
class AgentSummary(Runs):
    name: str
    surface: str
    model: str | None
    health: Health
    last_label: str | None
    last_failed_at: datetime | None
    buckets: list[Outcomes]


@dataclass(slots=True, kw_only=True)
class UpstreamSummary(Remedies):
    name: str
    fallback: list[str]
    health: Health
    last_label: str | None
    last_failed_at: datetime | None
    buckets: list[Remedies]


@dataclass(slots=True, kw_only=True)
class Alarm:
    """An agent or upstream that needs a person. An agent that cannot take runs has no label."""

    subject: Literal["agent", "upstream"]
    name: str
    surface: str | None = None
    detail: str
    label: str | None = None
    stop: bool = False
    count: int = 0  # failures with this label, from `since` on
    since: datetime | None = None
    resets_at: datetime | None = None
    advice: str | None = None
    run: str | None = None  # the latest of those runs
    repository: str | None = None


@dataclass(slots=True, kw_only=True)
class Summary:
    """Every list named `buckets` has one entry for each `step` seconds from `since`."""

    window: Window
    since: datetime
    step: int
    alarms: list[Alarm]
    runs: Runs
    buckets: list[Bucket]
    labels: list[LabelCount]
    agents: list[AgentSummary]
    upstreams: list[UpstreamSummary]
