import json

import pytest

from stopline import Kind, terminal_signal_from_payload
from stopline.rule.classifier import verdict_for
from tests.rule.verdicts import brief, judge

NOW = 1_800_000_000  # Friday 15 January 2027, 08:00:00 UTC


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Invalid API key · Fix external API key", "auth established stop"),
        ("Credit balance is too low", "quota established stop"),
        ("You've hit your limit", "quota established stop"),
        ("You're out of usage credits. /model to switch models.", "quota established stop"),
        ("API Error: API returned an empty or malformed response (HTTP 200)", "empty established retry"),
        (
            "API Error: The response stopped arriving. The response above may be incomplete.",
            "truncated established retry",
        ),
        ("Flex capacity unavailable.", "overloaded established retry"),
        ("This request has been flagged for possible cybersecurity risk.", "content_filter established"),
        ("There's an issue with the selected model (opus-9).", "model_not_found established stop"),
        ("API Error: 400 messages.0.content: Field required", "invalid_request established"),
        ("API Error: 402 There is a problem with your billing.", "quota established stop"),
        ("API Error: 500 Internal server error. Try again in a moment.", "server_error established retry"),
        ("API Error: 529 Overloaded · Please run /login", "overloaded established retry"),
        ("API Error: Opus's safeguards flagged this message", "content_filter established"),
        ("API Error: Request rejected (429) · Please try again later.", "rate_limit established retry"),
        ("Server is temporarily limiting requests (not your usage limit)", "rate_limit hint retry"),
        ("unexpected status 401 Unauthorized: no, url: http://localhost:503/", "auth established stop"),
        ("exceeded retry limit, last status: 429 Too Many Requests", "rate_limit established retry"),
        ("Quota exceeded. Check your plan and billing details.", "quota established stop"),
        ("You\u2019ve hit your usage limit. Upgrade to Pro or try again later.", "quota established stop"),
        ("Codex ran out of room in the model's context window.", "context_overflow established"),
        (
            "stream disconnected before completion: stream closed before response.completed",
            "truncated established retry",
        ),
        ("Incomplete response returned, reason: content_filter", "content_filter established"),
        ("[API Error: You have exhausted your daily quota on this model.]", "quota established stop"),
        ("You have exhausted your capacity.\nSuggested retry after 18000s.", "quota structured stop"),
        ("Your quota is exceeded.\nSuggested retry after 1s.", "rate_limit structured retry"),
        ("The model response was blocked due to safety settings.", "content_filter established"),
        ("[API Error: terminated]", "network established retry"),
        ("An error occurred (AccessDeniedException) when calling Converse", "auth hint"),
        ("An error occurred (ValidationException) when calling Converse", "invalid_request hint"),
        ("read ECONNRESET", "network hint retry"),
        ("RetryableQuotaError: not now", "rate_limit hint retry"),
    ],
)
def test_an_agent_s_own_sentences_are_understood(text, expected):
    assert brief(judge(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Approaching the point where your usage limit is reached",
        "The upload failed, and no credits were charged",
        "The thinking budget was exceeded",
        "model response not found",
        "The task is overdue",
        "Your account is temporarily suspended",
        "This version will be unavailable in 30 days",
        "error 4011 in line 401",
        "401 files were changed",
        "Error: 402.5 is out of range",
        "rpm could not install it at 30 tokens per second",
        "Ship the daily build",
        "See https://example.com/status=401/usage-limit-reached",
        "[{'msg': 'Field required', 'input': 'Usage limit reached', 'code': 'insufficient_quota'}]",
        "1 validation error [input_value='Model not found: x']",
    ],
)
def test_a_sentence_that_only_resembles_a_failure_is_no_firm_evidence(text):
    assert not judge(text).evidence.firm


