"""Which headers cross the relay, and where keys are found."""

import re
from collections.abc import Collection
from urllib.parse import parse_qsl, unquote_plus

from multidict import CIMultiDict, MultiMapping

TOKEN_HEADER = "x-stopline-token"
HOLD_HEADER = "x-stopline-hold"
LABEL_HEADER = "x-stopline-label"
ID_HEADER = "x-stopline-request-id"
UPSTREAM_HEADER = "x-stopline-upstream"
TRIES_HEADER = "x-stopline-tries"
KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
KEY_PARAMETERS = ("key", "api_key", "api-key", "apikey", "access_token")
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
ADDED_BY_AIOHTTP = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
DECODED = ("gzip", "deflate", "br", "zstd")  # by aiohttp
READABLE = (*DECODED, "identity", "")

# Gateways in front of providers each have a name of their own for a credential. `code` is Azure's.
_SECRET_NAME = re.compile(
    r"auth|key|token|secret|cookie|passw|credential|signature|^sig$|^code$", re.IGNORECASE
)

# With these a key stands for another account, as with OpenAI-Organization, or a proxy's own login.
_ACCOUNT_NAME = re.compile(
    r"organi[sz]ation|project|workspace|account|tenant|user-profile|-auth", re.IGNORECASE
)
_FEATURE_NAME = re.compile(r"-beta$|^anthropic-version$", re.IGNORECASE)
_METHOD_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")

_HOP_BY_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
        *("te", "trailer", "transfer-encoding", "upgrade", "http2-settings"),
    )
)
NOT_FOR_TAPPED_UPSTREAM = _HOP_BY_HOP | {"host", "content-length", "expect"}
NOT_FOR_TAPPED_CALLER = _HOP_BY_HOP | {"content-length"}
# The relay shares its origin with the dashboard, whose cookie is a credential.
NOT_FOR_UPSTREAM = NOT_FOR_TAPPED_UPSTREAM | {"cookie", TOKEN_HEADER, HOLD_HEADER, *PROXY_HEADERS}
NOT_FOR_CALLER = NOT_FOR_TAPPED_CALLER | {"set-cookie", "alt-svc", "strict-transport-security", LABEL_HEADER}

# Any other header could be a credential or name an account, so a fallback gets these alone.
FOR_FALLBACK = frozenset(
    (
        *("accept", "content-type", "content-encoding", "user-agent"),
        *("anthropic-version", "anthropic-beta", "openai-beta"),
        *("traceparent", "tracestate"),
    )
)


def without(headers: MultiMapping[str], dropped: frozenset[str]) -> CIMultiDict[str]:
    """A copy without these names, or those that `Connection` marks as hop-by-hop."""
    for listed in headers.getall("connection", ()):
        if listed != "keep-alive":
            dropped = dropped | {name.strip() for name in listed.lower().split(",")}
    kept = CIMultiDict(headers)
    for name in dropped.intersection(map(str.lower, headers)):
        del kept[name]
    return kept


def for_caller(sent: MultiMapping[str], dropped: frozenset[str], *, verbatim: bool) -> CIMultiDict[str]:
    """A response's headers, made true of the body that the caller gets."""
    headers = without(sent, dropped)
    if not "".join(headers.values()).isprintable():  # aiohttp reads control characters, but won't write them
        headers = CIMultiDict([pair for pair in headers.items() if pair[1].expandtabs().isprintable()])
    if sent.get("content-encoding", "").lower() in DECODED:
        headers.popall("content-encoding", None)
    elif verbatim and "content-length" in sent:
        headers["Content-Length"] = sent["content-length"]
    return headers


def add_own(headers: CIMultiDict[str], id: str, upstream: str, tries: int) -> None:
    headers[ID_HEADER], headers[UPSTREAM_HEADER], headers[TRIES_HEADER] = id, upstream, str(tries)


def names_account(header: str) -> bool:
    return bool(_ACCOUNT_NAME.search(header))


def account_headers(headers: MultiMapping[str]) -> tuple[tuple[str, str], ...]:
    """Those for which a provider may refuse a key that it takes from other callers."""
    chosen = (pair for pair in headers.items() if names_account(pair[0]) or _FEATURE_NAME.search(pair[0]))
    return tuple(sorted((name.lower(), value) for name, value in chosen))


def overrides_method(headers: MultiMapping[str], query: str) -> bool:
    """Google's servers, and many frameworks, let a POST stand for a DELETE."""
    if query and any(name.lower() in ("$httpmethod", "_method") for name, _ in parse_qsl(query)):
        return True
    return any(map(headers.__contains__, _METHOD_OVERRIDES))


def key_in(value: str) -> str:
    """A header's value without its scheme, such as `Bearer`."""
    return value.strip().rpartition(" ")[2]


def keys_in(headers: MultiMapping[str], query: str) -> list[str]:
    """Every API key that a request presents."""
    keys = [key_in(value) for name in KEY_HEADERS for value in headers.getall(name, ())]
    if query:
        keys += filter(None, map(_parameter_key, query.split("&")))
    return keys


def secrets_in(headers: MultiMapping[str], query: str) -> list[str]:
    """Whatever in a request may be a credential, going by its name."""
    return [
        key_in(value) for name, value in (*headers.items(), *parse_qsl(query)) if _SECRET_NAME.search(name)
    ]


def query_for_fallback(query: str) -> str:
    pairs = query.split("&")
    return "&".join(pair for pair in pairs if not _SECRET_NAME.search(unquote_plus(pair.partition("=")[0])))


def query_without(query: str, keys: Collection[str]) -> str:
    """The query, otherwise spelled as it was."""
    return "&".join(pair for pair in query.split("&") if _parameter_key(pair) not in keys)


def _parameter_key(pair: str) -> str | None:
    name, _, value = pair.partition("=")
    return unquote_plus(value) if unquote_plus(name).lower() in KEY_PARAMETERS else None
