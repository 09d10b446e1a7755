"""Relay events: what the journal, metrics and the dashboard learn from the relay.

They hold no prompt, answer, key or path.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from stopline.verdict import Verdict
from stopline.wires.tokens import Tokens


class RequestOutcome(StrEnum):
    """What the caller got."""

    SUCCEEDED = "succeeded"  # a whole answer, perhaps after retries or from a fallback
    FAILED = "failed"  # an HTTP error, with no content sent
    CUT = "cut"  # the stream broke after it had begun
    GAVE_UP = "gave_up"  # the caller left while it waited for content
    CANCELLED = "cancelled"  # it left or stopped reading while content came, or the relay shut down
    PASSED = "passed"  # the provider's reply to what is not inference, such as a list of files
    REFUSED = "refused"  # never sent on: no access, a bad path, or past a limit


class Remedy(StrEnum):
    """What the relay did about a failure."""

    RETRY = "retry"  # asked the same upstream again, with the same key or the next
    FALLBACK = "fallback"  # asked the next upstream
    ERROR = "error"  # gave the caller an HTTP error
    CUT = "cut"  # sent an error frame and aborted the caller's stream
    NONE = "none"  # no caller was waiting: it had given up, or the try was a probe in the background


class TryEnded(NamedTuple):
    """One for every try, credited to the upstream that got it."""

    request: str
    upstream: str
    key: str  # a stored key's name, or "" for the caller's own
    model: str  # as it was sent. The caller chose this text
    caller: str
    started: float  # on the monotonic clock
    seconds: float
    status: int | None  # the upstream's HTTP status, if it sent one
    tokens: Tokens
    probe: bool = False
    verdict: Verdict | None = None  # if it failed; the detail is redacted
    remedy: Remedy | None = None
    fallback: str | None = None  # the upstream that was asked next
    callers_fault: bool = False  # its own key, headers or request
    in_background: bool = False  # a probe with a copy of the request, and so not among its tries


class RequestEnded(NamedTuple):
    """One for every request."""

    upstream: str  # the one that the caller named
    outcome: RequestOutcome
    id: str = ""
    caller: str = ""
    key: str = ""  # the stored key that it was meant for
    model: str = ""
    arrived: float = 0.0
    served_by: str | None = None
    first_content_seconds: float | None = None  # from the request's arrival, retries included
    tries: Sequence[TryEnded] = ()
    notes: Sequence[str] = ()  # why a choice was not tried
    shown: TryEnded | None = None  # the failure that the caller got

    @property
    def skipped(self) -> bool:
        """Whether its first try was not the one that it was meant for."""
        return bool(self.tries) and (self.tries[0].upstream, self.tries[0].key) != (self.upstream, self.key)

    @property
    def diverted(self) -> bool:
        return self.served_by is not None and self.served_by != self.upstream


class UpstreamRecovered(NamedTuple):
    """An upstream gave a whole answer, its first since it last failed or the relay started."""

    upstream: str


RelayEvent: TypeAlias = RequestEnded | TryEnded | UpstreamRecovered
Emit: TypeAlias = Callable[[RelayEvent], None]
