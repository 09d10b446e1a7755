"""Whether a URL is on this machine, and which proxy the environment names for it."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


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
