"""Exceptions as payloads, read by their attributes so that no SDK is ever imported."""

from contextlib import suppress


def as_fields(error: BaseException) -> dict[str, object]:
    """The error object that an exception of an SDK or an HTTP client stands for."""
    response = _attribute(error, "response")
    status = _attribute(error, "status_code") or _attribute(error, "status")
    # openai and anthropic keep the parsed body in `body`, google-genai in `details`, botocore in `response`.
    body = _attribute(error, "body") or _attribute(error, "details")
    if not isinstance(body, dict | list | str | bytes):
        body = response if isinstance(response, dict) else _loaded_content(response)
    return {
        "statusCode": status if isinstance(status, int) else _attribute(response, "status_code"),
        "code": None if isinstance(status, int) else _attribute(error, "code"),  # aiohttp warns on `code`
        "headers": _attribute(error, "headers") or _attribute(response, "headers"),
        "body": body,
        "message": None if body else _message(error),
        "errors": [{"name": name} for name in class_names(type(error))],
        "cause": _cause(error),
    }


def class_names(error_class: type) -> list[str]:
    return [parent.__name__ for parent in error_class.__mro__ if _tells_a_cause(parent)]


def _cause(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    reason = _attribute(error, "reason")  # urllib's
    return reason if isinstance(reason, BaseException) else error.__cause__


def _tells_a_cause(parent: type) -> bool:
    # Python's own PermissionError is about a file, not about a key.
    return parent.__module__ != "builtins" or parent in (ConnectionError, TimeoutError)


def _loaded_content(response: object) -> object:
    # On a streamed response of `requests`, reading `content` would wait on the network.
    return None if _attribute(response, "_content") is False else _attribute(response, "content")


def _message(error: BaseException) -> str:
    with suppress(Exception):
        return str(error) or type(error).__name__
    return type(error).__name__


def _attribute(holder: object, name: str) -> object:
    try:
        return getattr(holder, name, None)
    except Exception:  # httpx raises from `content` when the body was never read
        return None
