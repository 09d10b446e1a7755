"""The labels that the recordings of every agent must get. `None` is success."""

AUTH, QUOTA, MODEL = "provider-auth", "provider-quota-exceeded", "model-not-found"
OVERFLOW, REJECTED = "context-overflow", "provider-rejected-request"
THROTTLED, UNAVAILABLE, TIMED_OUT = "provider-rate-limited", "provider-unavailable", "timed-out"

COMMON = {
    **dict.fromkeys(("ok", "ok.text", "decoy_api_error", "decoy_quota", "decoy_json", "decoy_json.text")),
    **dict.fromkeys(("rate_limit-x2", "tool+ok")),
    **dict.fromkeys(("quota", "quota.text", "payment", "tool+quota"), QUOTA),
    **dict.fromkeys(("empty", "truncated"), UNAVAILABLE),
    "auth": AUTH,
    "model": MODEL,
    "model.text": MODEL,
    "overflow": OVERFLOW,
    "bad_request": REJECTED,
    "refusal": REJECTED,
    "stall": TIMED_OUT,
}
REPORTS_RETRIES = {"rate_limit": THROTTLED, "server": UNAVAILABLE, "reset": UNAVAILABLE}
