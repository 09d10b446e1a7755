"""Payload → signal: find the facts in whatever envelopes they came in."""

import time
from collections.abc import Callable, Container, Mapping
from typing import Any

from stopline.rule import exceptions, texts, waits
from stopline.rule.signal import TerminalSignal
from stopline.rule.tables import limits

DEEPEST_ENVELOPE = 24
MOST_VALUES = 256  # objects, arrays and texts read from one payload
MOST_MESSAGES = 8
_LONGEST_CODE = 100


def terminal_signal_from_payload(
    payload: object,
    *,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    now: float | None = None,
) -> TerminalSignal:
    """Read a failure report of any shape: parsed JSON, text, bytes or an exception. Never raises.

    `status` and `headers` are those of the HTTP response, if there was one. `now`, in seconds since
    the epoch, stands in for the clock where the payload names a point in time.
    """
    reader = _FactGatherer(time.time() if now is None else now)
    reader.status(status, 0)
    reader.headers(headers, 0)
    reader.envelope(payload, 0)
    return reader.signal()


class _FactGatherer:
    """Gathers facts, outermost first. A method for a field says whether its value had the right type."""

    def __init__(self, now: float, *, in_notice: bool = False) -> None:
        self._now = now
        self._in_notice = in_notice
        self._values_to_go = MOST_VALUES
        self._status: int | None = None
        self._codes: list[str] = []
        self._messages: list[str] = []
        self._page_title = ""
        self._waits: list[float] = []
        self._reset: float | None = None
        self._limit_names: list[str] = []
        self._limit_is_zero = False
        self._is_retryable: bool | None = None
        self._invites_retry = False
        self._retry_reason: str | None = None
        self._notice_text: _FactGatherer | None = None

    def signal(self) -> TerminalSignal:
        prose = texts.without_links("\n".join(map(texts.without_echo, self._messages)))
        quoted = None if self._status else texts.quoted_status(prose) or texts.quoted_status(self._page_title)
        return TerminalSignal(
            self._status or quoted,
            quoted is not None,
            tuple(self._codes),
            tuple(self._messages),
            self._page_title,
            max(self._waits) if self._waits else self._reset or self._wait_in(prose),
            tuple(self._limit_names),
            self._limit_is_zero,
            self._is_retryable,
            self._retry_reason,
            self._notice_text.signal() if self._notice_text else None,
            self._invites_retry,
        )

    def _wait_in(self, prose: str) -> float | None:
        if (seconds := waits.in_prose(prose)) is not None:
            return seconds
        seconds = waits.until_named_reset(prose, self._now)
        # A per-minute throttle may also mention when the day's allowance resets.
        if seconds and seconds > limits.BRIEF_WAIT and limits.SHORT_WINDOWS.kind(prose.lower()):
            return None
        return seconds

    def envelope(self, value: object, depth: int) -> bool:
        if depth > DEEPEST_ENVELOPE or self._values_to_go <= 0:
            return False
        self._values_to_go -= 1
        if isinstance(value, str):
            self._text(value, depth)
        elif isinstance(value, dict):
            self._object(value, depth)
        elif isinstance(value, bytes | bytearray | memoryview):
            self._text(bytes(value).decode(errors="replace"), depth)
        elif isinstance(value, list | tuple):
            for item in value[: self._values_to_go]:
                self.envelope(item, depth + 1)
        elif isinstance(value, BaseException):
            self._object(exceptions.as_fields(value), depth)
        elif isinstance(value, Mapping):
            self._object(dict(value), depth)
        else:
            return False
        return True

    def _text(self, text: str, depth: int) -> None:
        prose, inner, page_title = texts.split(text)
        if prose and len(self._messages) < MOST_MESSAGES and prose not in self._messages:
            self._messages.append(prose)
        self._page_title = self._page_title or page_title
        if inner:
            self.envelope(inner, depth + 1)

    def _object(self, fields: dict[Any, object], depth: int) -> None:
        if fields.get("type") == "retry":
            self._notice(fields, depth)
            return
        data = fields.get("data")
        if isinstance(data, dict):
            named = {"name"} if self.code(fields.get("name"), depth) else set()
            self._fields(fields, depth, skip=named | self._fields(data, depth + 1, skip=named))
        else:
            self._fields(fields, depth)

    def _fields(self, fields: dict[Any, object], depth: int, skip: Container[str] = ()) -> set[str]:
        # The table's order, not the payload's, says which of two statuses or codes comes first.
        return {
            key
            for key in sorted(filter(_FIELDS.__contains__, fields), key=_ORDER.__getitem__)
            if key not in skip and _FIELDS[key](self, fields[key], depth + 1)
        }

    def _notice(self, fields: dict[Any, object], depth: int) -> None:
        action = fields.get("action")
        if isinstance(action, dict) and isinstance(reason := action.get("reason"), str):
            self._retry_reason = reason[:_LONGEST_CODE]
        self._wait(waits.until(fields.get("next"), self._now))
        self._fields({key: fields.get(key) for key in ("statusCode", "status", "code", "retry_after")}, depth)
        if self._in_notice or self._notice_text:
            return
        self._notice_text = _FactGatherer(self._now, in_notice=True)
        self._notice_text.message(fields.get("message"), depth + 1)

    def status(self, value: object, _depth: int) -> bool:
        if not isinstance(value, int) or not 400 <= value <= 599:
            return False
        if self._status and (value == 429 or value >= 500):
            self._invites_retry = True
        self._status = self._status or int(value)
        return True

    def code(self, value: object, _depth: int) -> bool:
        if not isinstance(value, str) or not 0 < len(value) <= _LONGEST_CODE:
            return False
        if value not in self._codes:
            self._codes.append(value)
        return True

    def block_reason(self, value: object, depth: int) -> bool:
        return self.code(value, depth) and self.code("content_filter", depth)  # even for Gemini's "OTHER"

    def status_or_name(self, value: object, depth: int) -> bool:
        return self.status(value, depth) or (
            isinstance(value, str) and self.code(value.strip(_DIGITS), depth)
        )

    def status_or_code(self, value: object, depth: int) -> bool:
        if isinstance(value, str) and len(value) == 3 and value.isdecimal():
            value = int(value)  # Azure and LiteLLM quote the status
        elif isinstance(value, int) and 1000 <= value <= 9999:
            value = str(value)  # a provider's own number
        return self.status(value, depth) or self.code(value, depth)

    def message(self, value: object, depth: int) -> bool:
        if isinstance(value, dict):
            self.envelope(value, depth)
        return isinstance(value, str) and bool(value.strip()) and self.envelope(value, depth)

    def error(self, value: object, depth: int) -> bool:
        if isinstance(value, str) and value.isidentifier():
            self.code(value, depth)
        return self.envelope(value, depth)

    def data(self, value: object, depth: int) -> bool:
        return isinstance(value, str) and value.startswith("{") and self.envelope(value, depth)

    def headers(self, value: object, depth: int) -> bool:
        if not isinstance(value, Mapping) and not hasattr(value, "get_all"):  # urllib's are no mapping
            return False
        named = {name.lower(): text for name, text in value.items() if isinstance(name, str)}  # type: ignore[attr-defined]
        self._wait(waits.in_headers(named, self._now))
        self._invites_retry |= named.get("x-should-retry") == "true"
        if isinstance(aws_name := named.get("x-amzn-errortype") or named.get(":exception-type"), str):
            self.code(aws_name.partition(":")[0], depth)
        return True

    def wait(self, value: object, _depth: int) -> bool:
        return self._wait(waits.length(value, self._now))

    def wait_in_ms(self, value: object, _depth: int) -> bool:
        milliseconds = waits.number(value)
        return milliseconds is not None and self._wait(milliseconds / 1000)

    def _wait(self, seconds: float | None) -> bool:
        if seconds is not None:
            self._waits.append(seconds)
        return seconds is not None

    def reset(self, value: object, _depth: int) -> bool:
        self._reset = self._reset or waits.until(value, self._now)
        return self._reset is not None

    def limit_name(self, value: object, _depth: int) -> bool:
        if isinstance(value, str):
            self._limit_names.append(value[: 2 * _LONGEST_CODE])
        return isinstance(value, str)

    def limit_size(self, value: object, _depth: int) -> bool:
        self._limit_is_zero |= waits.number(value) == 0
        return self._limit_is_zero

    def is_retryable(self, value: object, _depth: int) -> bool:
        if isinstance(value, bool) and self._is_retryable is None:
            self._is_retryable = value
        return isinstance(value, bool)

    def invites_retry(self, value: object, _depth: int) -> bool:
        self._invites_retry |= value is True
        return isinstance(value, bool)


