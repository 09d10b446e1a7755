"""Limits that a real gateway would take a minute or another machine to show."""

import asyncio
import contextlib
import gc
import itertools
import math
import threading
import time
from dataclasses import replace
from unittest.mock import Mock

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from stopline.redaction import Redactor
from stopline.relay import background_probe, downstream, engine, exchange, health, holding, limits, transfer
from stopline.relay.events import RequestEnded, RequestOutcome
from stopline.relay.inbound import Inbound, RefusedError
from stopline.relay.relay import Relay
from stopline.relay.upstream import Upstream
from stopline_gateway.access.tokens import Access
from stopline_gateway.relay.access import authorize
from tests.support.relay_frames import CHAT, choice
from tests.support.relay_upstream import HANG, reply, stream

STREAMING = b'{"stream": true}'
HEALTHY = stream(CHAT.healthy)


class Bench:
    """The relay in this process, with room for 1,000 bytes of request bodies."""

    def __init__(self, port, events, relay):
        self.port, self.events, self.relay = port, events, relay

    @contextlib.asynccontextmanager
    async def call(self, tag, body=b"", length=None):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        length = length or len(body)
        head = f"POST /{tag}/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"
        writer.write(head.encode() + body)
        with contextlib.closing(writer):
            yield reader

    async def ended(self):
        while not isinstance(event := await self.events.get(), RequestEnded):
            pass
        return event

    async def outcome(self):
        return (await self.ended()).outcome

    def add_fallback(self, **settings):
        main = replace(self.relay.setup.upstreams["main"], fallback=("local",), **{"retries": 0} | settings)
        local = Upstream("local", main.url.replace("main", "local"))
        self.relay.configure({"main": main, "local": local}, Redactor())

    async def served_by(self, tag, body=STREAMING):
        async with self.call(tag, body):
            return (await self.ended()).served_by

    @property
    def streaks(self):
        return self.relay.setup.health["main"].streaks

    def make_probe_due(self):
        for streak in self.streaks.values():
            streak.until = time.monotonic()


@pytest.fixture
async def bench(upstream, aiohttp_raw_server, monkeypatch):
    for module in (engine, downstream):
        monkeypatch.setattr(module, "CALLER_SECONDS", 0.2)
    main, events = Upstream("main", f"{upstream.origin}/main"), asyncio.Queue()
    async with engine.Engine(max_buffered_bytes=1000) as running:
        relay = Relay(running, {"main": main}, events.put_nowait, Redactor())
        server = await aiohttp_raw_server(
            lambda request: relay.handle(Inbound(request, request.raw_path), relay.setup.upstreams["main"])
        )
        yield Bench(server.port, events, relay)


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
        assert await bench.outcome() is RequestOutcome.CANCELLED
        assert bench.relay.setup.health["main"].streaks == {}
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
    assert await bench.outcome() is RequestOutcome.SUCCEEDED


async def test_a_finished_request_leaves_nothing_behind(bench, upstream):
    tag = upstream.script(main=[stream(CHAT.content, CHAT.ending), reply(400, {}), stream(CHAT.content)])
    async with aiohttp.ClientSession() as session:
        for _ in range(3):
            with contextlib.suppress(aiohttp.ClientPayloadError):
                await (await session.post(f"http://127.0.0.1:{bench.port}/{tag}/chat/completions")).read()
    assert [await bench.outcome() for _ in range(3)] == [
        RequestOutcome.SUCCEEDED,
        RequestOutcome.FAILED,
        RequestOutcome.CUT,
    ]
    gc.collect()
    kept = [found for found in gc.get_objects() if type(found) is transfer.Transfer]
    assert [found for found in kept if tag in found.inbound.path] == []


@pytest.mark.parametrize(("peer", "local"), [("192.0.2.1", False), ("::1", True), ("::ffff:127.0.0.1", True)])
def test_only_a_loopback_peer_goes_without_a_token(peer, local):
    transport = Mock(get_extra_info={"peername": (peer, 1)}.get)
    request = make_mocked_request("POST", "/", {"Host": "localhost"}, transport=transport)
    with contextlib.nullcontext() if local else pytest.raises(RefusedError, match="other hosts"):
        authorize(Access({}), request, Inbound(request, "/"), Upstream("main", "http://127.0.0.1"))


async def give_up_thrice(bench, upstream, tag, monkeypatch):
    monkeypatch.setattr(exchange, "GAVE_UP_SECONDS", 0)
    bench.add_fallback()
    for number in range(3):
        async with bench.call(tag, STREAMING):
            await until(lambda number=number: len(upstream.seen(tag)) > number)
        assert await bench.outcome() is RequestOutcome.GAVE_UP


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("hang", [[HANG], stream(CHAT.preamble, end=HANG)])
@pytest.mark.parametrize("body", [STREAMING, b"{}"])
async def test_callers_that_give_up_move_the_rest_on_and_none_waits_for_a_probe(
    bench, upstream, monkeypatch, hang, body
):
    monkeypatch.setattr(background_probe, "PROBE_SECONDS", 0.3)
    tag = upstream.script(main=[hang] * 5 + [HEALTHY], local=[HEALTHY])
    await give_up_thrice(bench, upstream, tag, monkeypatch)
    [streak] = bench.streaks.values()
    # The first probe is still open when the second runs out of time, and when the third succeeds.
    for seconds in (0.3, 0.3, 60):
        monkeypatch.setattr(background_probe, "PROBE_SECONDS", seconds)
        bench.make_probe_due()
        sent = upstream.places(tag).count("main")
        assert await bench.served_by(tag, body) == "local"
        await until(lambda sent=sent: upstream.places(tag).count("main") > sent and not streak.probing)
    assert (streak.awaited, await bench.served_by(tag)) == (True, "main")


