"""Fixed sentences of providers and agents. They are firm evidence, so each row must be narrow."""

from stopline.rule.tables.wording import MODEL, NEAR, NOT_SPENT, SPENT, Wording, Wordings
from stopline.verdict import Kind

_CAP = r"(?:budget|spend(?:ing)? (?:limit|cap)|billing (?:hard )?limit|(?:credit|cost|key) limit)"

# Passing failures that come with the code or status of a lasting one. Alibaba's per-minute throttle has
# OpenAI's words and code for an empty account, so this table alone sees links: nothing else tells them apart.
DISGUISES = Wordings(
    Wording(
        Kind.RATE_LIMIT,
        "Allocated quota exceeded, please increase your quota limit",
        "error-code#token-limit|quota exceeded, please increase your quota limit",
        unless=r"free (?:allocated|tier|quota)",
    ),
    # new-api says `model_not_found` also while every route to a model is down.
    Wording(
        Kind.OVERLOADED,
        "No available channel for model gpt-5",
        "no available channel|无可用渠道|上游负载已饱和",
    ),
    # OpenCode Zen answers 401 while it has no provider for a model.
    Wording(Kind.OVERLOADED, "No provider available", "no provider available"),
    # Cloudflare answers 402 while the pool that its customers share is busy.
    Wording(Kind.RATE_LIMIT, "Wholesale rate limit exceeded for this gateway", "wholesale rate limit"),
    # LiteLLM answers 401 to whatever goes wrong while it looks a key up.
    Wording(
        Kind.SERVER_ERROR,
        "Authentication Error, All connection attempts failed",
        "authentication error, ",
        r"authentication error, .{0,80}"
        r"(?:connection|not connected|query engine|querying the database|reach database|timed out)",
    ),
)

# Wording that says a failure may pass. The kind stays, and the stop is held back.
DOUBT = (
    r"temporar|transient|process is refreshing|signature expired|unable to verify|deadline exceeded|timed out"
    r"|(?:is|currently|still) (?:loading|warming up|being (?:verified|processed))|令牌验证失败"
    r"|(?:again|retry) (?:shortly|soon|in a (?:moment|few (?:seconds|minutes|moments)))"
)

