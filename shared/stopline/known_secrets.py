"""Which values are secrets. A false one would be masked in every answer, so each must look the part."""

import binascii
from collections.abc import Iterator, Mapping, Sequence

from stopline.patterns import compiled

SHORTEST_SECRET = 6
_SHORTEST_KEY = 8

_SECRET_WORDS = frozenset({"KEY", "KEYS", "PAT", "PASS", "AUTH", "AUTHORIZATION", "JWT", "COOKIE", "BEARER"})
_SECRET_ENDINGS = ("TOKEN", "SECRET", "SECRETS", "APIKEY", "CREDENTIAL", "CREDENTIALS")
_PASSWORD_ENDINGS = ("PASSWORD", "PASSWD", "PASSPHRASE", "_PWD")
# API_KEY_FILE and AUTH_METHOD describe a secret; CACHE_KEY and GIT_CONFIG_KEY_0 are none.
_DESCRIBES = (
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|SOCK|NAME|USER|USERNAME|EMAIL|ENV|VAR|TYPE|MODE|METHOD|PROVIDER"
    r"|HELPER|COMMAND|CMD|STORE|BACKEND|SCOPES?|DOMAIN|REGION|PREFIX|FORMAT|SOURCE|TTL|MS|EXPIRY|ENABLED)$"
    r"|(?:CACHE|PUBLIC|CONFIG|SORT|PARTITION|PROJECT|ISSUE|RESTORE)_KEY"
)
# What people set when a program insists on a key that it will not use.
_PLACEHOLDER = (
    r"(?i)false|(?:en|dis)abled|default|required|optional|undefined|unused|ignored|secret|password|postgres"
    r"|changeme|example|testing|placeholder|anything|not[-_ ]?(?:needed|set|used)|ollama|lm-?studio"
    r"|api[-_]?key|\[?redacted\]?|(.)\1*"
)
_PATH = r"(?:~|\.{1,2})?/.*"
_BASE64 = r"(?=.*[A-Z])[A-Za-z0-9+/=]{32,}"  # an AWS secret key may start with a slash
_URL_PASSWORD = r"://[^\s/:@]{0,200}:([^\s/@]{1,500})@"
_NAMED_VALUE = (
    r"""(?i)(?:key|token|secret|password|authorization)"? ?[:=] ?"?(?:bearer |basic )?([\w.+/=~-]{12,})"""
)


def in_environment(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        name, value = name.upper(), value.strip()
        if "@" in value:
            yield from compiled(_URL_PASSWORD).findall(value)
        if name.endswith("HEADERS") or value.startswith("{"):  # custom headers, or a whole config
            yield from compiled(_NAMED_VALUE).findall(value)
        if name.endswith(_PASSWORD_ENDINGS) or (_names_a_secret(name) and _could_be_a_key(value)):
            yield value


def in_arguments(argv: Sequence[str]) -> Iterator[str]:
    """As in `API_KEY=… claude`, `--api-key …` or `--mcp-config '{"token": …}'`."""
    for word, following in zip(argv, [*argv[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if not equals and word.startswith("--"):
            value = following
        is_prose_or_flag = value.startswith("--") or (" " in value and not (equals or value.startswith("{")))
        if value and not is_prose_or_flag and (name := name.lstrip("-").replace("-", "_")).isidentifier():
            yield from in_environment({name: value})


def spellings(secret: str) -> set[str]:
    """The forms in which a secret may turn up in output. A trivial value has none."""
    secret = secret.strip()
    if len(secret) < SHORTEST_SECRET or compiled(_PLACEHOLDER).fullmatch(secret):
        return set()
    if secret.lower().startswith(("bearer ", "basic ")):
        return spellings(secret.partition(" ")[2])
    encoded = secret.encode(errors="replace")
    forms = {secret, *_in_base64(encoded)}
    if not compiled(r"[A-Za-z0-9_.~-]*").fullmatch(secret):
        import json
        from urllib.parse import quote, quote_plus, unquote

        in_json = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
        forms |= {*in_json, *(json.dumps(form)[1:-1] for form in in_json)}
        forms |= {quote(encoded, safe=""), quote_plus(encoded), unquote(secret)}
        forms.add(encoded.decode("latin-1"))  # what percent escapes give when they are decoded one by one
        forms.update(line.strip() for line in secret.splitlines() if len(line.strip()) >= 40)
    return {form for form in forms if len(form) >= SHORTEST_SECRET}


def _in_base64(secret: bytes) -> Iterator[str]:
    """The characters that the secret alone decides, at each of its three places in base64's groups."""
    for offset in range(3):
        text = binascii.b2a_base64(bytes(offset) + secret).decode()
        own = text[-(-offset * 4 // 3) : (offset + len(secret)) * 4 // 3]
        yield own
        yield own.replace("+", "-").replace("/", "_")


def _names_a_secret(name: str) -> bool:
    endings = _SECRET_ENDINGS + _PASSWORD_ENDINGS
    named = any(word in _SECRET_WORDS or word.endswith(endings) for word in name.replace("-", "_").split("_"))
    return named and not compiled(_DESCRIBES).search(name)


def _could_be_a_key(value: str) -> bool:
    if len(value) < _SHORTEST_KEY or (value.isdigit() and len(value) <= 10):
        return False
    return not compiled(_PATH).fullmatch(value) or bool(compiled(_BASE64).fullmatch(value))
