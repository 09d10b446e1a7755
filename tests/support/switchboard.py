"""One provider URL whose scenario a test can change while agents are using it."""

import asyncio
import uuid

import aiohttp
from aiohttp import web

from tests.support.threaded_server import ThreadedServer

_PASSED_ON = ("content-type", "retry-after", "x-should-retry")


class Switchboard(ThreadedServer):
    """It passes each request on to the simulator, under the present `scenario`."""

    def __init__(self, simulator, scenario):
        self.scenario = scenario
        self._simulator = simulator
        self._tag = uuid.uuid4().hex[:12]

    async def _serve(self, ready):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self._pass_on)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with aiohttp.ClientSession() as self._http:
            ready.set_result(f"http://127.0.0.1:{runner.addresses[0][1]}")
            await asyncio.wrap_future(self._stop)
            await runner.cleanup()

    async def _pass_on(self, request):
        url = self._simulator.url(self.scenario, self._tag) + request.path_qs
        headers = {"content-type": "application/json"}
        async with self._http.request(
            request.method, url, data=await request.read(), headers=headers
        ) as reply:
            kept = {name: reply.headers[name] for name in _PASSED_ON if name in reply.headers}
            return web.Response(status=reply.status, headers=kept, body=await reply.read())
