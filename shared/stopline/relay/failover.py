"""What to do after a failed try. The verdict says what the failure means; this only acts on it."""

import random
from collections.abc import Sequence

from stopline.relay.replies import FailedTry
from stopline.relay.upstream import Upstream
from stopline.verdict import Kind, Label, Verdict

BACKOFF_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 5.0  # a longer wait is the caller's to decide on
RETRY_WINDOW_SECONDS = 60.0


def retry_wait(verdict: Verdict, retries: int, elapsed: float) -> float | None:
    """How long to wait before asking the same upstream again, or None not to."""
    backoff = min(BACKOFF_SECONDS * 2**retries, LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
    wait = max(backoff, verdict.retry_after or 0)
    brief = wait <= LONGEST_WAIT_SECONDS and elapsed + wait <= RETRY_WINDOW_SECONDS
    return wait if verdict.retryable and brief else None


def blames_request(verdict: Verdict) -> bool:
    """Another upstream would reject it too, or should not be used to get round a refusal."""
    rejected = verdict.label in (Label.PROVIDER_REJECTED_REQUEST, Label.CONTEXT_OVERFLOW)
    return rejected and not verdict.retryable


def blames_key(verdict: Verdict) -> bool:
    """The upstream will turn this key away again, so its fallbacks had better be asked first."""
    return verdict.stop and verdict.kind in (Kind.AUTH, Kind.QUOTA)


def most_useful(failures: Sequence[FailedTry], asked: Upstream) -> FailedTry:
    """The failure to show the caller when every try has failed.

    A provider's own words come first, and among them one that invites a retry. A fallback's bad key
    or missing model comes last: the caller would take it for its own, and give up a run for it.
    """

    def rank(failed: FailedTry) -> tuple[bool, bool, bool, bool]:
        own, retryable = failed.transfer.upstream is asked, failed.verdict.retryable
        rejected = own and blames_request(failed.verdict)
        return rejected, failed.from_provider and (own or retryable), retryable, own

    return max(reversed(failures), key=rank)


def is_hopeless(failures: Sequence[FailedTry]) -> bool:
    """Whether the last word of every upstream was firm evidence that no retry can help."""
    last = {failed.transfer.upstream.name: failed.verdict for failed in failures}
    return all(verdict.evidence.firm and not verdict.retryable for verdict in last.values())