@pytest.mark.parametrize(
    ("status", "payload", "expected"),
    [
        (429, "Rate limit hit. Upgrade for 10 requests at $5 a month", "rate_limit structured retry"),
        (429, "Rate limit hit. Pay to unlock 1000 requests per day", "rate_limit structured retry"),
        (429, "20 requests per minute and 1000 requests per day", "rate_limit structured retry"),
        (429, "You may send 1000 calls / month", "quota established stop"),
        (429, "Only 1000 calls / month", "quota established stop"),
        (429, "Daily cost limit of 30.00 reached", "quota established stop"),
        (429, "Tokens per day are used. Try again in 5m", "rate_limit structured retry"),
        (429, "Tokens per day are used. Try again in 5m1s", "quota established"),
        (429, "Usage limit reached. Try again in 59m59s", "quota established"),
        (429, "Usage limit reached. Try again in 5m", "rate_limit structured retry"),
        (429, "Not now. Try again in 59m59s", "rate_limit structured retry"),
        (None, "Not now. Try again in 20m", "rate_limit structured retry"),
        (404, "No such route. Try again in 20m", "invalid_request structured"),
        (403, "Denied. If you just fixed this, try again after 2 minutes.", "auth structured stop"),
        (429, "See https://example.com/retry-after=9h", "rate_limit structured retry"),
        (400, "1 validation error [input_value='wait 2 hours']", "invalid_request structured"),
        (403, "Your usage limit was reached: 5 requests in 60 seconds", "rate_limit established retry"),
        (429, "The 7-day quota is used up", "quota established stop"),
        (429, "<h1>Usage limit reached</h1>", "rate_limit structured retry"),
        (403, "Please slow down", "rate_limit hint retry"),
        (400, "The model has crashed", "server_error hint retry"),
        (None, "Unexpected server error. Check server logs for details.", "unknown none"),
        (None, "fatal: the branch has no upstream", "unknown none"),
        (None, "The SSE stream was aborted", "truncated hint retry"),
        (451, "Blocked", "content_filter structured"),
        (200, {"promptFeedback": {"blockReason": "OTHER"}}, "content_filter structured"),
        (502, "Unknown parameter: 'seed'", "invalid_request established"),
        (500, "input new_sensitive", "content_filter established"),
        (400, {"code": "unsupported_value", "message": "Your organization must be verified"}, "auth hint"),
        (401, "Authentication Error, connection refused", "server_error established retry"),
        (401, "Authentication Error, no such key", "auth structured stop"),
        (503, {"code": "model_not_found", "message": "No available channel"}, "overloaded established retry"),
        (
            429,
            {"code": "insufficient_quota", "message": "Quota exceeded, please increase your quota limit"},
            "rate_limit established retry",
        ),
        (401, "The key store is temporarily down", "auth structured"),
        (402, "We were unable to verify your plan", "quota structured"),
        (404, {"code": "model_not_found", "message": "It is still loading"}, "model_not_found structured"),
        (429, "Usage limit reached. Try again in 1h", "quota structured stop"),
        (429, "Quota exceeded. Try again in 3s", "rate_limit structured retry"),
        (429, "Quota exceeded for requests_per_minute", "rate_limit structured retry"),
        (429, "no auth available, try again in 3s", "auth hint retry"),
        (429, "tokens: Limit 100, Used 99, Requested 100", "rate_limit structured retry"),
        (429, "tokens: Limit 100, Used 0, Requested 101", "context_overflow established"),
        (429, "limit: 0.5 per user", "rate_limit structured retry"),
        (429, {"quotaValue": "0", "retryDelay": "5s"}, "quota structured stop"),
        (429, {"quotaValue": "10"}, "rate_limit structured retry"),
        (429, {"quotaId": "RequestsPerMinute", "message": "Quota exceeded"}, "rate_limit structured retry"),
        (403, {"quotaId": "RequestsPerMinute"}, "rate_limit structured retry"),
        (429, [{"quotaId": "RequestsPerMinute"}, {"quotaId": "RequestsPerDay"}], "quota structured stop"),
        (429, {"code": "rate_limit_exceeded", "message": "no auth available"}, "rate_limit structured retry"),
        (429, {"type": "invalid_request_error"}, "rate_limit structured retry"),
        (
            429,
            "Free allocated quota exceeded: https://a.example/error-code#token-limit",
            "quota established stop",
        ),
        (500, {"type": "invalid_request_error"}, "invalid_request structured"),
        (400, {"type": "server_error"}, "server_error structured retry"),
        (400, {"type": "api_error"}, "invalid_request structured"),
        (None, {"type": "api_error"}, "server_error structured retry"),
        (400, "The upstream is overloaded", "overloaded hint retry"),
        (400, "fetch failed: no auth available", "auth hint retry"),
        (400, "An internal error", "invalid_request structured"),
        (
            400,
            {"code": "context_length_exceeded", "message": "The daily limit was hit"},
            "context_overflow structured",
        ),
        (422, {"detail": [{"type": "extra_forbidden"}]}, "invalid_request structured"),
        (402, "Limit of 3 requests per minute. Try again in 5s", "rate_limit structured retry"),
        (402, "Prompt is too long for your credits", "quota structured stop"),
        (401, "The service is overloaded", "auth structured stop"),
        (401, {"type": "ModelError", "message": "No provider available"}, "overloaded established retry"),
        (
            401,
            {"type": "ModelError", "message": "Model a-1 is not supported"},
            "model_not_found established stop",
        ),
        (401, "Model a-1 is not supported", "auth structured stop"),
        (424, {"code": "ModelError", "message": "The container gave up"}, "server_error structured retry"),
        (401, "Authentication Error, Client is not connected", "server_error established retry"),
        (402, "Wholesale rate limit exceeded", "rate_limit established retry"),
        (403, "Upstream failed: [server_error] no answer", "server_error hint retry"),
        (403, {"type": "server_error", "message": "No answer"}, "server_error hint retry"),
        (403, {"type": "server_error", "message": "Access denied"}, "auth structured stop"),
        (403, {"type": "invalid_request_error", "message": "No"}, "auth structured stop"),
        (400, "That model is not ready yet", "overloaded hint retry"),
        (429, {"type": "quota_exceeded_error", "message": "rps exhausted"}, "rate_limit structured retry"),
        (None, "Prompt tokens limit exceeded. Use a key with a higher weekly limit", "quota hint"),
        (None, "This model version has reached the end of its life", "model_not_found hint"),
        (None, "Failed to refresh token: Bad Request", "auth hint"),
        (403, "<html><body>Turn on JavaScript</body></html>", "auth structured"),
        (401, "<html><title>401 Authorization Required</title>", "auth structured stop"),
        (403, "Your account is still being verified", "auth structured"),
        (503, "Refused to avoid exceeding the budget, which is not known", "overloaded structured retry"),
        (None, "Authentication error, perhaps a network issue", "auth hint retry"),
        (403, "Quota exceeded", "quota hint"),
        (None, 'Agent not found: "x". Available agents: build, rate_limit', "unknown none"),
        (None, "Model not found: a/b. Did you mean: a/rpm-limit?", "model_not_found established stop"),
        (404, "Unauthorized for that model", "auth hint"),
        (None, "The billing service is overloaded", "overloaded hint retry"),
        (403, "Forbidden: content violates usage guidelines", "content_filter hint"),
        (403, "This API needs a quota project", "auth structured stop"),
        (429, "Not now. Add billing details for more", "rate_limit structured retry"),
        (400, "max_tokens exceeds 8192 tokens", "invalid_request structured"),
        (None, "Bad request: too many tokens", "context_overflow hint"),
        (403, "Forbidden: too many requests", "rate_limit hint retry"),
        (403, "That model is not available", "auth structured stop"),
        (403, {"code": "upstream_unavailable"}, "overloaded hint retry"),
        (404, "There is no such thing as that model", "model_not_found hint"),
        (404, "No route supports this model's tools", "invalid_request structured"),
        (400, "That model takes one image", "invalid_request structured"),
        (500, "Try again in 2 hours", "server_error structured"),
        (None, {"type": "overloaded_error", "message": "Try again in 1 hour"}, "overloaded structured"),
        (None, "We are overloaded. Try again in 1 hour", "overloaded hint"),
        (429, "We are overloaded. Try again in 1 hour", "quota structured stop"),
        (400, "Something went wrong. Please retry.", "server_error hint retry"),
        (
            400,
            {"type": "invalid_request_error", "message": "Not now, please try again later"},
            "server_error hint retry",
        ),
        (404, "The route is changing; try again shortly", "server_error hint retry"),
        (400, {"message": "No", "retryable": True}, "server_error hint retry"),
        (400, {"error": {"code": 502, "message": "No"}}, "server_error hint retry"),
        (400, {"type": "upstream_error", "message": "No"}, "server_error hint retry"),
        (
            400,
            {"type": "invalid_request_error", "message": "Upstream request failed"},
            "server_error hint retry",
        ),
        (400, [{"code": 2005, "message": "Failed to get response from provider"}], "server_error hint retry"),
        (400, "It cannot be processed now. Please try again later.", "server_error hint retry"),
        (400, "That went wrong. Try your request again.", "server_error hint retry"),
        (401, "The check failed, please retry", "auth structured"),
        (401, "Unauthorized. Please try again.", "auth structured stop"),
        (400, "Shorten it and try again.", "invalid_request structured"),
        (400, "top_p must be below 1. Please try again.", "invalid_request structured"),
        (400, "Try again with another image", "invalid_request structured"),
        (
            400,
            {"message": "Provider returned error", "metadata": {"raw": "Invalid schema"}},
            "invalid_request structured",
        ),
        (
            400,
            {"message": "Provider returned error", "raw": {"type": "invalid_request_error", "message": "No"}},
            "invalid_request structured",
        ),
        (400, "Prompt is too long. Please try again.", "context_overflow established"),
        (499, "Try again in 2 hours", "quota structured stop"),
        (503, "Try again in 20 seconds", "overloaded structured retry"),
        (None, "The server is overloaded, try again in 20 seconds", "overloaded hint retry"),
        (None, "auth_unavailable: please retry", "auth hint retry"),
        (None, {"error": "invalid_grant"}, "auth structured stop"),
        (None, "<html><title>504 Gateway Time-out</title>", "server_error established retry"),
        (None, "Error code: 429 - {'error': {'code': 'insufficient_quota'}}", "quota structured stop"),
        (None, '{"error": {"code": 503, "message": "cut sho', "overloaded structured retry"),
        (
            None,
            'event: error\ndata: {"error": {"type": "overloaded_error"}}\n\n',
            "overloaded structured retry",
        ),
        (None, {"data": '{"code": "invalid_api_key"}'}, "auth structured stop"),
        (None, {"data": "Invalid API key"}, "unknown none"),
        (None, {"message": {"code": 1113}}, "quota structured stop"),
        (None, {"status": "401", "statusCode": True, "code": 399}, "unknown none"),
        (None, {"name": 7, "data": {"name": "ProviderAuthError"}}, "auth structured stop"),
        (None, {"data": {"isRetryable": False}, "isRetryable": True}, "unknown none"),
        (None, {"content": [{"text": "Invalid API key"}], "output": "Invalid API key"}, "unknown none"),
    ],
)
def test_the_specific_beats_the_general_and_doubt_never_stops(status, payload, expected):
    assert brief(judge(payload, status)) == expected


