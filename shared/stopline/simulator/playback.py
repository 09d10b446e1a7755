"""Playing a script over HTTP."""

import asyncio
from typing import NoReturn

import orjson
from aiohttp import web

from stopline.simulator.errors import ERRORS, error_headers
from stopline.simulator.replies import Call, Reply
from stopline.simulator.scenarios import Ending, Script

_PING_SECONDS = 0.1
_RESET_DELAY_SECONDS = 0.05  # lets the client read the words before its connection drops
_DELTAS_PER_TURN = 32  # a write to a fast reader never yields, which would starve other streams
_PROXY_PAGE = "<html><body><h1>502 Bad Gateway</h1></body></html>"


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=orjson.dumps(body), status=status, headers=headers, content_type="application/json"
    )


def play_call(reply: Reply, call: Call, streamed: bool) -> web.Response:
    if streamed:
        return web.Response(
            body=reply.preamble() + reply.finish_with_call(call), content_type=reply.content_type
        )
    return json_response(reply.whole(call))


async def play(request: web.Request, reply: Reply, script: Script, streamed: bool) -> web.StreamResponse:
    match script.ending:
        case Ending.PROXY_PAGE:
            return web.Response(status=502, text=_PROXY_PAGE, content_type="text/html")
        case Ending.ERROR_AS_200:
            return json_response(ERRORS[reply.vendor][script.error].body)
        case Ending.HTTP_ERROR | Ending.ERROR_FRAME if script.ending is Ending.HTTP_ERROR or not streamed:
            status, body = ERRORS[reply.vendor][script.error]
            return json_response(body, status, error_headers(reply.vendor, script.error))
    return await (_stream if streamed else _answer_whole)(request, reply, script)


async def _answer_whole(request: web.Request, reply: Reply, script: Script) -> web.Response:
    if script.ending in (Ending.CLOSE, Ending.RESET):
        _drop_connection(request)
    elif script.ending in (Ending.SILENCE, Ending.PINGS):
        await _until_the_client_leaves()
    return json_response(reply.whole("".join(script.deltas()), refused=script.ending is Ending.REFUSE))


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
        case Ending.FINISH | Ending.REFUSE:
            await response.write(reply.finish(refused=script.ending is Ending.REFUSE))
        case Ending.ERROR_FRAME:
            await response.write(reply.fail(ERRORS[reply.vendor][script.error].body))
        case Ending.RESET:
            await asyncio.sleep(_RESET_DELAY_SECONDS)
            _drop_connection(request)
        case Ending.SILENCE:
            await _until_the_client_leaves()
        case Ending.PINGS:
            while True:
                await asyncio.sleep(_PING_SECONDS)
                await response.write(reply.keep_alive)


def _drop_connection(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()


async def _until_the_client_leaves() -> NoReturn:
    """aiohttp then cancels the handler."""
    never: asyncio.Future[NoReturn] = asyncio.Future()
    await never
