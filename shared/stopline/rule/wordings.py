"""The tables of wording. Patterns see a message in lower case, without its links.

In each table the first row that matches wins. Every repeat is bounded, which keeps matching linear.
"""

from typing import NamedTuple

from stopline.patterns import compiled
from stopline.verdict import Kind


class Wording(NamedTuple):
    kind: Kind
    example: str  # shown in the docs, and tested against its row
    cues: str  # a|b: the pattern runs only on text that holds one of these
    pattern: str = ""  # none: the cue is enough
    unless: str = ""  # looked for in the text and the payload's codes


class Wordings:
    def __init__(self, *rows: Wording) -> None:
        self.rows = rows
        self._by_cue = [(cue, row) for row in rows for cue in row.cues.split("|")]

    def kind(self, text: str, codes: tuple[str, ...] = ()) -> Kind | None:
        for cue, row in self._by_cue:
            if cue not in text or not compiled(row.pattern).search(text):
                continue
            if not row.unless or not compiled(row.unless).search(" ".join((text, *codes)).lower()):
                return row.kind
        return None


_SPENT = r"(?:reached|exceeded|exhausted|hit|used up|depleted|spent)"
_NAME = r"""[`'"]?[\w./:@\[\]-]{1,200}[`'"]?"""  # of a model
_COUNTED = r"(?:requests?|tokens?|quer(?:y|ies)|calls?|messages?|models|limit|neurons|\d)\)?"
_NOT_YET = r"approaching|not your usage limit|temporar"

# fmt: off
NEVER_MET = Wordings(
    Wording(Kind.QUOTA, "Quota exceeded for metric: requests, limit: 0", "limit: 0|limit 0|limit of 0|limit=0",
            r"limit(?:: | | of |=)0(?![\w/-]|[.,]\d)", unless=r"remaining.{0,12}limit"),
    Wording(Kind.CONTEXT_OVERFLOW, "Request too large for gpt-4o on tokens per min (TPM)", "request too large for",
            r"request too large for.{0,250}tokens per"),
)
# One request against the whole of a token limit, as OpenAI and Groq put it.
LIMIT_AND_REQUEST = r"tokens.{0,40}limit:? (\d{1,12}),(?: used:? \d{1,12},)? requested:? ~?(\d{1,12})"

SHORT_WINDOWS = Wordings(
    Wording(Kind.RATE_LIMIT, "Your rate limit is 60 queries per minute", "min|sec",
            rf"{_COUNTED}[ _-]?(?:per[ _-]?|/ ?|every |each |a )(?:\d{{1,2}} ?)?(?:min(?:ute)?|sec(?:ond)?)s?(?![a-z])"
            r"|per[ -](?:minute|second) (?:\w{1,12} )?(?:limit|quota)|(?:within|in the last) (?:\d\d?|one|a) minute"),
    Wording(Kind.RATE_LIMIT, "Rate limit of 10 per 60s exceeded", " per ", r"\d per \d{1,3} ?s(?:econds)?\b"),
    Wording(Kind.RATE_LIMIT, "TPM limit reached", "tpm|rpm|qps|qpm", r"(?<![a-z])(?:[io]?tpm|rpm|qps|qpm)(?![a-z])"),
    Wording(Kind.RATE_LIMIT, "You've reached your concurrent request limit", "concurren|parallel|simultaneous",
            r"(?:many|high|max\w{0,4}|your|of)[ _](?:concurren|(?:parallel|simultaneous)[ _]req)"
            r"|concurren\w{1,2}[ _](?:\w{1,12}[ _])?(?:limit|quota|exceed)"),
    Wording(Kind.RATE_LIMIT, "并发数过高", "并发|每分钟|分钟内"),
)

LONG_WINDOWS = Wordings(
    Wording(Kind.QUOTA, "Too many tokens per day", "day|month|week|hour",
            rf"{_COUNTED}[ _-]?(?:per[ _-]?| ?/ ?|a )(?:day|month|week|hour)(?![a-z])",
            unless=rf"{_NOT_YET}|[$€£]\d{{1,5}}(?:\.\d\d)? ?(?:/|per|a )|(?:unlock|get|up to) \d"),
    Wording(Kind.QUOTA, "You have exhausted your daily quota", "daily|weekly|monthly|hour",
            rf"{_SPENT} [^.]{{0,40}}(?:daily|weekly|monthly|hourly|\d[ -]hour)\b"
            rf"|(?:daily|weekly|monthly|hourly|\d[ -]hour) [^.]{{0,50}}{_SPENT}", unless=_NOT_YET),
    Wording(Kind.QUOTA, "TPD limit reached", "tpd|rpd|86400s", r"\b(?:tpd|rpd|per 86400s)\b"),
)
# Google's names for its limits, such as GenerateRequestsPerDayPerProjectPerModel-FreeTier.
SHORT_LIMIT_NAME = "(?i)per_?(?:minute|second)"
LONG_LIMIT_NAME = "(?i)per_?(?:day|month)|daily"

