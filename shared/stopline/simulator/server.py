"""The simulator's routes."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import orjson
from aiohttp import web

from stopline.json_values import Object
from stopline.simulator.conversation import Conversation
from stopline.simulator.director import Asked, choose
from stopline.simulator.playback import json_response, play
from stopline.simulator.replies.anthropic import MessagesReply
from stopline.simulator.replies.base import Reply, TokenCounts
from stopline.simulator.replies.google import GeminiArrayReply, GeminiReply
from stopline.simulator.replies.openai import ChatReply, ResponsesReply
from stopline.simulator.request_log import MAX_PAYLOAD_BYTES, RequestLog
from stopline.simulator.scenarios import listing, parse_scenario
from stopline.simulator.scripts import StoredPayload

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 64 << 20
JOB_TOKENS = TokenCounts(input=1000, output=50, cache_read=600, cache_write=100)  # of each response in a job

_USAGE = "Give an agent or SDK {origin}/s/SCENARIO/TAG as its base URL. {origin}/log/TAG lists its requests."
_REPLIES: dict[str, type[Reply]] = {
    "/messages": MessagesReply,
    "/chat/completions": ChatReply,
    "/responses": ResponsesReply,
    ":generateContent": GeminiReply,
    ":streamGenerateContent": GeminiReply,
}
# Enough of an answer for the token counts and model lists that agents ask for on the side.
_SIDE_ANSWER = {"input_tokens": 9, "totalTokens": 9, "data": [], "models": []}
_MODEL_IN_PATH = re.compile(r"/models/([^/]+):\w+$")
_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)
_CREDENTIAL_NAME = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


def create_app(*, show_keys: bool = False) -> web.Application:
    """Run it with `handler_cancellation=True`, or a stalled response outlives its client."""
    provider = _Provider(show_keys)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/s/{scenario}/{tag}/{path:.*}", provider.respond)
    app.router.add_get("/log/{tag}", provider.show_log)
    app.router.add_put("/payload/{id}", provider.store_payload)
    app.router.add_get("/", _index)
    app.router.add_route("*", "/{path:.*}", _no_such_route)
    return app


@asynccontextmanager
async def serving(port: int = 0, *, show_keys: bool = False) -> AsyncIterator[str]:
    """Listen on loopback, and give the simulator's origin. Port 0 takes a free one."""
    app = create_app(show_keys=show_keys)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port, backlog=4096).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class _Provider:
    def __init__(self, show_keys: bool) -> None:
        self._show_keys = show_keys
        self._log = RequestLog()

    async def show_log(self, request: web.Request) -> web.Response:
        return json_response(self._log.entries(request.match_info["tag"]))

    async def store_payload(self, request: web.Request) -> web.Response:
        try:
            self._log.store_payload(request.match_info["id"], _payload(await _read_object(request)))
        except ValueError as error:
            return _refusal(400, str(error))
        return web.Response(status=204)

    async def respond(self, request: web.Request) -> web.StreamResponse:
        reply_type, tag = _reply_type(request), request.match_info["tag"]
        try:
            scenario = parse_scenario(request.match_info["scenario"])
            if reply_type is None:
                return json_response(_SIDE_ANSWER)
            conversation = Conversation(body := await _read_object(request))
            model = _model(request, body)
            served = choose(
                scenario, Asked(tag, conversation, _key(request), model or "", time.time()), self._log
            )
        except ValueError as error:
            return _refusal(400, str(error))

        streamed = bool(body.get("stream")) or request.path.endswith(":streamGenerateContent")
        tokens = TokenCounts() if scenario.steps is None else JOB_TOKENS
        reply = reply_type(model or "test-model", len(conversation.messages), tokens)
        entry: Object = {"served": served.name, "model": model, "stream": streamed, "ended_at": None}
        if served.script.tokens is None:  # load tests pay for no log
            entry |= {"step": served.step, "passes_at": served.passes_at} | self._describe(request)
            self._log.add(tag, entry)
        try:
            return await play(request, reply, served.script, streamed)
        finally:
            entry["ended_at"] = time.time()

    def _describe(self, request: web.Request) -> Object:
        return {
            "at": time.time(),
            "path": _printable("/" + request.match_info["path"]),
            "query": {_printable(name): self._shown(name, value) for name, value in request.query.items()},
            "headers": {name.lower(): self._shown(name, value) for name, value in request.headers.items()},
        }

    def _shown(self, name: str, value: str) -> str:
        """An agent that is pointed here may still send a real key."""
        return "[redacted]" if _CREDENTIAL_NAME.search(name) and not self._show_keys else _printable(value)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _key(request: web.Request) -> str:
    headers = request.headers
    named = headers.get("x-api-key") or headers.get("x-goog-api-key") or request.query.get("key")
    return named or headers.get("authorization", "").removeprefix("Bearer ")


def _model(request: web.Request, body: Object) -> str | None:
    if "model" in body:
        return str(body["model"])
    in_path = _MODEL_IN_PATH.search(request.path)
    return _printable(in_path[1]) if in_path else None


def _payload(given: Object) -> StoredPayload:
    status, headers, body = given.get("status"), given.get("headers") or {}, given.get("body", "")
    if status is not None and not (isinstance(status, int) and 200 <= status <= 599):
        raise ValueError("`status` must be a number from 200 to 599, or null for an error inside a stream.")
    if not isinstance(headers, dict) or not all(_HEADER.fullmatch(f"{n}:{v}") for n, v in headers.items()):
        raise ValueError("`headers` must map header names to plain ASCII values.")
    try:
        if len(orjson.dumps(given)) > MAX_PAYLOAD_BYTES:
            raise ValueError("A payload may have 1 MiB.")
    except orjson.JSONEncodeError:
        raise ValueError("The payload is nested too deeply.") from None
    text = body if isinstance(body, str) else orjson.dumps(body).decode()
    return StoredPayload(status, {name.lower(): str(value) for name, value in headers.items()}, text)


def _reply_type(request: web.Request) -> type[Reply] | None:
    if request.method != "POST":
        return None
    if request.path.endswith(":streamGenerateContent") and request.query.get("alt") != "sse":
        return GeminiArrayReply
    return next((reply for suffix, reply in _REPLIES.items() if request.path.endswith(suffix)), None)


async def _read_object(request: web.Request) -> Object:
    try:
        body = orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise ValueError(f"The request's body is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise ValueError("The request's body is not a JSON object.")
    return body


def _refusal(status: int, message: str) -> web.Response:
    """Our own error, in a shape whose message every vendor's SDK shows."""
    return json_response(
        {"type": "error", "error": {"type": "simulator_error", "code": status, "message": message}}, status
    )


async def _index(request: web.Request) -> web.Response:
    return web.Response(text=f"{_USAGE.format(origin=request.url.origin())}\n\n{listing()}")


async def _no_such_route(request: web.Request) -> web.Response:
    return _refusal(404, "The simulator has no such route. " + _USAGE.format(origin=request.url.origin()))
