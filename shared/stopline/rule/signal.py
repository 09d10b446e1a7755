"""What a payload says, free of its envelopes and before anything is concluded from it."""

from typing import NamedTuple


class TerminalSignal(NamedTuple):
    status: int | None = None  # the HTTP error status
    status_is_quoted: bool = False  # it was read from a sentence, not from a field
    codes: tuple[str, ...] = ()  # error codes, types and names, outermost first
    messages: tuple[str, ...] = ()
    page_title: str = ""  # of an HTML page: it is shown to people, but is no evidence
    retry_after: float | None = None  # the announced wait, in seconds
    limit_names: tuple[str, ...] = ()  # Google's names for the limits that were hit
    limit_is_zero: bool = False
    is_retryable: bool | None = None  # the agent's own opinion
    retry_reason: str | None = None  # of a retry notice
    notice_text: "TerminalSignal | None" = None  # set on a retry notice: what its text says, kept apart
    invites_retry: bool = False  # a header or a field says so, or a 5xx or 429 inside another status