ESTABLISHED = Wordings(
    Wording(Kind.QUOTA, "The usage limit has been reached", "usage limit|session limit|your limit",
            rf"(?:usage|session) limits? (?:has been |was |is )?{_SPENT}"
            rf"|{_SPENT} (?:your|the|its) [^.]{{0,40}}(?:usage|session) limit|you.ve hit your limit", unless=_NOT_YET),
    Wording(Kind.QUOTA, "Your credit balance is too low", "balance|credit|funds",
            r"(?:insufficient|not enough|out of|no remaining|run out of) (?:account |available |prepaid )?"
            r"(?:balance|credits?|funds)\b|(?:balance|credits?) (?:is |are |has been |have been )?"
            r"(?:too low|insufficient|not enough|depleted|exhausted)|n.t have any credits|no credits"
            r"|(?:used|depleted|exhausted) (?:up )?(?:all )?(?:of )?(?:your |its )?(?:\w{1,12} ){0,2}credits"
            r"|requires more credits"),
    Wording(Kind.QUOTA, "Budget has been exceeded", "budget|spend|billing",
            rf"(?:budget|spend(?:ing)? (?:limit|cap)|billing (?:hard )?limit) (?:has been |was |is )?{_SPENT}"
            rf"|(?:{_SPENT}|crossed) ?(?:\w{{1,12}} ){{0,3}}(?:budget|spend(?:ing)? (?:limit|cap))\b",
            unless=r"(?:thinking|token|retry|time|context|reasoning|flight)[ _.]budget"),
    # Gemini says the same of a per-minute throttle.
    Wording(Kind.QUOTA, "You exceeded your current quota, please check your plan and billing details",
            "plan and billing", r"quota\b.{0,30}check your plan and billing", unless=r"resource_exhausted|head to"),
    Wording(Kind.QUOTA, "Free allocated quota exceeded", "free",
            rf"free (?:allocated |tier |trial )?(?:quota|usage|of the model) (?:has been |is )?{_SPENT}"),
    Wording(Kind.QUOTA, "Your subscription payment is past due", "past due|in arrears|overdue"),
    Wording(Kind.QUOTA, "You're out of extra usage", "out of extra usage"),
    Wording(Kind.QUOTA, "余额不足", "余额不足|额度不足|额度已用|欠费"),
    Wording(Kind.CONTEXT_OVERFLOW, "Prompt is too long", "too long",
            r"(?:prompt|input|conversation|context|messages?)(?: is| was| are)? too long"),
    Wording(Kind.CONTEXT_OVERFLOW, "Your input exceeds the context window of this model", "context|model length",
            r"maximum (?:context|model) length|(?:exceed\w{0,3}|longer than|greater than|out of room in) [^.]{0,40}"
            r"context (?:window|length|size|limit)|context (?:window|length|size|limit) (?:\w{1,4} ){0,2}exceed"),
    Wording(Kind.CONTEXT_OVERFLOW, "The input token count (1200000) exceeds the maximum", "input|prompt|token limit",
            r"(?:input|prompt) (?:token count|tokens|length)\b.{0,40}(?:exceed|is longer|too l)"
            r"|maximum prompt length|exceeded model token limit|range of input length",
            unless=r"rate.?limit"),
    Wording(Kind.AUTH, "Incorrect API key provided", "key",
            r"(?:invalid|incorrect|wrong|missing) (?:x-|subscription )?api[ _-]?key|invalid subscription key"
            r"|api[ _-]?key (?:provided )?(?:is |has |was )?(?:not valid|invalid|expired|missing|reported as leaked)"),
    Wording(Kind.AUTH, "OAuth token has expired", "token",
            r"oauth token (?:has )?(?:expired|(?:been )?revoked)|invalid bearer token"
            r"|security token included in the request is (?:invalid|expired)|access token could not be refreshed"),
    Wording(Kind.AUTH, "Not logged in · Please run /login", "please run /login"),
    Wording(Kind.AUTH, "This organization has been disabled", "organization has been disabled"),
    Wording(Kind.AUTH, "User location is not supported for the API use", "location is not supported"),
    Wording(Kind.MODEL_NOT_FOUND, "Model not found: acme/nope-1", "model not found:"),
    Wording(Kind.MODEL_NOT_FOUND, "The model `nope-1` does not exist or you do not have access to it", "model",
            rf"model:? {_NAME} (?:does not exist|(?:was )?not found)|models/{_NAME} is not found|^model: {_NAME}$"
            r"|issue with the selected model|not a valid model id|model identifier is invalid|invalid model name"),
    Wording(Kind.CONTENT_FILTER, "Output blocked by content filtering policy", "content",
            r"content (?:filter(?:ing)?|management) policy|content exists risk|reason: content_filter"
            r"|blocked by the provider.s content filter"),
    Wording(Kind.CONTENT_FILTER, "Your prompt was flagged as potentially violating our usage policy",
            "flagged|usage polic|safety settings",
            r"(?:was|safeguards) flagged|violat\w{1,3} our usage polic|blocked due to safety settings"),
    Wording(Kind.OVERLOADED, "Selected model is at capacity", "model is at capacity|experiencing high demand"),
    Wording(Kind.EMPTY, "The model returned an empty response", "model returned an empty response"),
    Wording(Kind.TRUNCATED, "Model stream ended without a finish reason",
            "ended without a finish reason|stream closed before response.completed"),
    Wording(Kind.NETWORK, "stream disconnected before completion: idle timeout waiting for SSE",
            "completion: transport error|completion: idle timeout|completion: error sending|[api error: terminated]"),
)

