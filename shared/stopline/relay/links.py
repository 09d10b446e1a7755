"""Links that SDKs follow with their key. Where that is our token, they must lead back to the relay."""

import re

from multidict import CIMultiDict

from stopline.relay.inbound import Inbound
from stopline.relay.upstream import Upstream

_BATCHES = "/messages/batches"
_RESULTS_URL = re.compile(rb'("results_url"\s*:\s*")https?:[^"]*?\\?/messages\\?/batches(?=\\?/)')
_UPLOAD_URL = "x-goog-upload-url"


def has_results_url(inbound: Inbound) -> bool:
    return inbound.trusted and _BATCHES in inbound.path and not inbound.path.rstrip("/").endswith("/results")


def with_own_results_url(body: bytes, inbound: Inbound) -> bytes:
    batches = _base_url(inbound) + inbound.path.partition(_BATCHES)[0] + _BATCHES
    own = re.sub(r'["\\]', "", batches).encode(errors="replace")
    return _RESULTS_URL.sub(lambda found: found[1] + own, body)


def guard_headers(headers: CIMultiDict[str], status: int, inbound: Inbound, upstream: Upstream) -> None:
    if status >= 300:
        headers.popall("location", None)
    if (link := headers.pop(_UPLOAD_URL, "")).startswith(f"{upstream.url}/"):
        headers[_UPLOAD_URL] = _base_url(inbound) + link.removeprefix(upstream.url)


def _base_url(inbound: Inbound) -> str:
    """What the caller gave its SDK for this upstream."""
    request = inbound.request
    scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme
    return f"{scheme}://{request.host}{request.rel_url.raw_path.removesuffix(inbound.path)}"
