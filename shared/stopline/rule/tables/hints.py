"""Loose wording. It can name a kind, but never stops a run and never takes a retry away."""

from stopline.rule.tables.wording import MODEL, SPENT, Wording, Wordings
from stopline.verdict import Kind

# Hints at a lasting cause. They name the kind, and leave the retry as it was.
LASTING = Wordings(
    Wording(
        Kind.AUTH,
        "no auth available",
        "auth|credential|api key|logged in|login fail|forbidden|access denied",
        r"no auth\b|unauthori[sz]ed|unauthenticated|authentication (?:fail|error|required)|not logged in"
        r"|login fail"
        r"|(?<!extra.)forbidden|access denied|not authori[sz]ed|(?:failed to|unable to|not) authenticate"
        r"|(?:invalid|missing|no|bad|expired|load|locate) (?:\w{1,14} )?(?:credentials|api key)",
    ),
    Wording(
        Kind.MODEL_NOT_FOUND,
        "The requested model is not supported",
        "model|no endpoints found",
        rf"model(?: version| {MODEL})? (?:is |was |has (?:been )?)?"
        r"(?:not (?:supported|found|exist|available|allowed)|does not exist"
        r"|deprecated|decommissioned|retired|no longer|reached (?:its|the) end)"
        r"|(?:unknown|unsupported|invalid|no such) model\b|no endpoints found for|invocation of model id"
        r"|model .{0,100}does not exist",
        unless=r"temporar|try again later",
    ),
    Wording(
        Kind.MODEL_NOT_FOUND, "Function '23d4': Not found for account", "not found for account|模型不存在"
    ),
    Wording(
        Kind.QUOTA,
        "Quota exceeded",
        "quota|billing|payment|subscription|exhausted your capacity|credits|recharge|top up|top-up"
        "|with a higher",
        rf"quota (?:limit )?(?:has been |is )?{SPENT}|{SPENT} (?:\w{{1,12}} ){{0,3}}(?:quota|capacity)"
        r"|no quota|payment (?:required|method)|(?:enable|your) billing|billing (?:to be|is not) enabled"
        r"|subscription expired|requires a subscription"
        r"|(?:purchase|buy|add) (?:more )?credits|recharge|top.up|key with a higher \w{1,12} limit",
        unless=r"rate[ -]limit|e\.g\. check quota|try again (?:later|shortly)",
    ),
    Wording(
        Kind.AUTH,
        "Your account does not have access to this resource",
        "access|account|organization|project|region|countr|token",
        r"(?:not|n.t) have access|not allowed (?:to use|for (?:this|your) (?:account|org))|must be verified"
        r"|(?:in|from) (?:your|this|unsupported) (?:region|countr)"
        r"|(?:access|refresh|session|sso|auth) token (?:is |has |was )?(?:expired|invalid|revoked)"
        r"|(?:failed|unable) to refresh (?:\w{1,12} ){0,2}token",
    ),
    Wording(
        Kind.CONTEXT_OVERFLOW,
        "Please reduce the length of the messages",
        "context window|context length|context size|context overflow|context limit|reduce the length"
        "|entity too large|payload too large|request too large|body too large|too many input tokens"
        "|maximum input length|max_model_len|sequence length|超长",
    ),
    Wording(
        Kind.CONTENT_FILTER,
        "The response was blocked by a safety filter",
        "content filter|content polic|content blocked|policy violation|moderation|safety filter|safety system"
        "|inappropriate content|sensitive|high risk|敏感",
        unless=r"case.(?:in)?sensitive",
    ),
)

# Hints at a passing cause. They name the kind, and allow a retry.
PASSING = Wordings(
    Wording(
        Kind.OVERLOADED,
        "The server is overloaded",
        "overload|over capacity|at capacity|no capacity|capacity exceeded|high demand|high traffic|high load"
        "|volume of traffic|degraded|being provisioned|is offline|is not ready|is unloaded|warming up"
        "|heavy load|no deployments available|no healthy upstream|currently loading|loading model|负载|繁忙",
    ),
    Wording(
        Kind.OVERLOADED,
        "Service temporarily unavailable",
        "unavailable|busy|temporarily un",
        r"temporarily un|capacity (?:is )?unavailable|(?:service|service is|upstream|currently) unavailable"
        r"|(?:server|service|system|too) (?:is )?busy",
    ),
    Wording(
        Kind.RATE_LIMIT,
        "Rate limit exceeded",
        "rate limit|rate-limit|ratelimit|too many requests|throttl|too many tokens, please wait|too frequent"
        "|limiting requests|too quickly|resource exhausted|resource has been exhausted|频率|频繁|限流|速率"
        "|slow down|too fast|too many active|too many connections|request limit",
    ),
    Wording(
        Kind.NETWORK,
        "fetch failed",
        "fetch failed|failed to fetch|network error|socket hang up|other side closed|broken pipe|getaddrinfo"
        "|error sending request|upstream connect error|unexpected eof|premature close|timed out"
        "|name resolution|no such host|unreachable|tls handshake|socket connection"
        "|error decoding response|network issue|网络",
    ),
    Wording(
        Kind.NETWORK,
        "Connection reset by server",
        "connect",
        r"connection (?:was |attempts )?(?:error|reset|refused|closed|failed|lost|aborted|timeout)"
        r"|closed connection|(?:unable to|cannot|could not|failed to) connect|(?:server|stream) disconnected",
    ),
    Wording(
        Kind.SERVER_ERROR,
        "The server had an error while processing your request",
        "server had an error|internal server error|has crashed|failed to load model|unexpected server status",
    ),
)

