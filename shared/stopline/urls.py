"""A server's URL: whether it is sound, whether it is on this machine, and which proxy leads to it."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def base_url(
    written: str, subject: str = "", *, example: str = "https://example.com", secret_in: str = ""
) -> str:
    """The URL to append paths to. A ValueError about `subject` never quotes it: it may hold a password."""

    def refusal(fault: str) -> ValueError:
        return ValueError(f"{subject} {fault}".lstrip())

    url = written.strip()
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise refusal(f"has a malformed host or port; it should look like {example}") from None
    if not sound or " " in url or not url.isprintable():
        raise refusal(f"should be a URL with http:// or https:// and no spaces, such as {example}")
    if "@" in parts.netloc or "?" in url or "#" in url:
        advice = f"; a secret goes in {secret_in}" if secret_in else ""
        raise refusal(f"should be a URL without a password, a query or a fragment{advice}")
    return parts.geturl().rstrip("/")


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def bypassing_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment of a program that must reach a server of ours on loopback directly."""
    changed = dict(environment)
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        for name in ("no_proxy", "NO_PROXY"):
            direct = environment.get(name) or environment.get(name.swapcase())
            if direct != "*":  # it means every host only when it stands alone
                changed[name] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return changed


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """The proxy that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY choose for a URL.

    aiohttp's `trust_env` would look this up in a thread for every request, and also read ~/.netrc.
    """

    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy") or environment.get(f"{name.upper()}_PROXY") or ""

    parts = urlsplit(url)
    general = "" if setting("all").startswith("socks") else setting("all")  # aiohttp speaks no SOCKS
    if not (proxy := setting(parts.scheme) or general):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(parts.netloc, {"no": setting("no").replace("*.", ".")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
