"""The tables of structured evidence: codes, statuses and retry reasons.

A code matches whatever its case and punctuation: `rate_limit_error` is also `RateLimitError`.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from stopline.patterns import compiled
from stopline.verdict import Kind


class Rank(StrEnum):
    """How much a code tells."""

    SPECIFIC = "names one cause"
    GENERIC = "names a family of causes, so a fixed sentence takes priority over it"
    CATCH_ALL = "is used for many causes, so it counts only with status 400 or 500, or with none"
    LAST_RESORT = "comes with any status, so it counts only when there is none"
    LOOSE = "has been seen on failures of other kinds, so it is only a hint"


CODES: dict[Rank, dict[Kind, str]] = {
    Rank.SPECIFIC: {
        Kind.AUTH: """
            ProviderAuthError AI_LoadAPIKeyError invalid_api_key API_KEY_INVALID API_KEY_EXPIRED
            API_KEY_SERVICE_BLOCKED ACCESS_TOKEN_SCOPE_INSUFFICIENT SERVICE_DISABLED CONSUMER_SUSPENDED
            token_expired token_invalidated token_revoked refresh_token_reused invalid_grant
            account_deactivated organization_restricted invalid_organization ip_not_authorized
            unsupported_country_region_territory UnrecognizedClientException ExpiredTokenException
            InvalidSignatureException NoCredentialsError oauth_org_not_allowed access_program_not_enabled
            workspace_access_denied organization_on_hold claude_code_key_creator_not_member
            cmek_key_disabled""",
        Kind.QUOTA: """
            insufficient_quota insufficient_balance insufficient_credits insufficient_funds
            insufficient_user_quota billing_error billing_hard_limit_reached billing_not_active
            BILLING_DISABLED payment_required usage_limit_reached usage_not_included budget_exceeded
            BudgetExceededError credit_balance_exhausted exceeded_current_quota_error Arrearage
            AllocationQuota.FreeTierOnly AccountOverdueError TerminalQuotaError GoUsageLimitError
            CreditsError MonthlyLimitError MONTHLY_REQUEST_COUNT SetLimitExceeded 1113 1304 1308 1309 1310
            api_key_spend_limit_exceeded project_spend_limit_exceeded organization_spend_limit_exceeded
            contract_spend_limit_reached enforced_spend_limit_reached""",
        Kind.MODEL_NOT_FOUND: """
            model_not_found model_not_supported ModelNotFoundError ProviderModelNotFoundError
            AI_NoSuchModelError DeploymentNotFound model_decommissioned unknown_model invalid_model 1211""",
        Kind.CONTEXT_OVERFLOW: """
            ContextOverflowError context_length_exceeded context_window_exceeded ContextWindowExceededError
            model_context_window_exceeded exceed_context_size_error model_max_prompt_tokens_exceeded
            prompt_too_long request_too_large 1261""",
        Kind.CONTENT_FILTER: """
            content_filter ContentFilterError content_policy_violation ContentPolicyViolationError
            ContentFilterFinishReasonError ResponsibleAIPolicyViolation moderation_blocked cyber_policy
            data_inspection_failed off_topic refusal SAFETY PROHIBITED_CONTENT BLOCKLIST RECITATION SPII
            bio_policy misalignment_policy_violation image_content_policy_violation inference_hook_denied
            1301""",
        Kind.INVALID_REQUEST: """
            unknown_parameter unsupported_parameter missing_required_parameter unsupported_access_program
            invalid_image invalid_image_request invalid_image_format invalid_image_mode invalid_base64_image
            image_too_large image_too_small image_parse_error image_file_too_large image_file_not_found
            unsupported_image_media_type empty_image_file invalid_audio invalid_audio_data
            invalid_audio_format audio_too_large data_residency_mismatch
            organization_mcp_servers_disabled organization_media_urls_disabled""",
        Kind.RATE_LIMIT: """
            rate_limit_exceeded RetryableQuotaError Throttling.RateQuota Throttling.BurstRate limit_requests
            limit_burst_rate 1302 1303 1313""",
        Kind.OVERLOADED: """
            server_is_overloaded slow_down engine_overloaded engine_overloaded_error MODEL_CAPACITY_EXHAUSTED
            service_tier_capacity_exceeded ModelNotReadyException no_capacity 1305 1312
            flex_unavailable policy_capacity_unavailable server_overloaded""",
        # The relay puts these on its own errors, so that their next reader reaches the same verdict.
        Kind.NETWORK: "stopline_network websocket_connection_limit_reached request_body_timeout 1234",
        Kind.SERVER_ERROR: "stopline_server_error",
        Kind.TRUNCATED: "stopline_truncated",
        Kind.EMPTY: "stopline_empty",
    },
    Rank.GENERIC: {
        Kind.AUTH: """
            authentication_error authentication_failed invalid_authentication_error UNAUTHENTICATED
            unauthorized permission_error PERMISSION_DENIED PermissionDeniedError AccessDeniedException""",
        Kind.RATE_LIMIT: """
            rate_limit rate_limit_error rate_limited RateLimitReached rate_limit_reached_error
            too_many_requests too_many_requests_error RESOURCE_EXHAUSTED Throttling ThrottlingException
            ServiceQuotaExceededException""",
        Kind.OVERLOADED: """
            overloaded overloaded_error UNAVAILABLE service_unavailable service_unavailable_error
            ServiceUnavailableException""",
        Kind.SERVER_ERROR: """
            DEADLINE_EXCEEDED ModelTimeoutException ModelStreamErrorException vector_store_timeout""",
        Kind.NETWORK: """
            ECONNRESET ECONNREFUSED ECONNABORTED ETIMEDOUT EPIPE ENOTFOUND EAI_AGAIN ENETUNREACH EHOSTUNREACH
            EHOSTDOWN
            UND_ERR_SOCKET UND_ERR_CONNECT_TIMEOUT UND_ERR_HEADERS_TIMEOUT UND_ERR_BODY_TIMEOUT
            ConnectionRefused ConnectionClosed FailedToOpenSocket APIConnectionError APITimeoutError
            ConnectionError TimeoutError gaierror SSLError IncompleteRead NetworkError TimeoutException
            RemoteProtocolError ProxyError ClientConnectionError ClientPayloadError ChunkedEncodingError
            ReadTimeout ReadTimeoutError ConnectError ConnectTimeout ReadError""",
    },
    Rank.CATCH_ALL: {
        Kind.INVALID_REQUEST: """
            invalid_request_error invalid_request INVALID_ARGUMENT FAILED_PRECONDITION bad_request
            BadRequestError ValidationException invalid_parameter_error InvalidParameter unsupported_value
            invalid_prompt invalid_image_url failed_to_download_image""",
        Kind.SERVER_ERROR: """
            server_error internal_server_error internal_error INTERNAL InternalServerException""",
    },
    Rank.LAST_RESORT: {Kind.SERVER_ERROR: "api_error", Kind.INVALID_REQUEST: "not_found_error"},
    Rank.LOOSE: {
        Kind.AUTH: "auth_unavailable",
        Kind.QUOTA: "quota_exceeded QUOTA_EXHAUSTED free_tier_limit FreeUsageLimitError",
        Kind.MODEL_NOT_FOUND: "model_not_available unavailable_model",
    },
}

# Any other 4xx is `invalid_request`, and any other 5xx is `server_error`.
STATUSES = {
    401: Kind.AUTH,
    402: Kind.QUOTA,
    403: Kind.AUTH,
    408: Kind.NETWORK,
    409: Kind.SERVER_ERROR,  # a lock timeout, which the official SDKs retry
    413: Kind.CONTEXT_OVERFLOW,
    424: Kind.SERVER_ERROR,  # Bedrock: the model itself failed
    429: Kind.RATE_LIMIT,
    451: Kind.CONTENT_FILTER,
    498: Kind.OVERLOADED,  # Groq: the flex tier is full
    499: Kind.NETWORK,
    501: Kind.INVALID_REQUEST,
    503: Kind.OVERLOADED,
    529: Kind.OVERLOADED,
}

# The reasons for which an OpenCode retry notice stops a run.
RETRY_REASONS = {
    "auth_unavailable": Kind.AUTH,
    "account_rate_limit": Kind.QUOTA,
    "model_not_found": Kind.MODEL_NOT_FOUND,
    "model_not_supported": Kind.MODEL_NOT_FOUND,
}


def _plain(code: str) -> str:
    if code == "APIError":  # OpenCode's and the SDKs' name for every failure, unlike Anthropic's `api_error`
        return code
    return code.lower().replace("_", "").replace("-", "").replace(".", "").replace(" ", "")


_BY_NAME = {
    _plain(name): (rank, kind)
    for rank, kinds in CODES.items()
    for kind, names in kinds.items()
    for name in names.split()
}
_IDENTIFIER = r"\b(?:[a-z]{1,40}(?:_\w{1,60}|error|exception)|e(?:conn|time|pipe|not|host|net)[a-z]{0,8})\b"
_IDENTIFIER_CUES = ("_", "error", "exception", "econn", "etime", "epipe", "enot", "ehost", "enet")
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"

Ranked: TypeAlias = Mapping[Rank, Kind]  # the first kind named at each rank


class SortedCodes(NamedTuple):
    ranked: Ranked
    unlisted: str  # the codes that no table lists, as words: "account quota exceeded."


@lru_cache(maxsize=256)
def sort_out(names: tuple[str, ...]) -> SortedCodes:
    unlisted = (name for name in names if _plain(name) not in _BY_NAME)
    words = "".join(" ".join(compiled(_WORD).findall(name)).lower() + ".\n" for name in unlisted)
    return SortedCodes(_ranked(names), words)


def mentioned_in(text: str) -> Ranked:
    """The codes that a sentence quotes, such as "ThrottlingException: …"."""
    if not any(map(text.__contains__, _IDENTIFIER_CUES)):
        return {}
    return _ranked(compiled(_IDENTIFIER).findall(text))


def kind_of_status(status: int) -> Kind:
    return STATUSES.get(status) or (Kind.INVALID_REQUEST if status < 500 else Kind.SERVER_ERROR)


def _ranked(names: Sequence[str]) -> Ranked:
    return dict(_BY_NAME[name] for name in map(_plain, reversed(names)) if name in _BY_NAME)
