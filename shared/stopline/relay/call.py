"""A caller's request, and the form that it takes for each upstream."""

import re
from collections.abc import Collection
from functools import cached_property
from time import monotonic
from urllib.parse import unquote

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from stopline.json_values import parse_json
from stopline.relay import headers as policy
from stopline.relay.outbound import Outbound
from stopline.relay.upstream import Upstream
from stopline.wires import wire_of_path

# Some servers also split at a backslash, and Tomcat reads "..;x" as "..".
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?\s*(?:[/\\;?#\x00]|$)")


class RefusedError(Exception):
    """The relay's own answer to a request that it will not send on."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Call:
    """`target` is the rest of the path and the query, exactly as the caller spelled them."""

    def __init__(self, request: web.BaseRequest, target: str) -> None:
        self.request = request
        self.arrived = monotonic()
        self.path, _, self.query = target.partition("?")
        self.wire = wire_of_path(self.path) if request.method == "POST" else None
        self.keys = policy.keys_in(request.headers, self.query)
        self.body = b""
        self.size = 0  # of the body, for as long as it counts against the limit on memory
        self.trusted = False  # may use stored keys
        self.withheld: Collection[str] = ()  # those of `keys` that are the gateway's own tokens

    def check(self) -> None:
        if self.request.headers.get("upgrade", "").lower() == "websocket":
            # On this status alone Codex turns to HTTP at once; on others it first retries.
            raise RefusedError(426, "The relay does not carry WebSockets. Use HTTP.")
        if _escapes(self.path):
            raise RefusedError(400, "The path must not hold a '.' or '..' segment.")

    @cached_property
    def acts_on_provider(self) -> bool:
        """Asked only after a failure, so a healthy request's body is never parsed."""
        request = parse_json(self.body)
        return self.wire is None or not isinstance(request, dict) or self.wire.runs_tools(request)

    def secrets(self) -> list[str]:
        return [*self.keys, *policy.secrets_in(self.request.headers, self.query)]

    def as_tapped(self, upstream: Upstream) -> Outbound:
        headers = policy.without(self.request.headers, policy.NOT_FOR_TAPPED_UPSTREAM)
        if "accept-encoding" in headers:  # the agent may offer encodings that we cannot read
            headers["Accept-Encoding"] = "identity"
        return Outbound(_url(upstream, self.path, self.query), headers, self.body)

    def as_asked(self, upstream: Upstream) -> Outbound:
        """For the upstream that the caller named, the only one that may see the caller's key."""
        headers = policy.without(self.request.headers, policy.NOT_FOR_UPSTREAM)
        query = self.query
        if dropped := (self.keys if upstream.key else self.withheld):
            query = policy.query_without(query, dropped)
            for name in policy.KEY_HEADERS:
                kept = [value for value in headers.popall(name, ()) if policy.key_in(value) not in dropped]
                headers.extend([(name, value) for value in kept])
        return self._outbound(upstream, self.path, query, headers, self.body)

    def as_fallback(self, upstream: Upstream) -> Outbound | None:
        """None if the request cannot be given the fallback's model."""
        assert self.wire is not None
        request: tuple[str, bytes] | None = (self.path, self.body)
        if upstream.model:
            request = self.wire.with_model(self.path, self.body, upstream.model)
        if request is None:
            return None
        offered = self.request.headers.items()
        headers = CIMultiDict([pair for pair in offered if pair[0].lower() in policy.FOR_FALLBACK])
        outbound = self._outbound(
            upstream, request[0], policy.query_for_fallback(self.query), headers, request[1]
        )
        return outbound._replace(to_fallback=True)

    def _outbound(
        self, upstream: Upstream, path: str, query: str, headers: CIMultiDict[str], body: bytes
    ) -> Outbound:
        # Compressors hold frames back, and an error frame cannot be added to a compressed stream.
        headers["Accept-Encoding"] = "identity"
        if upstream.key:
            name = upstream.key_header or self._key_header()
            headers[name] = f"Bearer {upstream.key}" if name.lower() == "authorization" else upstream.key
        return Outbound(_url(upstream, path, query), headers, body)

    def _key_header(self) -> str:
        if self.wire is not None:
            return self.wire.key_header
        headers = self.request.headers
        if "anthropic-version" in headers:
            return "x-api-key"
        if policy.keys_in(CIMultiDict(), self.query):
            return "x-goog-api-key"
        return next((name for name in policy.KEY_HEADERS if name in headers), "authorization")


def _url(upstream: Upstream, path: str, query: str) -> URL:
    return URL(f"{upstream.url}{path}?{query}" if query else upstream.url + path, encoded=True)


def _escapes(path: str) -> bool:
    """Whether any server behind the upstream, however often it decodes, could climb out of `url`."""
    if path[:1] not in ("", "/"):
        return True
    for _ in range(4):
        if _DOT_SEGMENT.search(path):
            return True
        if (decoded := unquote(path)) == path:
            return False
        path = decoded
    return True
