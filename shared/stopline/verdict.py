"""The words in which stopline describes a failure."""

from dataclasses import asdict, dataclass
from enum import StrEnum


class Kind(StrEnum):
    """What went wrong at the provider."""

    AUTH = "auth"
    QUOTA = "quota"
    MODEL_NOT_FOUND = "model_not_found"
    CONTEXT_OVERFLOW = "context_overflow"
    INVALID_REQUEST = "invalid_request"
    CONTENT_FILTER = "content_filter"
    RATE_LIMIT = "rate_limit"
    OVERLOADED = "overloaded"
    SERVER_ERROR = "server_error"
    NETWORK = "network"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNKNOWN = "unknown"


class Evidence(StrEnum):
    """How sure the kind is. Only the first two may stop a run or take a retry away."""

    STRUCTURED = "structured"
    ESTABLISHED = "established"
    HINT = "hint"
    NONE = "none"

    @property
    def firm(self) -> bool:
        return self in (Evidence.STRUCTURED, Evidence.ESTABLISHED)


class Label(StrEnum):
    """Why a run failed, as scripts and alerts see it."""

    PROVIDER_AUTH = "provider-auth"
    PROVIDER_QUOTA_EXCEEDED = "provider-quota-exceeded"
    MODEL_NOT_FOUND = "model-not-found"
    CONTEXT_OVERFLOW = "context-overflow"
    PROVIDER_REJECTED_REQUEST = "provider-rejected-request"
    PROVIDER_RATE_LIMITED = "provider-rate-limited"
    PROVIDER_UNAVAILABLE = "provider-unavailable"
    UNCLASSIFIED = "unclassified"
    AGENT_FAILED = "agent-failed"
    AGENT_NOT_STARTED = "agent-not-started"
    AGENT_LOOPED = "agent-looped"
    VERIFY_FAILED = "verify-failed"
    OVER_BUDGET = "over-budget"
    PERMISSION_DENIED = "permission-denied"
    TIMED_OUT = "timed-out"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


LABELS = {
    Kind.AUTH: Label.PROVIDER_AUTH,
    Kind.QUOTA: Label.PROVIDER_QUOTA_EXCEEDED,
    Kind.MODEL_NOT_FOUND: Label.MODEL_NOT_FOUND,
    Kind.CONTEXT_OVERFLOW: Label.CONTEXT_OVERFLOW,
    Kind.INVALID_REQUEST: Label.PROVIDER_REJECTED_REQUEST,
    Kind.CONTENT_FILTER: Label.PROVIDER_REJECTED_REQUEST,
    Kind.RATE_LIMIT: Label.PROVIDER_RATE_LIMITED,
    Kind.OVERLOADED: Label.PROVIDER_UNAVAILABLE,
    Kind.SERVER_ERROR: Label.PROVIDER_UNAVAILABLE,
    Kind.NETWORK: Label.PROVIDER_UNAVAILABLE,
    Kind.TRUNCATED: Label.PROVIDER_UNAVAILABLE,
    Kind.EMPTY: Label.PROVIDER_UNAVAILABLE,
    Kind.UNKNOWN: Label.UNCLASSIFIED,
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """What one failure report means for the run or request that met it."""

    kind: Kind
    evidence: Evidence
    stop: bool  # end the run now, even though the agent would go on retrying
    retryable: bool  # the same request could succeed within minutes
    retry_after: float | None  # seconds
    detail: str

    @property
    def label(self) -> Label:
        return LABELS[self.kind]

    def as_json(self) -> dict[str, object]:
        """The verdict as `stopline classify` and `/v1/classify` give it."""
        return {"label": self.label, **asdict(self)}
