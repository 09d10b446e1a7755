"""Limits that a real gateway would take a minute or another machine to show."""

import asyncio
import contextlib
import gc
import itertools
from unittest.mock import Mock

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from stopline.redaction import Redactor
from stopline.relay import engine, transfer
from stopline.relay.call import Call, RefusedError
from stopline.relay.events import Outcome, RequestEnded
from stopline.relay.relay import Relay
from stopline.relay.upstream import Upstream
from stopline_gateway.access.tokens import Access
from stopline_gateway.relay.access import authorize
from tests.support.relay_frames import CHAT, choice
from tests.support.relay_upstream import HANG, reply, stream


class Bench:
    """The relay in this process, with room for 1,000 bytes of request bodies."""

    def __init__(self, port, events):
        self.port, self.events = port, events

    @contextlib.asynccontextmanager
    async def call(self, tag, body=b"", length=None):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        length = length or len(body)
        head = f"POST /{tag}/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"
        writer.write(head.encode() + body)
        with contextlib.closing(writer):
            yield reader

    async def outcome(self):
        while not isinstance(event := await self.events.get(), RequestEnded):
            pass
        return event.outcome


@pytest.fixture
async def bench(upstream, aiohttp_raw_server, monkeypatch):
    for module in (engine, transfer):
        monkeypatch.setattr(module, "CALLER_SECONDS", 0.2)
    main, events = Upstream("main", f"{upstream.origin}/main"), asyncio.Queue()
    async with engine.Engine(max_buffered_bytes=1000) as running:
        relay = Relay(running, {"main": main}, events.put_nowait, Redactor())
        server = await aiohttp_raw_server(lambda request: relay.handle(Call(request, request.raw_path), main))
        yield Bench(server.port, events)


async def test_a_body_that_stops_coming_is_refused(bench):
    async with bench.call("x", b"{", length=2) as reader:
        assert b" 408 " in await reader.readline()


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [True, False])
async def test_a_caller_that_takes_nothing_is_dropped_and_the_upstream_is_not_blamed(
    bench, upstream, streamed
):
    endless = stream(itertools.repeat(choice({"content": "x" * 60_000})))
    tag = upstream.script(main=[endless if streamed else reply(200, {"text": "x" * (32 << 20)})])
    async with bench.call(tag):
        assert (await bench.events.get())[:2] == ("main", Outcome.CANCELLED)
        assert await asyncio.to_thread(upstream.seen(tag)[0].over.wait, 60)


async def test_a_body_counts_against_the_limit_only_until_its_stream_begins(bench, upstream):
    tag = upstream.script(main=[stream(CHAT.content, end=HANG)])
    async with bench.call(tag, b"x" * 900) as first:
        assert b" 200 " in await first.readline()
        async with bench.call(tag, b"x" * 1001) as too_much:
            assert b" 503 " in await too_much.readline()
        async with bench.call(tag, b"x" * 900) as second:
            assert b" 200 " in await second.readline()


async def test_a_caller_that_hangs_up_on_seeing_the_ending_has_had_a_success(bench, upstream):
    async with bench.call(upstream.script(main=[stream(CHAT.healthy, end=HANG)])) as reader:
        await reader.readuntil(b"[DONE]")
    assert await bench.outcome() is Outcome.SUCCEEDED


async def test_a_finished_request_leaves_nothing_behind(bench, upstream):
    tag = upstream.script(main=[stream(CHAT.content, CHAT.ending), reply(400, {}), stream(CHAT.content)])
    async with aiohttp.ClientSession() as session:
        for _ in range(3):
            with contextlib.suppress(aiohttp.ClientPayloadError):
                await (await session.post(f"http://127.0.0.1:{bench.port}/{tag}/chat/completions")).read()
    assert [await bench.outcome() for _ in range(3)] == [Outcome.SUCCEEDED, Outcome.FAILED, Outcome.CUT]
    gc.collect()
    kept = [found for found in gc.get_objects() if type(found) is transfer.Transfer]
    assert [found for found in kept if tag in found.call.path] == []


@pytest.mark.parametrize(("peer", "local"), [("192.0.2.1", False), ("::1", True), ("::ffff:127.0.0.1", True)])
def test_only_a_loopback_peer_goes_without_a_token(peer, local):
    transport = Mock(get_extra_info={"peername": (peer, 1)}.get)
    request = make_mocked_request("POST", "/", {"Host": "localhost"}, transport=transport)
    with contextlib.nullcontext() if local else pytest.raises(RefusedError, match="other hosts"):
        authorize(Access({}), request, Call(request, "/"), Upstream("main", "http://127.0.0.1"))
