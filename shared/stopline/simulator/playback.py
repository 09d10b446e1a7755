"""Playing a script over HTTP."""

import asyncio
import itertools
from typing import NoReturn

import orjson
from aiohttp import web

from stopline.simulator.errors import error_response
from stopline.simulator.replies.base import Reply
from stopline.simulator.scripts import Script, ScriptEnd, StoredPayload

_PING_SECONDS = 0.1
_RESET_DELAY_SECONDS = 0.05  # lets the client read the words before its connection drops
_DELTAS_PER_TURN = 32  # a write to a fast reader never yields, which would starve other streams
_PROXY_PAGE = "<html><body><h1>502 Bad Gateway</h1></body></html>"
_FRAMING_HEADERS = ("content-length", "content-encoding", "transfer-encoding", "connection")


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=orjson.dumps(body), status=status, headers=headers, content_type="application/json"
    )


async def play(request: web.Request, reply: Reply, script: Script, streamed: bool) -> web.StreamResponse:
    if script.payload:
        return _stored(script.payload, reply, streamed)
    match script.ending:
        case ScriptEnd.PROXY_PAGE:
            return web.Response(status=502, text=_PROXY_PAGE, content_type="text/html")
        case ScriptEnd.HTTP_ERROR | ScriptEnd.ERROR_AS_200 | ScriptEnd.ERROR_FRAME if (
            script.ending is not ScriptEnd.ERROR_FRAME or not streamed
        ):
            (status, body), headers = error_response(reply.vendor, script.error, script.wait)
            return json_response(body, 200 if script.ending is ScriptEnd.ERROR_AS_200 else status, headers)
    return await (_stream if streamed else _answer_whole)(request, reply, script)


def _stored(payload: StoredPayload, reply: Reply, streamed: bool) -> web.Response:
    if payload.status is None and streamed:
        body, content_type = reply.preamble() + reply.fail_with_text(payload.body), reply.content_type
    else:
        body = payload.body.encode()
        content_type = {b"{": "application/json", b"[": "application/json", b"<": "text/html"}.get(
            body.lstrip()[:1], "text/plain"
        )
    headers = {name: value for name, value in payload.headers.items() if name not in _FRAMING_HEADERS}
    return web.Response(
        body=body, status=payload.status or 200, headers={"content-type": content_type} | headers
    )


async def _answer_whole(request: web.Request, reply: Reply, script: Script) -> web.Response:
    if script.ending in (ScriptEnd.CLOSE, ScriptEnd.RESET):
        _drop_connection(request)
    elif script.ending in (ScriptEnd.SILENCE, ScriptEnd.PINGS, ScriptEnd.BLANK_DELTAS):
        await _until_the_client_leaves()
    text = None if script.text is None else "".join(script.deltas())
    return json_response(reply.whole(text, script.call, script.reason))


async def _stream(request: web.Request, reply: Reply, script: Script) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": reply.content_type, "cache-control": "no-cache"})
    try:
        await response.prepare(request)
        await response.write(reply.preamble())
        if script.text is not None:
            await response.write(reply.open_text())
        for number, delta in enumerate(script.deltas(), start=1):
            await response.write(reply.delta(delta))
            if script.pause or number % _DELTAS_PER_TURN == 0:
                await asyncio.sleep(script.pause)
        await _end_stream(request, response, reply, script)
    except ConnectionError:
        pass  # clients are expected to leave a faulty stream
    return response


async def _end_stream(
    request: web.Request, response: web.StreamResponse, reply: Reply, script: Script
) -> None:
    match script.ending:
        case ScriptEnd.FINISH:
            await response.write(_last_content(reply, script) + reply.finish(script.reason))
        case ScriptEnd.CLOSE if script.call:
            await response.write(_last_content(reply, script))
        case ScriptEnd.ERROR_FRAME:
            error, _ = error_response(reply.vendor, script.error, script.wait)
            await response.write(reply.fail(error.body))
        case ScriptEnd.RESET:
            await asyncio.sleep(_RESET_DELAY_SECONDS)
            _drop_connection(request)
        case ScriptEnd.SILENCE:
            await _until_the_client_leaves()
        case ScriptEnd.PINGS | ScriptEnd.BLANK_DELTAS:
            for blank in itertools.cycle(("", " ", "\n")):
                await asyncio.sleep(_PING_SECONDS)
                await response.write(
                    reply.keep_alive if script.ending is ScriptEnd.PINGS else reply.delta(blank)
                )


def _last_content(reply: Reply, script: Script) -> bytes:
    closed = b"" if script.text is None else reply.close_text(script.reason)
    return closed + (reply.call(script.call) if script.call else b"")


def _drop_connection(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()


async def _until_the_client_leaves() -> NoReturn:
    """aiohttp then cancels the handler."""
    never: asyncio.Future[NoReturn] = asyncio.Future()
    await never