# Hints at a lasting cause. They name the kind, and leave the retry as it was.
LASTING_HINTS = Wordings(
    Wording(Kind.AUTH, "no auth available", "auth|credential|api key|logged in|forbidden|access denied",
            r"no auth\b|unauthori[sz]ed|unauthenticated|authentication (?:fail|error|required)|not logged in|forbidden"
            r"|access denied|(?:invalid|missing|no|bad|expired|load|locate) (?:\w{1,14} )?(?:credentials|api key)"),
    Wording(Kind.MODEL_NOT_FOUND, "The requested model is not supported", "model|no endpoints found",
            rf"model(?: {_NAME})? (?:is |was |has been )?(?:not (?:supported|found|exist)|does not exist|deprecated"
            r"|decommissioned|retired|no longer)|(?:unknown|unsupported|invalid|no such) model\b"
            r"|no endpoints found for|invocation of model id"),
    Wording(Kind.QUOTA, "Quota exceeded", "quota|billing|payment|exhausted your capacity",
            rf"quota (?:has been |is )?{_SPENT}|{_SPENT} (?:\w{{1,12}} ){{0,3}}(?:quota|capacity)|payment required"
            r"|(?:enable|your) billing|billing (?:to be|is not) enabled", unless=r"rate.?limit|e\.g\. check quota"),
    Wording(Kind.CONTEXT_OVERFLOW, "Please reduce the length of the messages",
            "context window|context length|context size|reduce the length|too large"),
    Wording(Kind.CONTENT_FILTER, "The response was blocked by a safety filter",
            "content filter|content polic|moderation|safety filter|safety system|inappropriate content|敏感"),
)

# Hints at a passing cause. They name the kind, and allow a retry.
PASSING_HINTS = Wordings(
    Wording(Kind.OVERLOADED, "The server is overloaded",
            "overloaded|over capacity|at capacity|no capacity|capacity exceeded|high demand|high traffic|high load"
            "|no deployments available|currently loading|loading model|负载|繁忙"),
    Wording(Kind.OVERLOADED, "Service temporarily unavailable", "unavailable|busy",
            r"(?:temporarily|service|service is|currently) unavailable|(?:server|service|system|too) (?:is )?busy"),
    Wording(Kind.RATE_LIMIT, "Rate limit exceeded",
            "rate limit|rate-limit|ratelimit|too many requests|throttl|too many tokens, please wait|频率|频繁|限流"),
    Wording(Kind.NETWORK, "fetch failed",
            "fetch failed|failed to fetch|network error|socket hang up|other side closed|broken pipe|getaddrinfo"
            "|error sending request|upstream connect error|unexpected eof|premature close|timed out|name resolution"),
    Wording(Kind.NETWORK, "Connection reset by server", "connect",
            r"connection (?:was )?(?:error|reset|refused|closed|failed|lost|aborted|timeout)|closed connection"
            r"|(?:unable to|cannot|could not|failed to) connect|(?:server|stream) disconnected"),
)

# Hints that speak only when nothing else does.
LAST_HINTS = Wordings(
    Wording(Kind.SERVER_ERROR, "The server had an error while processing your request",
            "server error|internal error|server had an error|bad gateway|gateway time|error occurred while processing"
            "|provider returned error|upstream error"),
    Wording(Kind.NETWORK, "TypeError: terminated", "terminated|timeout", r"(?:^|: )terminated$|\btimeout\b(?!\W{0,2}=)"),
    Wording(Kind.TRUNCATED, "The stream ended unexpectedly", "stream ended|stream closed|incomplete chunked"),
    Wording(Kind.INVALID_REQUEST, "Request contains an invalid argument",
            "invalid argument|invalid request|bad request|invalid param|unknown param|unsupported param|field required"),
)
# fmt: on