ESTABLISHED = Wordings(
    Wording(
        Kind.QUOTA,
        "The usage limit has been reached",
        "usage limit|session limit|your limit",
        rf"usage limits? (?:has been |was |is )?{SPENT}|you.ve hit your (?:session )?limit"
        rf"|{SPENT} (?:your|the|its) [^.]{{0,40}}usage limit",
        unless=NOT_SPENT,
    ),
    Wording(
        Kind.QUOTA,
        "Your credit balance is too low",
        "balance|credit|funds",
        r"(?:insufficient|not enough|out of|no remaining) (?:account |available |prepaid |usage )?"
        r"(?:balance|credits?|funds)\b|(?:balance|credits?) (?:is |are |has been |have been )?"
        r"(?:too low|insufficient|not enough|depleted|exhausted)|(?:n.t have any|ha(?:s|ve) no) credits"
        r"|(?:used|depleted|exhausted) (?:up )?(?:all )?(?:of )?(?:your|its|available) "
        r"(?:\w{1,12} ){0,2}credits|requires more credits",
    ),
    Wording(
        Kind.QUOTA,
        "Budget has been exceeded",
        "budget|spend|billing|credit limit|cost limit|key limit",
        rf"{_CAP} (?:has been |was |is )?{SPENT}|(?:{SPENT}|crossed) ?(?:[^\s.]{{1,16}} ){{0,4}}{_CAP}\b",
        unless=r"(?:thinking|token|retry|time|context|reasoning|flight)[ _.]budget"
        r"|rate limit for|to avoid exceed",
    ),
    # Gemini says the same of a per-minute throttle.
    Wording(
        Kind.QUOTA,
        "You exceeded your current quota, please check your plan and billing details",
        "plan and billing",
        r"quota\b.{0,30}check your plan and billing",
        unless=r"resource_exhausted|head to",
    ),
    Wording(
        Kind.QUOTA,
        "Free allocated quota exceeded",
        "free|allowance",
        rf"free (?:allocated |tier |trial )?(?:quota|usage|of the model) (?:has been |is )?{SPENT}"
        rf"|{SPENT} your (?:\w{{1,12}} ){{0,2}}allowance|allowance {NEAR}{SPENT}",
    ),
    Wording(
        Kind.QUOTA,
        "Your subscription payment is past due",
        "past due|in arrears|overdue|has expired|good standing",
        r"(?:payment|account|invoice|bill) (?:is )?(?:past due|in arrears|overdue)|overdue.payment"
        r"|(?:subscription|plan|package|trial) has expired|account is in good standing",
    ),
    Wording(
        Kind.QUOTA,
        "You're out of extra usage",
        "out of extra usage|extra usage is required|is out of usage|usage credits are required"
        "|usage credits required|requires usage credits|needs usage credits|usage limit is set to $0"
        "|usage allocation has been disabled|seat type doesn't include",
    ),
    # Claude Code names the model whose share of the plan is spent.
    Wording(
        Kind.QUOTA,
        "You've hit your Opus limit",
        "ve hit your|ve reached your|ve used your",
        r"you.ve (?:(?:hit|reached) your (?:opus|sonnet|haiku|fable) limit"
        r"|used your included [^.]{0,20}usage)",
    ),
    Wording(
        Kind.QUOTA,
        "To use Codex with your ChatGPT plan, upgrade to Plus",
        "with your chatgpt plan, upgrade to",
    ),
    Wording(
        Kind.QUOTA,
        "Your Qwen API quota has been exhausted",
        "qwen api quota has been exhausted|free tier has been discontinued|free tier was discontinued",
    ),
    Wording(Kind.QUOTA, "Individual quota reached", "individual quota reached"),
    Wording(Kind.QUOTA, "余额不足", "余额不足|额度不足|额度已用|额度已耗尽|配额已用尽|套餐已到期|欠费"),
    Wording(
        Kind.CONTEXT_OVERFLOW,
        "Prompt is too long",
        "too long|too large",
        r"(?:prompt|input|conversation|context|messages?)(?: is| was| are)? too l(?:ong|arge)",
    ),
    Wording(
        Kind.CONTEXT_OVERFLOW,
        "Your input exceeds the context window of this model",
        "context|model length",
        rf"maximum (?:context|model) length|(?:exceed\w{{0,3}}|longer than|greater than|out of room in) "
        rf"{NEAR}context (?:window|length|size|limit)"
        r"|context (?:window|length|size|limit) (?:\w{1,4} ){0,2}exceed|supports only \d{1,4}k context"
        r"|reached its context window|context limit reached",
    ),
    Wording(
        Kind.CONTEXT_OVERFLOW,
        "The input token count (1200000) exceeds the maximum",
        "input|prompt|token limit",
        r"(?:input|prompt) (?:token count|tokens|length)\b.{0,40}(?:exceed|is longer|too l)"
        r"|maximum prompt length|exceeded model token limit|range of input length|`inputs` tokens \+",
        unless=r"rate.?limit|quota|credits|(?:total|daily|weekly|monthly) limit",
    ),
    Wording(Kind.CONTEXT_OVERFLOW, "exceeded request buffer limit", "exceeded request buffer limit"),
    Wording(
        Kind.AUTH,
        "Incorrect API key provided",
        "key",
        r"(?:invalid|incorrect|wrong|missing) (?:x-)?api[ _-]?key|invalid subscription key"
        r"|api[ _-]?key (?:provided )?(?:is |has |was )?"
        r"(?:not valid|invalid|expired|missing|reported as leaked)",
    ),
    Wording(
        Kind.AUTH,
        "OAuth token has expired",
        "token",
        r"oauth token (?:has )?(?:expired|(?:been )?revoked)|invalid (?:bearer|auth) token"
        r"|security token included in the request is (?:invalid|expired)|access token could not be refreshed",
    ),
    Wording(
        Kind.AUTH, "Not logged in · Please run /login", "please run /login", unless=r"api error: (?!40[13])\d"
    ),
    Wording(
        Kind.AUTH,
        "Failed to authenticate: OAuth session expired and could not be refreshed",
        "oauth session expired|login reached its time limit|claude.ai login expired",
    ),
    Wording(
        Kind.AUTH,
        "Your account is on hold and can't use Claude Code",
        "account is on hold|oauth authentication is currently not allowed|has disabled api key authentication"
        "|allow access to claude from this network|does not have access to claude"
        "|access program is not enabled",
    ),
    Wording(
        Kind.AUTH,
        "This organization has been disabled",
        "disabled|deactivated|suspended|banned|locked",
        r"(?:account|organization|api key) (?:has been|is|was) "
        r"(?:disabled|deactivated|suspended|banned|locked)|disabled in this account",
        unless=NOT_SPENT,
    ),
    Wording(
        Kind.AUTH,
        "This credential is only authorized for use with Claude Code",
        "credential is only authorized for|organization has disabled claude",
    ),
    Wording(Kind.AUTH, "User location is not supported for the API use", "location is not supported"),
    Wording(Kind.MODEL_NOT_FOUND, "Model not found: acme/nope-1", "model not found:"),
    Wording(
        Kind.MODEL_NOT_FOUND,
        "The model `nope-1` does not exist or you do not have access to it",
        "model",
        rf"(?m)model:? {MODEL} (?:does not exist|(?:was )?not found)|models/\S{{1,200}} is not found"
        rf"|^model: {MODEL}$|issue with the selected model|not a valid model id|model identifier is invalid"
        r"|invalid model name",
    ),
    Wording(
        Kind.MODEL_NOT_FOUND,
        "Your current subscription plan does not yet include access to GLM-5",
        "plan ",
        r"plan (?:does )?not (?:yet )?(?:include access to|support model)",
    ),
    # OpenCode Zen sends this as a 401. The name of its type, read as words, makes it more than a hint.
    Wording(
        Kind.MODEL_NOT_FOUND,
        "Model glm-9 is not supported (model error)",
        "model error",
        r"^model \S{1,200} (?:is )?not supported",
    ),
    # MiniMax and new-api send theirs as a 500.
    Wording(
        Kind.CONTENT_FILTER,
        "Output data may contain inappropriate content",
        "may contain inappropriate content|new_sensitive|sensitive words detected",
    ),
    Wording(
        Kind.CONTENT_FILTER,
        "Output blocked by content filtering policy",
        "content",
        r"content (?:filter(?:ing)?|management) policy|content exists risk|reason: content_filter"
        r"|blocked by the provider.s content filter",
    ),
    Wording(
        Kind.CONTENT_FILTER,
        "Your prompt was flagged as potentially violating our usage policy",
        "flagged|usage polic|safety settings",
        r"(?:prompt|input|content|request) (?:was|has been) flagged|safeguards flagged"
        r"|violat\w{1,3} our usage polic|blocked due to safety settings",
    ),
    Wording(
        Kind.CONTENT_FILTER,
        "The input was rejected by the content policy",
        "rejected by the content policy|access to this content for safety reasons|inference hook blocked",
    ),
    Wording(
        Kind.INVALID_REQUEST,
        "Image was too large. Try resizing the image",
        "image was too large|pdf too large|pdf is password protected|as unprocessable|image poisoning"
        "|invalid audio input|access program cannot be used with",
    ),
    # Ollama, llama.cpp and proxies send these as a 500 or a 429.
    Wording(
        Kind.INVALID_REQUEST,
        "model requires more system memory (7.5 GiB) than is available",
        "requires more system memory|requires --jinja|does not support tools|input is not supported"
        "|does not support parameters|* generatecontentrequest.|jinja exception",
    ),
    Wording(
        Kind.INVALID_REQUEST,
        "Unknown parameter: 'store'",
        "unknown parameter: |unsupported parameter: |: field required|extra inputs are not permitted"
        "|no tool call|no tool output found|ids were found without",
    ),
    Wording(
        Kind.OVERLOADED,
        "Selected model is at capacity",
        "model is at capacity|experiencing high demand"
        "|flex capacity unavailable|restricted capacity is unavailable",
    ),
    Wording(
        Kind.EMPTY,
        "The model returned an empty response",
        "model returned an empty response|empty or malformed response",
    ),
    Wording(
        Kind.TRUNCATED,
        "Model stream ended without a finish reason",
        "ended without a finish reason|stream closed before response.completed"
        "|the response above may be incomplete",
    ),
    Wording(
        Kind.NETWORK,
        "stream disconnected before completion: idle timeout waiting for SSE",
        "completion: transport error|completion: idle timeout|completion: error sending"
        "|[api error: terminated]",
    ),
)
