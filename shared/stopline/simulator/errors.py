"""Each vendor's error responses, in its own shape and wording."""

import time
from enum import StrEnum
from typing import NamedTuple

from stopline.json_values import Object

PLAN_RESET_SECONDS = 5 * 3600
_USUAL_WAITS = {"rate_limit": 1, "usage_limit": PLAN_RESET_SECONDS}
_RPC = "type.googleapis.com/google.rpc."
ECHOED_KEY = "sk-proj-" + "Zz9" * 16  # OpenAI repeats a rejected key in its message
_OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


class Vendor(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    GOOGLE = "google"


class ErrorResponse(NamedTuple):
    status: int
    body: Object


def _anthropic(status: int, type_: str, message: str) -> ErrorResponse:
    return ErrorResponse(
        status, {"type": "error", "error": {"type": type_, "message": message}, "request_id": "req_0"}
    )


def _openai(status: int, type_: str, code: str | None, message: str, **extra: object) -> ErrorResponse:
    return ErrorResponse(
        status, {"error": {"message": message, "type": type_, "param": None, "code": code, **extra}}
    )


def _google(status: int, name: str, message: str, **details: Object) -> ErrorResponse:
    typed = [{"@type": _RPC + type_, **fields} for type_, fields in details.items()]
    return ErrorResponse(
        status, {"error": {"code": status, "message": message, "status": name, "details": typed}}
    )


_INVALID = "invalid_request_error"

ERRORS: dict[Vendor, dict[str, ErrorResponse]] = {
    Vendor.ANTHROPIC: {
        "auth": _anthropic(401, "authentication_error", "invalid x-api-key"),
        "quota": _anthropic(400, _INVALID, "Your credit balance is too low to access the Anthropic API."),
        "payment": _anthropic(402, "billing_error", "There is a problem with your billing."),
        "usage_limit": _anthropic(
            429,
            "rate_limit_error",
            "This request would exceed your account's rate limit. Please try again later.",
        ),
        "model": _anthropic(404, "not_found_error", "model: nope-1"),
        "overflow": _anthropic(400, _INVALID, "prompt is too long: 214011 tokens > 200000 maximum"),
        "bad_request": _anthropic(400, _INVALID, "messages.0.content: Field required"),
        "rate_limit": _anthropic(
            429, "rate_limit_error", "Number of request tokens has exceeded your per-minute rate limit."
        ),
        "overloaded": _anthropic(529, "overloaded_error", "Overloaded"),
        "server": _anthropic(500, "api_error", "Internal server error"),
    },
    Vendor.OPENAI: {
        "auth": _openai(401, _INVALID, "invalid_api_key", f"Incorrect API key provided: {ECHOED_KEY}."),
        "quota": _openai(429, "insufficient_quota", "insufficient_quota", _OVER_QUOTA),
        # OpenAI itself sends no 402; routers on its wire do.
        "payment": ErrorResponse(402, {"error": {"code": 402, "message": "Insufficient credits."}}),
        "usage_limit": _openai(
            429,
            "usage_limit_reached",
            None,
            "The usage limit has been reached",
            plan_type="plus",
        ),
        "model": _openai(
            404,
            _INVALID,
            "model_not_found",
            "The model `nope-1` does not exist or you do not have access to it.",
        ),
        "overflow": _openai(
            400, _INVALID, "context_length_exceeded", "Your input exceeds the context window of this model."
        ),
        "bad_request": _openai(400, _INVALID, "unknown_parameter", "Unknown parameter: 'foo'."),
        "rate_limit": _openai(
            429,
            "tokens",
            "rate_limit_exceeded",
            "Rate limit reached on tokens per min (TPM).",
        ),
        "overloaded": _openai(503, "server_error", "server_is_overloaded", "The server is overloaded."),
        "server": _openai(
            500, "server_error", None, "The server had an error while processing your request."
        ),
    },
    Vendor.GOOGLE: {
        "auth": _google(
            400,
            "INVALID_ARGUMENT",
            "API key not valid. Please pass a valid API key.",
            ErrorInfo={"reason": "API_KEY_INVALID"},
        ),
        "quota": _google(
            429,
            "RESOURCE_EXHAUSTED",
            _OVER_QUOTA,
            QuotaFailure={"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]},
        ),
        "payment": _google(402, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
        "usage_limit": _google(
            429,
            "RESOURCE_EXHAUSTED",
            "You have exhausted your capacity on this model.",
        ),
        "model": _google(
            404,
            "NOT_FOUND",
            "models/nope-1 is not found for API version v1beta, or is not supported for generateContent.",
        ),
        "overflow": _google(
            400,
            "INVALID_ARGUMENT",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        ),
        "bad_request": _google(400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
        "rate_limit": _google(
            429,
            "RESOURCE_EXHAUSTED",
            _OVER_QUOTA,
            QuotaFailure={"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}]},
        ),
        "overloaded": _google(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
        "server": _google(500, "INTERNAL", "An internal error has occurred."),
    },
}


def error_response(
    vendor: Vendor, name: str, wait: int | None = None
) -> tuple[ErrorResponse, dict[str, str]]:
    """An error and its headers, which announce `wait` in the way that the vendor does."""
    error = ERRORS[vendor][name]
    if wait is None:
        wait = _USUAL_WAITS.get(name)
    if wait is None:
        return error, {}
    cause, headers = dict(error.body["error"]), {"retry-after": str(wait)}
    match vendor, name:
        case Vendor.GOOGLE, _:  # it announces nothing in headers
            others = [detail for detail in cause["details"] if "retryDelay" not in detail]
            cause["details"], headers = [*others, {"@type": _RPC + "RetryInfo", "retryDelay": f"{wait}s"}], {}
        case Vendor.OPENAI, "rate_limit":
            cause["message"] += f" Please try again in {wait}s."
        case Vendor.OPENAI, "usage_limit":
            cause |= {"resets_in_seconds": wait, "resets_at": int(time.time()) + wait}
            headers = {}
        case Vendor.ANTHROPIC, "usage_limit":
            headers["anthropic-ratelimit-unified-status"] = "rejected"
            headers["anthropic-ratelimit-unified-reset"] = str(int(time.time()) + wait)
    return ErrorResponse(error.status, error.body | {"error": cause}), headers
