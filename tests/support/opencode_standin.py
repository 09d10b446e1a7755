"""A scripted stand-in for an OpenCode server, for payloads and races that a real one cannot be made to show.

    with StandIn() as server:
        prompt = server.script(fails({"name": "APIError", "data": {"statusCode": 402}}), answers("Done."))

A prompt that holds a script's name plays it: the first play on the first attempt, and so on, with the last
repeated. Any other prompt is answered with "The answer is 42." A play is `async def play(session)`.
"""

import asyncio
import itertools
import json
import re
import time
from collections import defaultdict

from aiohttp import web

from tests.support.opencode_plays import Session, answers
from tests.support.threaded_server import ThreadedServer

DEFAULT_MODEL = {"providerID": "mock", "modelID": "model"}


class StandIn(ThreadedServer):
    """`events=False` answers `/event` with a JSON error, which leaves a client nothing but polling."""

    def __init__(self, events=True, port=0):
        self.events = events
        self.muted = False  # subscribers stay connected and hear nothing
        self.lists = True  # it has `/children` and `/config/providers`
        self.bad_gateways = 0  # so many readings of the statuses get a proxy's 502
        self.sessions = {}
        self.prompts = []  # (session id, text), as they arrived
        self.permissions = {}
        self.subscriptions = 0
        self.models = {"mock": {"model": {}}}
        self._port = port
        self._scripts = {}
        self._played = defaultdict(int)
        self._subscribers = set()
        self._ids = itertools.count(1)

    def script(self, *plays):
        name = self.new_id("script")
        self._scripts[name] = plays
        return name

    def sessions_of(self, script):
        return [session for session in list(self.sessions.values()) if session.script == script]

    def drop_subscribers(self):
        for queue in list(self._subscribers):
            self._loop.call_soon_threadsafe(queue.put_nowait, None)

    def new_id(self, prefix):
        return f"{prefix}_{next(self._ids):08d}"

    def new_session(self, **info):
        session = Session(self, self.new_id("ses"), info)
        self.sessions[session.id] = session
        session.emit("session.created", info=session.info)
        return session

    def emit(self, kind, **properties):
        self.send(f"data: {json.dumps({'type': kind, 'properties': properties})}\n\n".encode())

    def send(self, raw):
        for queue in () if self.muted else self._subscribers:
            queue.put_nowait(raw)

    async def _serve(self, ready):
        self._loop = asyncio.get_running_loop()
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(
            [
                web.get("/event", self._event),
                web.post("/session", self._create),
                web.get("/session/status", self._statuses),
                web.get("/session/{id}", self._info),
                web.delete("/session/{id}", self._delete),
                web.post("/session/{id}/prompt_async", self._prompt),
                web.post("/session/{id}/abort", self._abort),
                web.get("/session/{id}/message", self._messages),
                web.get("/session/{id}/children", self._children),
                web.get("/permission", self._pending),
                web.post("/permission/{id}/reply", self._reply),
                web.get("/config/providers", self._providers),
            ]
        )
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self._port).start()
        ready.set_result(f"http://127.0.0.1:{runner.addresses[0][1]}")
        await asyncio.wrap_future(self._stop)
        await runner.cleanup()

    def _session(self, request):
        if found := self.sessions.get(request.match_info["id"]):
            return found
        body = {"name": "NotFoundError", "data": {"message": "Session not found"}}
        raise web.HTTPNotFound(text=json.dumps(body), content_type="application/json")

    async def _event(self, request):
        if not self.events:
            return web.json_response({"name": "UnknownError", "data": {"message": "no events"}}, status=500)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        queue = asyncio.Queue()
        self._subscribers.add(queue)
        self.subscriptions += 1
        try:
            raw = b'data: {"type":"server.connected","properties":{}}\n\n'
            while raw is not None:
                await response.write(raw)
                try:
                    async with asyncio.timeout(10):
                        raw = await queue.get()
                except TimeoutError:
                    raw = b"" if self.muted else b'data: {"type":"server.heartbeat","properties":{}}\n\n'
        finally:
            self._subscribers.discard(queue)
        return response

    async def _create(self, request):
        return web.json_response(self.new_session(title=(await request.json())["title"]).info)

    async def _info(self, request):
        return web.json_response(self._session(request).info)

    async def _delete(self, request):
        await self._session(request).abort()
        del self.sessions[request.match_info["id"]]
        return web.json_response(True)

    async def _statuses(self, request):
        if self.bad_gateways:
            self.bad_gateways -= 1
            raise web.HTTPBadGateway
        return web.json_response({s.id: s.status for s in self.sessions.values() if s.status})

    async def _prompt(self, request):
        session, body = self._session(request), await request.json()
        text = body["parts"][0]["text"]
        session.models.append(body.get("model") or (session.models or [DEFAULT_MODEL])[-1])
        self.prompts.append((session.id, text))
        session.prompted_at = time.time()
        if named := re.search(r"script_\d+", text):
            session.script = named[0]
        plays = self._scripts.get(session.script, [answers()])
        play = plays[min(self._played[session.script], len(plays) - 1)]
        self._played[session.script] += 1
        session.play(play, text)
        return web.Response(status=204)

    async def _abort(self, request):
        if session := self.sessions.get(request.match_info["id"]):
            await session.abort()
        return web.json_response(True)

    async def _messages(self, request):
        session = self._session(request)
        session.polls += 1
        return web.json_response(session.messages[-int(request.query.get("limit", 0)) :])

    async def _children(self, request):
        if not self.lists:
            raise web.HTTPNotFound
        return web.json_response([child.info for child in self._session(request).children])

    async def _pending(self, request):
        return web.json_response([asked for asked, _ in self.permissions.values()])

    async def _reply(self, request):
        if request.match_info["id"] not in self.permissions:
            raise web.HTTPNotFound
        reply = (await request.json())["reply"]
        self.permissions.pop(request.match_info["id"])[1].set_result(reply)
        return web.json_response(True)

    async def _providers(self, request):
        if not self.lists:
            raise web.HTTPNotFound
        return web.json_response({"providers": [{"id": p, "models": m} for p, m in self.models.items()]})
