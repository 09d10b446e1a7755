"""The simulator's routes."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import orjson
from aiohttp import web

from stopline.json_values import Object
from stopline.simulator.conversation import Conversation
from stopline.simulator.playback import json_response, play, play_call
from stopline.simulator.replies import (
    Call,
    ChatReply,
    GeminiArrayReply,
    GeminiReply,
    MessagesReply,
    Reply,
    ResponsesReply,
)
from stopline.simulator.request_log import RequestLog
from stopline.simulator.scenarios import SCRIPTS, Scenario, Script, listing, parse_scenario

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 64 << 20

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
_CREDENTIAL_NAME = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


def create_app(*, show_keys: bool = False) -> web.Application:
    """Run it with `handler_cancellation=True`, or a stalled response outlives its client."""
    provider = _Provider(show_keys)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/s/{scenario}/{tag}/{path:.*}", provider.respond)
    app.router.add_get("/log/{tag}", provider.show_log)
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

    async def respond(self, request: web.Request) -> web.StreamResponse:
        reply_type = _reply_type(request)
        try:
            scenario = parse_scenario(request.match_info["scenario"])
            if reply_type is None:
                return json_response(_SIDE_ANSWER)
            conversation = Conversation(await _read_object(request))
        except ValueError as error:
            return _refusal(400, str(error))

        tag, body = request.match_info["tag"], conversation.body
        streamed = bool(body.get("stream")) or request.path.endswith(":streamGenerateContent")
        reply = reply_type(str(body.get("model", "test-model")), turn=len(conversation.messages))
        served, step = self._next_step(scenario, tag, conversation)
        entry: Object = {"served": served, "model": body.get("model"), "stream": streamed, "ended_at": None}
        if isinstance(step, Call) or step.tokens is None:  # load tests pay for no log
            entry |= self._describe(request)
            self._log.add(tag, entry)
        try:
            if isinstance(step, Call):
                return play_call(reply, step, streamed)
            return await play(request, reply, step, streamed)
        finally:
            entry["ended_at"] = time.time()

    def _next_step(
        self, scenario: Scenario, tag: str, conversation: Conversation
    ) -> tuple[str, Script | Call]:
        answer = "ok", SCRIPTS["ok"]
        if scenario.child and not conversation.is_subagent:
            call = conversation.subagent_call()
            return ("subagent_call", call) if call else answer
        if scenario.tool and (call := conversation.shell_call()):
            return "tool_call", call
        if scenario.times is not None and self._log.count_play(tag) > scenario.times:
            return answer
        return scenario.name, scenario.script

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
