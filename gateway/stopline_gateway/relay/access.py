"""Who may use the relay, and who may spend its stored keys."""

import re
from functools import lru_cache
from ipaddress import IPv6Address, ip_address

from aiohttp import HttpVersion11, web

from stopline.relay.headers import TOKEN_HEADER, key_in
from stopline.relay.inbound import Inbound, RefusedError
from stopline.relay.upstream import Upstream
from stopline_gateway.access.tokens import Access, host_name

_HOW = f"Send STOPLINE_RELAY_TOKEN as the API key, or in {TOKEN_HEADER}."
_ONLY_INFERENCE = (
    "A stored key serves only inference, token counting and model lists. "
    "To allow this request, add its path to upstreams.{}.allow_paths."
)
# Besides the standard ones: Cloudflare, Akamai, Envoy, Tailscale, and names common in HAProxy configs.
_PROXY_HEADER = re.compile(
    r"\n(?:forwarded|via\n|x-forwarded-|x-real-ip|x-client-ip|x-original-(?:for|host|ur)"
    r"|cf-connecting-ip|cdn-loop|true-client-ip|x-envoy-|tailscale-)"
)


def authorize(access: Access, request: web.Request, inbound: Inbound, upstream: Upstream) -> None:
    """Mark on the request what it may use and which of its keys are ours, or raise RefusedError."""
    if refusal := access.browser_refusal(request):
        raise RefusedError(403, refusal)
    holders = {key: holder for key in inbound.keys if (holder := access.identify(key))}
    inbound.withheld = tuple(holders)
    if (token := request.headers.get(TOKEN_HEADER)) is not None:
        if (holder := access.identify(key_in(token))) is None:
            raise RefusedError(401, f"The token in {TOKEN_HEADER} is not one of this gateway's.")
        holders[token] = holder
    for holder in holders.values():
        inbound.caller = holder.caller or ""
        if holder.may_relay_to(upstream.name):
            inbound.trusted = True
            inbound.upstreams = None if holder.caller is None else holder.upstreams
            if upstream.keys and not inbound.may_spend_keys_of(upstream):
                raise RefusedError(403, _ONLY_INFERENCE.format(upstream.name))
            return
    if holders:
        raise RefusedError(403, f"This token may not use upstream {upstream.name}. {_HOW}")
    if upstream.keys:
        raise RefusedError(401, f"Upstream {upstream.name} has a stored key. {_HOW}")
    if not _is_local(request):
        raise RefusedError(401, f"The relay needs a token from other hosts, proxies and HTTP/1.0. {_HOW}")


def _is_local(request: web.Request) -> bool:
    """A proxy on this machine also calls from loopback, but leaves a header or a public Host.

    nginx's bare `proxy_pass` leaves neither. It speaks HTTP/1.0, which no SDK or agent does.
    """
    headers = request.headers
    return (
        _is_loopback(request.remote or "")
        and request.version >= HttpVersion11
        and _names_this_machine(headers.get("Host", ""))
        and not _PROXY_HEADER.search("\n".join(("", *headers, "")).lower())
    )


@lru_cache(maxsize=64)
def _names_this_machine(host: str) -> bool:
    name = host_name(host.lower())
    return name in ("localhost", "0.0.0.0") or name.endswith(".localhost") or _is_loopback(name)


@lru_cache(maxsize=256)
def _is_loopback(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback
