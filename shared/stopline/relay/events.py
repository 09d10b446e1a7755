"""Relay events: what the journal, SSE, metrics and the dashboard learn from the relay.

They hold no prompt, answer, key, path or model name.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from stopline.verdict import Verdict


class Outcome(StrEnum):
    """How a request ended for its caller."""

    SUCCEEDED = "succeeded"  # a whole answer, perhaps after retries or from a fallback
    FAILED = "failed"  # an HTTP error, with no content sent
    CUT = "cut"  # the stream broke after it had begun
    CANCELLED = "cancelled"  # the caller left or stopped reading, or the relay shut down
    PASSED = "passed"  # not one of the four wires, so passed through unread
    REFUSED = "refused"  # never sent on: no access, a bad path, or past a limit


class Remedy(StrEnum):
    """What the relay did about a failure."""

    RETRY = "retry"  # asked the same upstream again
    FALLBACK = "fallback"  # asked the next upstream
    ERROR = "error"  # gave the caller an HTTP error
    CUT = "cut"  # sent an error frame and aborted the caller's stream


class RequestEnded(NamedTuple):
    """One for every request. Counted in metrics, and too frequent to journal."""

    upstream: str  # the one that the caller named
    outcome: Outcome
    first_content_seconds: float | None = None  # from the request's arrival, retries included


class UpstreamFailed(NamedTuple):
    """One for every failed try, whether or not the caller noticed."""

    upstream: str  # the one that failed
    verdict: Verdict  # its detail is redacted
    remedy: Remedy
    status: int | None = None  # the upstream's HTTP status, if it sent one
    fallback: str | None = None  # the upstream that was asked next


class UpstreamRecovered(NamedTuple):
    """An upstream gave a whole answer, its first since it last failed or the relay started."""

    upstream: str


RelayEvent: TypeAlias = RequestEnded | UpstreamFailed | UpstreamRecovered
Emit: TypeAlias = Callable[[RelayEvent], None]