@pytest.mark.parametrize(
    ("notice", "status", "expected"),
    [
        ({"code": "authentication_failed", "retry_after": 0.5}, 401, "auth structured stop"),
        ({"code": "billing_error", "retry_after": 2}, None, "quota structured stop"),
        ({"code": "out_of_credits"}, None, "unknown none retry"),
        ({"message": "Too many concurrent requests"}, 403, "rate_limit hint retry"),
        ({"message": "Your credit balance is too low"}, 429, "quota hint retry"),
        ({"message": "Something new"}, 429, "rate_limit structured retry"),
        ({"message": "The service is overloaded"}, 401, "auth structured stop"),
        ({"code": "billing_error", "message": "Rate limit exceeded"}, 403, "quota structured stop"),
        ({"message": '{"type": "invalid_request_error"}'}, 429, "rate_limit structured retry"),
        ({"message": "unexpected status 402"}, None, "quota hint retry"),
        ({"retry_after": 3600}, 429, "quota structured stop"),
        ({"retry_after": 3600}, 529, "overloaded structured"),
        ({"next": (NOW + 3599.5) * 1000}, None, "quota structured stop"),
        ({"next": (NOW + 3599) * 1000}, None, "unknown none retry"),
        ({"next": "soon", "action": "auth_unavailable"}, None, "unknown none retry"),
        ({"action": {"reason": "server_is_overloaded"}}, None, "overloaded hint retry"),
    ],
)
def test_a_retry_notice_stops_on_structured_fields_alone(notice, status, expected):
    assert brief(judge({"type": "retry", **notice}, status, now=NOW)) == expected


