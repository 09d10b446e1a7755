"""A request on its way to an upstream, and the ways in which its connection can fail."""

import io
import re
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError
from aiohttp.http_exceptions import ContentLengthError, TransferEncodingError
from multidict import CIMultiDict
from yarl import URL

from stopline.relay.headers import ADDED_BY_AIOHTTP

ONE_WRITE_BYTES = 256 << 10  # a larger body is sent piece by piece, at its reader's pace
BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)
NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Outbound(NamedTuple):
    url: URL
    headers: CIMultiDict[str]
    body: bytes
    to_fallback: bool = False

    async def send(
        self, session: aiohttp.ClientSession, method: str, proxy: str | None
    ) -> aiohttp.ClientResponse:
        url, headers, body, _ = self
        return await session.request(
            method,
            url,
            headers=headers,
            data=io.BytesIO(body) if len(body) > ONE_WRITE_BYTES else body or None,
            proxy=proxy,
            allow_redirects=False,
            skip_auto_headers=[name for name in ADDED_BY_AIOHTTP if name not in headers],
        )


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
