"""What the site must do for any gateway behind it. The replica tests put real gateways there."""

import asyncio
import contextlib

import aiohttp
import pytest
from aiohttp import web

from tests.support.nginx import nginx
from tests.support.programs import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
async def front(aiohttp_server, tmp_path, closed_port):
    """Serves a handler behind the site, beside a replica that is down."""

    async def serve(handler):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", handler)
        server = await aiohttp_server(app)
        site = stack.enter_context(nginx(tmp_path, [closed_port, server.port], tls=True))
        session = aiohttp.ClientSession(site.url, connector=aiohttp.TCPConnector(ssl=site.trust))
        return site, await stack.enter_async_context(session)

    async with contextlib.AsyncExitStack() as stack:
        yield serve


async def test_an_event_passes_at_once_and_a_cut_stream_stays_cut(front):
    first_arrived = asyncio.Event()

    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"data: one\n\n")
        await first_arrived.wait()
        request.transport.close()
        return response

    _, client = await front(stream)
    async with asyncio.timeout(30), client.get("/v1/events") as response:
        assert await response.content.readuntil(b"\n\n") == b"data: one\n\n"
        first_arrived.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


async def test_a_large_post_reaches_the_live_replica_unchanged_and_marked_as_proxied(front):
    async def echo(request):
        size = len(await request.read())
        return web.json_response({"path": request.raw_path, "size": size, **request.headers})

    site, client = await front(echo)
    path = "/relay/gemini/v1beta/models/a%2Fb:streamGenerateContent?alt=sse"
    for _ in range(2):  # round robin sends one of them to the dead replica first
        sent = {"session_id": "7", "X-Forwarded-For": "203.0.113.9", "Upgrade": "websocket"}
        async with client.post(path, data=b"x" * 1_040_000 * 2, headers=sent) as response:
            seen = await response.json()
        assert (seen["path"], seen["size"], seen["session_id"]) == (path, 2_080_000, "7")
        assert (seen["X-Forwarded-For"], seen["X-Forwarded-Proto"]) == ("127.0.0.1", "https")
        assert seen["Upgrade"] == "websocket"
        assert f"https://{seen['Host']}" == site.url


async def test_no_log_holds_a_token_from_the_query_and_metrics_stay_inside(front):
    async def accept(request):
        return web.Response()

    site, client = await front(accept)
    for path, status in (("/?token=hush", 200), ("/?token=hush", 200), ("/metrics", 404)):
        async with client.get(path) as response:
            assert response.status == status
    eventually(lambda: "GET /metrics" in site.logs())
    assert 'upstream_status="502, 200"' in site.logs()
    assert "hush" not in site.logs()
