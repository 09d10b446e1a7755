"""A request on its way to an upstream, and the ways in which its connection can fail."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError
from aiohttp.http_exceptions import ContentLengthError, TransferEncodingError
from multidict import CIMultiDict
from yarl import URL

from stopline.relay import headers as policy
from stopline.relay.choices import UpstreamChoice
from stopline.relay.inbound import Inbound
from stopline.relay.paths import with_model
from stopline.relay.upstream import StoredKey, Upstream
from stopline.wires.request import Piece

ONE_WRITE_BYTES = 256 << 10  # a larger body is sent piece by piece, at its reader's pace
BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)
NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Outbound(NamedTuple):
    url: URL
    headers: CIMultiDict[str]
    body: Sequence[Piece]

    def send(
        self, session: aiohttp.ClientSession, method: str, proxy: str | None
    ) -> Awaitable[aiohttp.ClientResponse]:
        url, headers, body = self
        data: bytes | AsyncIterator[bytes]
        if (size := sum(map(len, body))) > ONE_WRITE_BYTES:
            data, headers["Content-Length"] = _in_slices(body), str(size)
        else:
            data = b"".join(body)
        return session.request(
            method,
            url,
            headers=headers,
            data=data or None,
            proxy=proxy,
            allow_redirects=False,
            skip_auto_headers=[name for name in policy.ADDED_BY_AIOHTTP if name not in headers] or None,
        )


def as_tapped(inbound: Inbound, upstream: Upstream) -> Outbound:
    headers = policy.without(inbound.request.headers, policy.NOT_FOR_TAPPED_UPSTREAM)
    if "accept-encoding" in headers:  # the agent may offer encodings that we cannot read
        headers["Accept-Encoding"] = "identity"
    return Outbound(_url(upstream, inbound.path, inbound.query), headers, [inbound.body])


def as_relayed(inbound: Inbound, choice: UpstreamChoice) -> Outbound:
    """Only the upstream that the caller named may see the caller's key, or its other headers."""
    path, query, sent = inbound.path, inbound.query, inbound.request.headers
    body: Sequence[Piece] = [inbound.body]
    if choice.is_fallback:
        headers = CIMultiDict([pair for pair in sent.items() if pair[0].lower() in policy.FOR_FALLBACK])
        query = policy.query_for_fallback(query)
        if choice.model != inbound.model:
            path = with_model(path, choice.model)
            if not inbound.endpoint.model or inbound.fields.get("model"):  # Azure's SDK sends it in both
                body = inbound.fields.with_field("model", choice.model)
    else:
        headers = policy.without(sent, policy.NOT_FOR_UPSTREAM)
        if dropped := (inbound.keys if choice.key else inbound.withheld):
            query = query and policy.query_without(query, dropped)
            for name in policy.KEY_HEADERS:
                for value in headers.popall(name, ()):
                    if policy.key_in(value) not in dropped:
                        headers.add(name, value)
    # Compressors hold frames back, and an error frame cannot be added to a compressed stream.
    headers["Accept-Encoding"] = "identity"
    if choice.key:
        add_key(headers, choice.upstream.key_header or _key_header(inbound), choice.key)
    return Outbound(_url(choice.upstream, path, query), headers, body)


def add_key(headers: CIMultiDict[str], name: str, key: StoredKey) -> None:
    headers[name] = f"Bearer {key.value}" if name.lower() == "authorization" else key.value


def _key_header(inbound: Inbound) -> str:
    if inbound.wire is not None:
        return inbound.wire.key_header
    headers = inbound.request.headers
    if "anthropic-version" in headers:
        return "x-api-key"
    if policy.keys_in(CIMultiDict(), inbound.query):
        return "x-goog-api-key"
    return next((name for name in policy.KEY_HEADERS if name in headers), "authorization")


def _url(upstream: Upstream, path: str, query: str) -> URL:
    return URL(f"{upstream.url}{path}?{query}" if query else upstream.url + path, encoded=True)


async def _in_slices(body: Sequence[Piece]) -> AsyncIterator[bytes]:
    for piece in body:
        for start in range(0, len(piece), ONE_WRITE_BYTES):
            yield bytes(piece[start : start + ONE_WRITE_BYTES])
            await asyncio.sleep(0)  # a fast upstream never makes us wait, and other streams need their turn


def cause_of(error: BaseException) -> str:
    """Without what aiohttp quotes: the URL, which may hold a key, and bytes that may be of an answer."""
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "it timed out"
    if isinstance(error.__cause__, ContentLengthError | TransferEncodingError):
        return "it broke in the middle of the response"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it was closed with no response"
    text = (
        error.message if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError) else str(error)
    )
    return re.sub(r"https?://\S+", "the upstream", text.partition(":\n\n")[0]) or type(error).__name__
