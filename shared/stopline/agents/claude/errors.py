"""Claude Code's own words for a provider's failure, as reports for the classifier."""

from contextlib import suppress
from datetime import datetime

from stopline.agents.dialect import Event, sole_message
from stopline.json_values import number_at, object_at, status_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen

OVERFLOWS = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")

# The sentences come from the binary of 2.1.358, its error reference, and reports about older versions.
_AFTER_API_ERROR = (
    r"Rate limit reached|Overloaded|Repeated 529 Overloaded errors|Request rejected \(429\)"
    r"|Server is temporarily limiting requests|Request timed out|Request was aborted|terminated"
    r"|Connection (?:error|refused|dropped|closed before the response finished)|Unable to connect to API"
    r"|Can't reach the API server|No response from API[\w -]{0,40}|Stream idle timeout[\w -]{0,40}"
    r"|(?:Connection (?:lost|closed)|Server error|Your computer went to sleep) mid-response"
    r"|Response stalled mid-stream|(?:The response|Part of the response|Your computer) [\w ]{1,60}"
    r"(?=\. (?:Try again|The response above may be incomplete)\.)|API returned an empty or malformed response"
    r"|Claude's response exceeded the \d+ output token maximum|The model has reached its context window limit"
    r"|Usage credits (?:required for 1M context|ran out before the response was finished)"
    r"|Output blocked by content filtering policy|[\w. ]{1,30}'s safeguards flagged this message"
    r"|Claude Code is unable to respond to this request, which appears to violate our Usage Policy"
    r"|Could not resolve authentication method|AWS (?:credentials expired or invalid|authentication failed)"
)
_BEFORE_ADVICE = (
    r"Invalid API key|Invalid auth token|Not logged in|Login expired|OAuth token (?:has expired|revoked)"
    r"|Your apiKeyHelper script is failing|Your organization has disabled [\w ]{1,60}"
    r"|You've (?:hit|reached) your [\w' .-]{0,40}limit|You're out of (?:usage credits|extra usage)"
    r"|Your org is out of usage|Your seat type doesn't include [\w ]{1,30}"
    r"|Credit balance (?:is )?too low|Prompt is too long"
)
_WHOLE_LINES = (
    r"Credit balance is too low|Prompt is too long|Request timed out|Claude AI usage limit reached\|\d+"
    r"|Your usage allocation has been disabled by your admin.*|Your group's usage limit is set to \$0.*"
    r"|This service is disabled for your org\b.*|There's an issue with the selected model \(.*"
    r"|Failed to authenticate(?:\. API Error: |: OAuth session expired).*"
    r"|Request timed out\. Check your internet connection and proxy settings"
    r"|Claude Opus is not available with the Claude Pro plan\. If you have updated .*"
)
# Enough where the exit code or an event says that the turn failed. Other text is only its stated cause.
ERROR_START = (
    rf"API Error: |{_BEFORE_ADVICE}|{_WHOLE_LINES}|Failed to authenticate\b|Claude AI usage limit reached"
    r"|There's an issue with the selected model"
)
# Where nothing else says so, the line must be Claude's to its end, since an answer may begin in the same way.
_ERROR_LINE = (
    rf"(?:Please run /login · )?API Error: (?:[45]\d\d\b.*|\{{\"type\": ?\"error\".*"
    rf"|(?:{_AFTER_API_ERROR})(?:(?:[.:]| [·(—]).*)?)|(?:{_BEFORE_ADVICE}) [·∙] .*|{_WHOLE_LINES}"
)


def is_own_error(text: str) -> bool:
    return compiled(ERROR_START).match(text) is not None


def in_plain_output(output: str, code: int | None) -> seen.FailureReported | None:
    """The failure that Claude's text output reports, if it is nothing but that."""
    line = sole_message(output)
    if not (compiled(_ERROR_LINE).fullmatch(line) if code == 0 else is_own_error(line)):
        return None
    status = compiled(r"API Error: ([45]\d\d)\b").search(line)
    return seen.FailureReported({"message": line}, status=int(status[1]) if status else None)


def retry_notice(event: Event) -> seen.FailureReported:
    status, code = status_at(event, "error_status"), text_at(event, "error")
    if status is None and code == "authentication_failed":  # so it may refresh its token once
        status = 401
    notice: Event = {"type": "retry", "code": code}
    if status is None and code == "unknown":
        notice.update(code="ConnectionError", message="no whole response came from the provider")
    else:
        notice["message"] = f"Claude Code got {f'HTTP {status}' if status else 'an error'}, {code}"
    if delay := number_at(event, "retry_delay_ms"):
        notice["retry_after"] = delay / 1000
    return seen.FailureReported(notice, seen.Source.RETRY_NOTICE, status)


def failure_report(event: Event, cause: Event, reset: Event) -> seen.FailureReported:
    """`cause` is the message that Claude wrote in place of the model's, with its text as `result`.

    The text of `event` counts only where Claude marks it as its own, for the model may have written it.
    """
    text = text_at(event, "result")
    own = event.get("error") or event.get("terminal_reason") in ("api_error", *OVERFLOWS)
    message = text_at(cause, "result") or (text if own or is_own_error(text) else "")
    code = text_at(cause or event, "error")
    if event.get("terminal_reason") in OVERFLOWS or "reached its context window limit" in message:
        code = "prompt_too_long"
    elif event.get("stop_reason") == "refusal":
        code = "content_filter"
    payload = {"code": code, "type": text_at(event, "api_error_type"), "message": message}
    status = status_at(event, "api_error_status") or status_at(cause, "api_error_status")
    limited = status == 429 or code == "rate_limit"
    return seen.FailureReported(payload | reset if limited else payload, status=status)


def at_the_output_limit(cause: Event) -> bool:
    """The same code also stands for a full context window, which a resume would not mend."""
    return cause.get("error") == "max_output_tokens" and "context window" not in text_at(cause, "result")


def plan_reset(event: Event) -> Event:
    """When a spent plan resets: by Claude's clock if it gives that, so a saved log reads as it ran."""
    limit = object_at(event, "rate_limit_info")
    resets_at = number_at(limit, "resetsAt")
    if limit.get("status") != "rejected" or not resets_at or limit.get("isUsingOverage"):
        return {}
    now = written_at(event)
    return {"resets_at": resets_at} if now is None else {"retry_after": max(resets_at - now, 0)}


def written_at(event: Event) -> float | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(text_at(event, "written_at")).timestamp()
    return None