# A rejected request may pass, whatever else it says, if it asks for time.
ASKS_FOR_TIME = (
    r"(?:retry|again) (?:later|shortly)|with (?:exponential )?backoff|稍后(?:再|重)试|timeout while"
)
# It may also pass if it asks for a retry or blames a router's upstream, and finds no fault with the request.
ASKS_FOR_RETRY = (
    r"(?m)(?:^|[.!,;:] |- |please |you can |you may |safe to )"
    r"(?:retry|try(?=[ \w]{0,14} again)|resend|resubmit)"
    r"(?: it| (?:your|the|this) request)?(?: again)?(?:[.!,]| ?$| \(| or | soon| in a | after a )"
    r"|transient|temporary (?:error|failure|issue|problem)|请重试|暂时"
)
BLAMES_UPSTREAM = (
    r"upstream[ _](?:\w{1,12} ){0,2}(?:error|fail|time)|(?:error|failure|response) from (?:the )?upstream"
    r"|provider (?:returned (?:an )?)?error|(?:get|no) (?:a )?response from (?:the )?provider"
    r"|all (?:\w{1,12} )?(?:providers|upstreams) failed|bad response status code|上游"
)
FINDS_FAULT = (
    r"invalid(?! request(?: error)?\.$| response)|\bmust\b|\brequire[sd]\b"
    r"|unsupported|not (?:support|allow|permit|valid)"
    r"|missing|unknown (?!error)|unrecognized|exceed|too (?:long|large|many|short|small)"
    r"|\bexpected\b|malformed"
    r"|(?:cannot|can.t|may not) be"
    r"|\b(?:fix|check|correct|reduce|remove|change|modify|adjust|update) (?:the|your)"
    r"|not found|参数"
)

# The mere topic of a failure that will not be retried, where no other hint speaks.
TOPICS = Wordings(
    Wording(
        Kind.QUOTA,
        "The cost is more than your available quota",
        "credit|balance|billing|quota|spend|额度|余额",
        r"\b(?:credits?|balance|billing|quota|spend(?:ing)?)\b|额度|余额",
        unless=r"quota project|rate.?limit",
    ),
    Wording(
        Kind.CONTENT_FILTER,
        "Content violates usage guidelines",
        "violat|safety|unsafe|harmful|t help with|guardrail",
        r"violat.{0,40}(?:polic|guideline|terms)|safety(?![_a-z])|unsafe|harmful"
        r"|t help with|by (?:a )?guardrail",
    ),
    Wording(
        Kind.CONTEXT_OVERFLOW,
        "The request holds too many tokens",
        "token",
        r"too many tokens|token limit|tokens?\b.{0,60}(?:exceed|too l)|exceed.{0,60}\btokens\b"
        r"|input token count",
        unless=r"max_\w{0,11}tokens|maxtokens|output|maximum tokens you",
    ),
    Wording(
        Kind.MODEL_NOT_FOUND,
        "The provider for that model is not registered",
        "model",
        r"model\b.{0,80}(?:not (?:be )?(?:found|registered|enabled|available|loaded)|disabled|unavailable)"
        r"|(?:find|supported|valid) model|(?:no|invalid|unknown) .{0,20}for (?:the )?(?:requested )?model",
    ),
    Wording(
        Kind.AUTH,
        "The api_key option must be set",
        "api key|api_key|api-key|apikey|credential|log in|sign in",
    ),
)

# Hints that speak only when nothing else does.
LAST = Wordings(
    Wording(
        Kind.SERVER_ERROR,
        "An error occurred while processing your request",
        "server error|internal error|bad gateway|gateway time"
        "|error occurred while processing|provider returned error|finish_reason: error"
        "|upstream error|upstream request failed|temporary error"
        "|unexpected error during processing|please retry|please try again later|内部错误|稍后",
        unless=r"unexpected server error\. check server logs",  # OpenCode's own server, not the provider's
    ),
    Wording(
        Kind.NETWORK,
        "TypeError: terminated",
        "terminated|timeout",
        r"(?m)(?:^|: )terminated$|\btimeout\b(?!\W{0,2}=)",
    ),
    Wording(
        Kind.EMPTY,
        "Received an empty response",
        "empty response|empty completion|without content|without sending any chunks",
    ),
    Wording(
        Kind.TRUNCATED,
        "The stream ended unexpectedly",
        "stream|sse |chunk",
        r"\b(?:stream(?:ed|ing)?|sse)\b.{0,30}(?:ended|closed|error|fail|interrupt|abort|stall)"
        r"|(?:incomplete|malformed|truncated|end of) (?:stream|sse|chunk)",
    ),
    Wording(
        Kind.INVALID_REQUEST,
        "Request contains an invalid argument",
        "invalid argument|invalid request|bad request|invalid param|unknown param|unsupported param"
        "|field required|validation fail|validation error|invalid value|invalid schema|are not permitted",
    ),
    Wording(
        Kind.INVALID_REQUEST,
        "tool_use ids must be unique",
        "tool_use|tool_result|tool_call|tool_choice|max_tokens|messages.|messages[|reasoning_content"
        "|function call|thinking block|thought_signature",
    ),
)
