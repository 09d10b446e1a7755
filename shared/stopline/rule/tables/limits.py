"""Wording that tells the size or the window of a limit, which says more than any code."""

from stopline.rule.tables.wording import NEAR, NOT_SPENT, SPENT, Wording, Wordings
from stopline.verdict import Kind

BRIEF_WAIT = 300.0  # seconds; a wait up to this long shows a throttle

# Without one of these or a 429, "per second" and "rpm" are about something else.
ABOUT_A_LIMIT = (
    "limit",
    "quota",
    "exceed",
    "too many",
    "too large",
    "reach",
    "exhaust",
    "allo",
    "concurren",
    "限",
    "并发",
)

_COUNTED = r"(?:requests?|tokens?|quer(?:y|ies)|calls?|messages?|models|limit|\d)\)?"
_LONG = r"(?:daily|weekly|monthly|hourly|\d[ -](?:hour|day|week)|(?:hour|week|month) allocated)"

NEVER_MET = Wordings(
    Wording(
        Kind.QUOTA,
        "Quota exceeded for metric: requests, limit: 0",
        "limit: 0|limit 0|limit of 0|limit=0",
        r"limit(?:: | | of |=)0(?![\w/-]|[.,]\d)",
        unless=r"(?:remaining|left).{0,12}limit",
    ),
    Wording(Kind.QUOTA, "This model doesn't have a free quota tier", "t have a free quota"),
    Wording(
        Kind.CONTEXT_OVERFLOW,
        "Request too large for gpt-4o on tokens per min (TPM)",
        "request too large for",
        r"request too large for.{0,250}(?:tokens per|tokens must be reduced)",
    ),
)
# One request beside the whole of a token limit, as OpenAI and Groq put it.
LIMIT_AND_REQUEST = r"tokens.{0,40}limit:? (\d{1,12}),(?: used:? \d{1,12},)? requested:? ~?(\d{1,12})"

SHORT_WINDOWS = Wordings(
    Wording(
        Kind.RATE_LIMIT,
        "Your rate limit is 60 queries per minute",
        "min|sec",
        rf"{_COUNTED}[ _-]?(?:per[ _-]?|/ ?|every |each |a )(?:\d{{1,2}} ?)?"
        r"(?:min(?:ute)?|sec(?:ond)?)s?(?![a-z])|per[ -](?:minute|second) (?:\w{1,12} )?(?:limit|quota)"
        r"|(?:requests?|times) (?:within|in the last) (?:\d\d?|one|a) minute",
    ),
    Wording(
        Kind.RATE_LIMIT,
        "Rate limit of 10 per 60s exceeded",
        " per | in | within ",
        r"\d (?:(?:requests?|tokens|calls) (?:in|within|per)|per) "
        r"(?:\d{1,3} ?s(?:econds)?|[1-5] ?m(?:inutes?)?)\b",
    ),
    Wording(
        Kind.RATE_LIMIT,
        "TPM limit reached",
        "tpm|rpm|rps|qps|qpm",
        r"(?<![a-z])(?:[io]?tpm|rpm|rps|qps|qpm)(?![a-z])",
    ),
    Wording(
        Kind.RATE_LIMIT,
        "You've reached your concurrent request limit",
        "concurren|parallel|simultaneous",
        r"(?:many|high|max\w{0,4}|your|of)[ _](?:concurren|(?:parallel|simultaneous)[ _]req)"
        r"|concurren\w{1,2}[ _](?:\w{1,12}[ _])?(?:limit|quota|exceed)",
    ),
    Wording(
        Kind.RATE_LIMIT, "This would exceed your credits, given your in-flight requests", "in-flight req"
    ),
    Wording(Kind.RATE_LIMIT, "并发数过高", "并发|每分钟|分钟内"),
)

LONG_WINDOWS = Wordings(
    Wording(
        Kind.QUOTA,
        "Rate limit exceeded: free-models-per-day",
        "-per-day|tpd|rpd|86400s",
        r"-per-day|\b(?:tpd|rpd|per 86400s)\b",
    ),
    Wording(
        Kind.QUOTA,
        "Too many tokens per day",
        "day|month|week|hour",
        rf"{_COUNTED}[ _-]?(?:per[ _-]?| ?/ ?|a )(?:day|month|week|hour)(?![a-z])"
        r"|(?:limit|quota) for (?:today|th(?:e|is) (?:day|week|month))",
        unless=rf"{NOT_SPENT}|[$€£]\d{{1,5}}(?:\.\d\d)? ?(?:/|per|a )|(?:unlock|get|up to) \d",
    ),
    Wording(
        Kind.QUOTA,
        "You have exhausted your daily quota",
        "daily|day|week|month|hour",
        rf"{SPENT} {NEAR}{_LONG}\b|{_LONG} {NEAR}(?:{SPENT}|limited)",
        unless=NOT_SPENT,
    ),
    Wording(Kind.QUOTA, "You have exceeded today's quota", "today's quota|today's limit|again tomorrow"),
    Wording(Kind.QUOTA, "已达到 5 小时的使用上限", "使用上限|今日|每日|每周|每月"),
)

# Google's names for its limits, such as GenerateRequestsPerDayPerProjectPerModel-FreeTier.
SHORT_LIMIT_NAME = "(?i)per_?(?:minute|second)"
LONG_LIMIT_NAME = "(?i)per_?(?:day|month)|daily"