async def test_a_model_that_thinks_for_longer_than_a_probe_lasts_still_comes_back(
    bench, upstream, monkeypatch
):
    monkeypatch.setattr(background_probe, "PROBE_SECONDS", 0.01)
    thought = threading.Event()
    tag = upstream.script(main=[[HANG]] * 3 + [stream(thought, CHAT.content, end=HANG)], local=[HEALTHY])
    await give_up_thrice(bench, upstream, tag, monkeypatch)
    [streak] = bench.streaks.values()
    bench.make_probe_due()
    assert await bench.served_by(tag) == "local"
    await until(lambda: not streak.probing)
    thought.set()
    await until(lambda: not bench.streaks)
    await until(lambda: all(seen.over.is_set() for seen in upstream.seen(tag)))  # the rest is not paid for


async def test_a_request_with_provider_side_tools_is_never_copied_and_seldom_probes(
    bench, upstream, monkeypatch
):
    tag, searching = upstream.script(main=[[HANG]] * 3 + [HEALTHY], local=[HEALTHY]), b'{"plugins": [1]}'
    await give_up_thrice(bench, upstream, tag, monkeypatch)
    bench.make_probe_due()
    assert await bench.served_by(tag, searching) == "local"
    monkeypatch.setattr(exchange, "RISKY_PROBE_DELAY_SECONDS", 0)
    assert await bench.served_by(tag, searching) == "main"
    assert upstream.places(tag)[3:] == ["local", "main"]


async def test_an_upstream_that_cuts_streams_comes_back_only_with_a_whole_answer(bench, upstream):
    bench.add_fallback()
    tag = upstream.script(main=[stream(CHAT.content)] * 4 + [HEALTHY], local=[HEALTHY])
    assert [await bench.served_by(tag) for _ in range(4)] == [None, None, None, "local"]
    [streak] = bench.streaks.values()
    for still_failing in (True, False):
        bench.make_probe_due()
        assert await bench.served_by(tag) == "local"
        await until(lambda: not streak.probing)
        assert bool(bench.streaks) is still_failing


async def test_an_error_that_was_slow_to_come_is_not_waited_for_again_before_the_fallback(
    bench, upstream, monkeypatch
):
    monkeypatch.setattr(health, "SLOW_SECONDS", 0)
    bench.add_fallback(retries=2)
    tag = upstream.script(main=[reply(504, {})], local=[HEALTHY])
    assert (await bench.served_by(tag), upstream.places(tag)) == ("local", ["main", "local"])


async def test_by_default_a_preamble_and_then_silence_still_fails_over(bench, upstream, monkeypatch):
    monkeypatch.setattr(limits, "HOLD_SECONDS", 0.01)
    bench.add_fallback(stall=1)
    tag = upstream.script(main=[stream(CHAT.preamble, end=HANG)], local=[HEALTHY])
    assert await bench.served_by(tag) == "local"


@pytest.mark.slow
@pytest.mark.parametrize(("stall", "outcome"), [(None, RequestOutcome.SUCCEEDED), (1, RequestOutcome.CUT)])
async def test_keep_alives_extend_only_the_default_stall(bench, upstream, monkeypatch, stall, outcome):
    monkeypatch.setattr(limits, "SILENCE_SECONDS", 1)
    bench.add_fallback(stall=stall)
    pings = (time.sleep(0.05) or CHAT.ping for _ in range(30))
    async with bench.call(upstream.script(main=[stream(CHAT.content, pings, CHAT.ending)])):
        assert await bench.outcome() is outcome


@pytest.mark.slow
async def test_a_pause_of_the_process_is_not_taken_for_a_stall(bench, upstream):
    bench.add_fallback(stall=1)
    go_on = threading.Event()
    async with bench.call(upstream.script(main=[stream(CHAT.content, go_on, CHAT.ending)])) as reader:
        await reader.readuntil(b"llo")
        time.sleep(2)
        await asyncio.sleep(0.01)
        go_on.set()
        assert await bench.outcome() is RequestOutcome.SUCCEEDED


@pytest.mark.parametrize("limit", ["its own", "the shared"])
async def test_a_response_too_large_to_hold_is_let_go_and_loses_nothing(bench, upstream, monkeypatch, limit):
    bench.add_fallback(hold=math.inf)
    if limit == "its own":
        monkeypatch.setattr(holding, "MAX_HELD_BYTES", 100)
    go_on, sent = threading.Event(), CHAT.content * (2 if limit == "its own" else 20)
    async with bench.call(upstream.script(main=[stream(sent, go_on, CHAT.ending)])) as reader:
        await reader.readuntil(sent)
        go_on.set()
        assert await bench.outcome() is RequestOutcome.SUCCEEDED
    assert bench.relay.setup.engine.space.used == 0