_DIGITS = "0123456789"
# Only these fields are read. Others may hold the prompt, the answer or a tool's output.
_FIELDS: dict[str, Callable[[_FactGatherer, object, int], bool]] = {
    key: read
    for read, keys in (
        (_FactGatherer.status, "statusCode status_code http_status HTTPStatusCode upstream_status"),
        (_FactGatherer.status_or_name, "status"),
        (_FactGatherer.status_or_code, "code Code error_code errorCode type"),
        (_FactGatherer.code, "name __type error_type reason"),
        (_FactGatherer.block_reason, "blockReason"),
        (
            _FactGatherer.message,
            "message Message msg status_msg error_message errorMessage error_description",
        ),
        (_FactGatherer.headers, "headers responseHeaders HTTPHeaders"),
        (_FactGatherer.wait, "retry_after retryAfter retry_after_seconds retryAfterSeconds retryDelay"),
        (_FactGatherer.wait, "resets_in_seconds reset_seconds quotaResetDelay estimated_time"),
        (_FactGatherer.wait_in_ms, "retry_after_ms retryAfterMs"),
        (_FactGatherer.reset, "resets_at resetsAt reset_at resetAt quotaResetTimeStamp"),
        (_FactGatherer.limit_name, "quotaId quota_limit"),
        (_FactGatherer.limit_size, "quotaValue quota_limit_value"),
        (_FactGatherer.is_retryable, "isRetryable"),
        (_FactGatherer.invites_retry, "retryable is_retryable should_retry"),
        (_FactGatherer.error, "error Error"),
        (_FactGatherer.envelope, "responseBody body response detail details errors innererror inner_error"),
        (_FactGatherer.envelope, "metadata raw violations base_resp ResponseMetadata incomplete_details"),
        (_FactGatherer.envelope, "promptFeedback lastError cause"),
        (_FactGatherer.data, "data"),
    )
    for key in keys.split()
}
_ORDER = {key: position for position, key in enumerate(_FIELDS)}
