"""Claude Code's notices of its own retries. They give a status, and only its transcript has the words."""

from collections.abc import Callable

from stopline.agents.claude.errors import retry_notice
from stopline.agents.dialect import Event
from stopline.json_values import number_at
from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.runs import observations as seen
from stopline.verdict import Kind

RETRIES_ON_STATUS_ALONE = 2  # providers also send a quota's words by mistake, and these take two seconds
LONGEST_FIRST_BACKOFF_MS = 625  # a longer first wait comes from a `Retry-After`


class RetryNotices:
    def __init__(self) -> None:
        self.words_behind: Callable[[Event], str] = lambda _: ""  # the provider's, for a notice
        self._last: Event = {}
        self._will_pass = False  # the provider has said when

    def report(self, event: Event) -> seen.FailureReported:
        """The transcript lags behind the events, so the words are those of the failure before this one."""
        notice, earlier, self._last = retry_notice(event), self._last, event
        attempt = number_at(event, "attempt") or 0
        if attempt == 1:
            self._will_pass = (number_at(event, "retry_delay_ms") or 0) > LONGEST_FIRST_BACKOFF_MS
        repeated = notice.status is not None and notice.status == earlier.get("error_status")
        if self._will_pass or not repeated or attempt <= RETRIES_ON_STATUS_ALONE:
            return notice
        payload = {"message": self.words_behind(earlier)}
        return notice._replace(payload=payload) if _is_a_spent_quota(payload, notice.status) else notice


def _is_a_spent_quota(payload: Event, status: int | None) -> bool:
    """After any other error, Claude's next retry may yet succeed."""
    verdict = classify_provider_failure(terminal_signal_from_payload(payload, status=status))
    return verdict.kind is Kind.QUOTA and verdict.evidence.firm and bool(verdict.stop or verdict.retry_after)
