"""Which failures of a text command are a provider's."""

import pytest

from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.agents.last_words import provider_error_in

TRACEBACK = (
    'Traceback (most recent call last):\n  File "/lib/openai/a.py", line 429, in f\n    llm(timeout=5)\n'
)
ORDINARY = [
    "curl: (22) The requested URL returned error: 404",
    "curl: (22) The requested URL returned error: 401",
    "curl: (22) The requested URL returned error: 503",
    "curl: (7) Failed to connect to localhost port 80: Connection refused",
    "curl: (28) Operation timed out after 1000 milliseconds",
    "curl: (6) Could not resolve host: x",
    'Traceback (most recent call last):\n  File "a.py", line 429, in <module>\nTimeoutError: timed out',
    "ConnectionRefusedError: [Errno 111] Connection refused",
    "urllib.error.HTTPError: HTTP Error 404: Not Found",
    "requests.exceptions.HTTPError: 403 Client Error: Forbidden for url: https://example.com/a",
    "requests.exceptions.HTTPError: 500 Server Error: Internal Server Error for url: http://x",
    "FAIL: test_quota\nAssertionError: expected 'insufficient_quota'\nFAILED (failures=1)",
    "AssertionError: 401 != 200",
    "a.c:3:1: error: 'model' not found",
    "sh: 1: foo: not found",
    "fatal: Authentication failed for 'https://github.com/a/b'",
    "git@github.com: Permission denied (publickey).",
    "npm ERR! code E401\nnpm ERR! 401 Unauthorized",
    "npm ERR! code ECONNRESET\nnpm ERR! network aborted",
    "cp: error writing 'x': Disk quota exceeded",
    'psql: error: FATAL: password authentication failed for user "a"',
    "gh: API rate limit exceeded for user (HTTP 403)",
    "toomanyrequests: You have reached your pull rate limit",
    "error TS2769: No overload matches this call.",
    "error: call of overloaded 'f(int)' is ambiguous",
    "Error: connect ECONNREFUSED 127.0.0.1:5432",
    "Error: Timeout of 2000ms exceeded",
    "context deadline exceeded",
    "gzip: stdin: unexpected end of file",
    "SyntaxError: unexpected EOF while parsing",
    "LookupError: Model not found: auth.User",
    "Error from server (Forbidden): pods is forbidden",
    "error: You must be logged in to the server (Unauthorized)",
    '{"status":404,"message":"Not Found"}',
    '{"error":"invalid_request"}',
    "PermissionError: [Errno 13] Permission denied",
    "django.core.exceptions.ValidationError: bad",
    "An error occurred (ThrottlingException) when calling the PutItem operation: Rate exceeded",
    "An error occurred (AccessDenied) when calling the GetObject",
    "BrokenPipeError: [Errno 32] Broken pipe",
    "src/openai/client.ts(3,1): error TS2769: No overload matches this call.",
    "ValueError: insufficient funds",
    "claude: command not found",
    "TypeError: fetch failed",
]
ORDINARY += [
    f"{TRACEBACK}TimeoutError: timed out",
    f"API Error: 429 Too Many Requests\n{TRACEBACK}OSError: no room",
    "API Error: 429 Too Many Requests, retrying\nmake: *** [all] Error 2",
    "API Error: 429 Too Many Requests\n" + "went on\n" * 20 + "no patch",
]
PROVIDERS = [
    ("429 Too Many Requests", "rate_limit"),
    ("Rate limit exceeded.", "rate_limit"),
    ("Error: 401 Unauthorized", "auth"),
    ("Error: 503 Service Unavailable\nmake: *** [review] Error 1", "overloaded"),
    ("API Error: 529 Overloaded", "overloaded"),
    ("Error: insufficient_quota", "quota"),
    ("Credit balance is too low", "quota"),
    ("Model not found: acme/nope", "model_not_found"),
    ("error: prompt is too long: 210000 tokens > 200000 maximum", "context_overflow"),
    ("curl: (7) Failed to connect to api.anthropic.com port 443", "network"),
    (f"{TRACEBACK}openai.APITimeoutError: Request timed out.", "network"),
    (f"{TRACEBACK}anthropic.BadRequestError: Error code: 400", "invalid_request"),
    ("RateLimitError: 429 slow down\n" + "    at f (/a.js:1:2)\n" * 20 + "\nNode.js v22", "rate_limit"),
    ('{\n  "error": {\n    "type": "authentication_error"\n  }\n}', "auth"),
]


@pytest.mark.parametrize("stderr", ORDINARY)
def test_an_ordinary_commands_failure_is_no_providers(stderr):
    assert provider_error_in(stderr) is None


@pytest.mark.parametrize(("stderr", "kind"), PROVIDERS)
def test_a_providers_error_is_found_among_the_last_words(stderr, kind):
    assert classify_provider_failure(terminal_signal_from_payload(provider_error_in(stderr))).kind == kind