@pytest.mark.parametrize(
    ("payload", "headers", "seconds"),
    [
        (None, {"Retry-After": " 12 "}, 12),
        (None, {"retry-after": "0"}, 0),
        (None, {"retry-after": "Fri, 15 Jan 2027 08:00:30 GMT"}, 30),
        (None, {"retry-after": "Fri, 15 Jan 2027 07:00:30 GMT", "date": "Fri, 15 Jan 2027 07:00:00 GMT"}, 30),
        (None, {"retry-after": "Fri, 15 Jan 2027 07:00:00 GMT"}, None),
        (None, {"retry-after": str(NOW + 45)}, 45),
        *[(None, {"retry-after": junk}, None) for junk in ("-1", "nan", "inf", "1e99", "soon", "")],
        (None, {"x-ratelimit-reset-tokens": "6h"}, None),
        (
            None,
            {
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-reset": str(NOW + 90),
            },
            90,
        ),
        (
            None,
            {
                "anthropic-ratelimit-unified-status": "allowed",
                "anthropic-ratelimit-unified-reset": str(NOW + 90),
            },
            None,
        ),
        ({"retryDelay": "1.5s"}, None, 1.5),
        ({"retry_after_ms": 1500}, None, 1.5),
        ({"retry_after": True}, None, None),
        ({"retry_after": 10**400}, None, None),
        ({"resets_at": NOW + 0.25}, None, 0.25),
        ({"resets_at": NOW}, None, None),
        ({"resets_at": "2027-01-15T09:00:00Z"}, None, 3600),
        ({"resets_at": "2027-01-15T10:00:00+01:00"}, None, 3600),
        ({"resets_at": NOW + 90, "resets_in_seconds": 20}, None, 20),
        ({"resets_in_seconds": 900}, {"retry-after": "60"}, 900),
        ("Try again in 20s", {"retry-after": "21"}, 21),
        ("Please try again in 9m38.016s.", None, 578.016),
        ("Please try again in 135ms.", None, 0.135),
        ("Resets in 2hr 15min.", None, 8100),
        ("It will reset in 1 day and 2 hours", None, 93600),
        ("Resets in 1 week", None, 604800),
        ("Please wait a minute", None, 60),
        ("请在 12 秒后重试", None, 12),
        ("Try again in a moment", None, None),
        ("Try again in 3 steps", None, None),
    ],
)
def test_a_wait_is_read_from_headers_fields_and_prose(payload, headers, seconds):
    assert judge(payload, 429, headers, now=NOW).retry_after == seconds


