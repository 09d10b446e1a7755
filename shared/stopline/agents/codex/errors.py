"""Codex's words for a provider's failure (taken from 0.177.4)."""

from stopline.patterns import compiled
from stopline.runs import observations as seen

NOTICE = r"(?s)Reconnecting\.\.\. [^(]{0,40}(?:\((.*)\))?"
# Anchored, because the provider's own words follow.
STATUS = r"(?:unexpected status|exceeded retry limit, last status:) ([45]\d\d)\b"
# A proxy may refuse a WebSocket with any status, and Codex then goes on to HTTP.
HANDSHAKE = r", url: wss?://"
OPENAIS_401 = (
    r"(?s)unexpected status 401\b.*, url: wss://(?:api\.openai|chatgpt)\.com/"  # holds over HTTP too
)
OUTPUT_LIMIT = r"(?:stream [\w ]{1,40}: )?Incomplete response returned, reason: max_output_tokens"
# What it gives as the answer of a review for which the model wrote nothing.
NO_REVIEW = (
    "Review was interrupted. Please re-run /review and wait for it to complete.",
    "Reviewer failed to output a response.",
)
EMPTY_REVIEW = seen.FailureReported({"message": "the model gave an empty response in place of a review"})
# How its own sentences begin.
SENTENCES = (
    STATUS,
    r"stream disconnected before completion: ",
    r"Incomplete response returned, reason: ",
    r"You['\u2019]ve hit your usage limit",
    r"Quota exceeded\. Check your plan",
    r"Codex ran out of room in the model['\u2019]s context window",
    r"Selected model is at capacity",
    r"We['\u2019]re currently experiencing high demand",
    r"To use Codex with your ChatGPT plan, upgrade",
    r"Your workspace is out of credits",
    r"You hit your spend cap",
    r"Your access token could not be refreshed",
)


def failure_in(message: str) -> seen.FailureReported:
    return seen.FailureReported({"message": message}, status=_status(message))


def retry_notice_in(message: str) -> seen.FailureReported | None:
    if not (notice := compiled(NOTICE).fullmatch(message)):
        return None
    reason = notice[1] or message
    falls_back = compiled(HANDSHAKE).search(reason) and not compiled(OPENAIS_401).match(reason)
    status = None if falls_back else _status(reason)
    return seen.FailureReported({"type": "retry", "message": reason}, seen.Source.RETRY_NOTICE, status)


def is_output_limit(message: str) -> bool:
    return bool(compiled(OUTPUT_LIMIT).match(message))


def own_sentence(line: str) -> str | None:
    """The error on a line that Codex itself marks and words as one."""
    found = compiled(f"(?:■|ERROR:) ((?:{'|'.join(SENTENCES)}).*)").fullmatch(line)
    return found[1] if found else None


def _status(message: str) -> int | None:
    found = compiled(STATUS).match(message)
    return int(found[1]) if found else None