def test_a_wait_of_zero_does_not_turn_a_spent_quota_into_a_throttle():
    assert judge({"code": "insufficient_quota"}, 429, {"retry-after": "0"}).stop


@pytest.mark.parametrize(
    ("payload", "status", "detail"),
    [
        (None, None, "without detail"),
        ({"message": " \n"}, 503, "HTTP 503 without detail"),
        ({"type": "error", "error": {"type": "api_error"}}, None, "api_error without detail"),
        ({"type": "retry", "action": {"reason": "why"}}, None, "why without detail"),
        ({"type": "retry", "message": '{"message": "Busy"}'}, None, "Busy"),
        ({"message": "No room today", "responseBody": '{"message": "No room"}'}, None, "No room today"),
        ({"message": "Provider failed", "metadata": {"raw": "No room"}}, None, "Provider failed: No room"),
        ('event: error\ndata: {"message": "No room"}', None, "No room"),
        ("<html><title>Bad Gateway</title><p>Long page</p></html>", 502, "Bad Gateway"),
        ("<html><p>Long page</p></html>", 502, "an HTML page"),
        ("Incorrect API key provided: sk-proj-" + "Zz9" * 16, 401, "Incorrect API key provided: [redacted]"),
    ],
)
def test_the_detail_says_what_the_provider_said(payload, status, detail):
    assert judge(payload, status).detail == detail


@pytest.mark.parametrize(
    ("given", "inner", "read"),
    [(200, 429, 429), (500, 429, 500), (200, 200, None), (None, 599, 599), (None, 600, None)],
)
def test_the_signal_holds_the_outermost_error_status(given, inner, read):
    assert terminal_signal_from_payload({"error": {"code": inner}}, status=given).status == read


def test_envelopes_are_opened_to_a_bounded_depth():
    def wrapped(times):
        return json.loads('{"error":' * times + '{"code": "invalid_api_key"}' + "}" * times)

    assert judge(wrapped(24)).stop
    assert judge(wrapped(25)).kind is Kind.UNKNOWN


def test_payloads_without_end_get_a_verdict():
    loop = {"message": "Overloaded"}
    loop["error"] = loop["details"] = loop["data"] = loop
    assert judge(loop).kind is Kind.OVERLOADED
    assert judge("[" * 100_000 + "]" * 100_000).kind is Kind.UNKNOWN
    assert judge([{}] * 1000 + [{"code": "invalid_api_key"}]).kind is Kind.UNKNOWN


def test_what_stopline_saw_itself_is_structured():
    verdict = verdict_for(Kind.TRUNCATED, "")
    assert (brief(verdict), verdict.detail) == ("truncated structured retry", "without detail")


@pytest.mark.parametrize(
    ("status", "type", "code", "expected"),
    [
        (400, "invalid_request_error", "organization_on_hold", "auth structured stop"),
        (400, "invalid_request_error", "request_body_timeout", "network structured retry"),
        (403, "permission_error", "organization_media_urls_disabled", "invalid_request structured"),
        (429, "rate_limit_error", "enforced_spend_limit_reached", "quota structured stop"),
        (429, "rate_limit_error", "ramp_limit_exceeded", "rate_limit structured retry"),
    ],
)
def test_anthropics_error_code_says_more_than_its_type(status, type, code, expected):
    error = {"type": type, "message": "No.", "details": {"error_code": code}}
    assert brief(judge({"type": "error", "error": error}, status=status)) == expected
