"""The tap runs on plain asyncio here, and the gateway's relay on uvloop elsewhere."""

import asyncio
import ssl
import threading

import httpx
import pytest
import trustme

from stopline import Kind, classify_provider_failure, terminal_signal_from_payload
from stopline.relay.tap import open_tap
from stopline.runs.observations import Source, StepFinished
from tests.support.programs import free_port
from tests.support.relay_frames import CHAT, QUOTA
from tests.support.relay_upstream import HANG, RESET, ScriptedUpstream, reply, stream

KEY = "callers0own0key"


class Tapped:
    def __init__(self, tap, client, upstream, observations):
        self.tap, self.client, self.upstream, self.observations = tap, client, upstream, observations

    async def send(self, *responses, path="/chat/completions", stream=False):
        self.tag = self.upstream.script(main=responses)
        url = self.tap.route(f"{self.upstream.origin}/main/{self.tag}/v1") + path
        request = self.client.build_request("POST", url, json={}, headers={"x-api-key": KEY, "cookie": "a=b"})
        return await self.client.send(request, stream=stream)

    def verdict(self):
        [report] = self.observations
        assert report.source is Source.TAP
        signal = terminal_signal_from_payload(report.payload, status=report.status, headers=report.headers)
        return classify_provider_failure(signal)


@pytest.fixture
async def tapped(upstream):
    observations = []
    async with (
        open_tap(observations.append, {}) as tap,
        httpx.AsyncClient(trust_env=False, verify=False) as client,
    ):
        yield Tapped(tap, client, upstream, observations)


async def test_a_healthy_stream_passes_and_is_a_finished_step(tapped):
    response = await tapped.send(stream(CHAT.preamble, CHAT.content, CHAT.ending))
    assert response.content == CHAT.preamble + CHAT.content + CHAT.ending
    assert (tapped.observations, tapped.tap.requests) == ([StepFinished(tapped=True)], 1)
    [seen] = tapped.upstream.seen(tapped.tag)
    assert seen.headers.keys() == response.request.headers.keys() - {"connection"}
    assert (seen.target, seen.headers["x-api-key"]) == ("/v1/chat/completions", KEY)


async def test_nothing_is_held_not_even_half_a_frame(tapped):
    go_on = threading.Event()
    response = await tapped.send(
        stream(CHAT.preamble[:9], go_on, CHAT.preamble[9:] + CHAT.ending), stream=True
    )
    pieces = response.aiter_raw()
    assert await anext(pieces) == CHAT.preamble[:9]
    go_on.set()
    assert b"".join([piece async for piece in pieces]) == CHAT.preamble[9:] + CHAT.ending


async def test_an_error_is_reported_and_reaches_the_agent_untouched(tapped):
    body = f'{{"error": {{"message": "Overloaded, for {KEY}"}}}}'
    response = await tapped.send(reply(503, body, {"retry-after": "7"}))
    assert (response.status_code, response.text, len(tapped.upstream.seen(tapped.tag))) == (503, body, 1)
    assert not {"x-stopline-label", "x-should-retry", "content-security-policy"} & response.headers.keys()
    assert (tapped.verdict().retryable, tapped.verdict().retry_after) == (True, 7)
    assert KEY not in repr(tapped.observations)


@pytest.mark.parametrize(
    ("sent", "kind"),
    [(CHAT.content + CHAT.overloaded + b": more\n\n", Kind.OVERLOADED), (CHAT.content, Kind.TRUNCATED)],
)
async def test_a_broken_stream_is_reported_and_ends_as_it_did_upstream(tapped, sent, kind):
    assert (await tapped.send(stream(sent))).content == sent
    assert tapped.verdict().kind is kind


async def test_a_reset_is_a_broken_connection_for_the_agent_too(tapped):
    with pytest.raises(httpx.TransportError):
        await tapped.send(stream(CHAT.content, end=RESET))
    assert tapped.verdict().kind is Kind.NETWORK


async def test_a_provider_that_is_down_is_no_http_error(tapped):
    with pytest.raises(httpx.TransportError):
        await tapped.client.post(
            tapped.tap.route(f"http://127.0.0.1:{free_port()}") + "/v1/messages", json={}
        )
    assert tapped.verdict().kind is Kind.NETWORK


async def test_an_error_frame_is_reported_while_the_stream_is_still_open(tapped):
    response = await tapped.send(stream(CHAT.overloaded, end=HANG), stream=True)
    assert await anext(response.aiter_raw()) == CHAT.overloaded
    assert tapped.verdict().kind is Kind.OVERLOADED


async def test_an_agent_that_leaves_is_no_failure_and_ends_the_request(tapped):
    response = await tapped.send(stream(CHAT.content, end=HANG), stream=True)
    await response.aclose()
    assert await asyncio.to_thread(tapped.upstream.seen(tapped.tag)[0].over.wait, 60)
    assert tapped.observations == []


async def test_a_failure_on_another_path_is_not_reported(tapped):
    assert (await tapped.send(reply(429, QUOTA), path="/messages/count_tokens")).json() == QUOTA
    assert tapped.observations == []


async def test_only_a_given_route_leads_anywhere(tapped):
    assert (await tapped.client.get(f"{tapped.tap.origin}/v1/models")).status_code == 404
    assert tapped.tap.requests == 0
    with pytest.raises(ValueError, match="http://"):
        tapped.tap.route("localhost:8000")


async def test_a_password_in_the_base_url_is_sent_as_the_agent_would_send_it(tapped):
    tag = tapped.upstream.script(main=[stream(CHAT.healthy)])
    url = f"http://user:pass@127.0.0.1:{tapped.upstream.port}/main/{tag}"
    for base in (url, tapped.tap.route(url)):
        await tapped.client.post(f"{base}/chat/completions", headers={"authorization": f"Bearer {KEY}"})
    assert [seen.headers["authorization"] for seen in tapped.upstream.seen(tag)] == ["Basic dXNlcjpwYXNz"] * 2


async def test_the_tap_trusts_the_authority_that_the_agent_trusts(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    environment = {"NODE_EXTRA_CA_CERTS": str(tmp_path / "ca.pem"), "CURL_CA_BUNDLE": str(tmp_path / "gone")}
    with ScriptedUpstream(context) as upstream:
        async with (
            open_tap([].append, environment) as tap,
            httpx.AsyncClient(trust_env=False, verify=False) as client,
        ):
            response = await Tapped(tap, client, upstream, []).send(stream(CHAT.healthy))
    assert response.content == CHAT.healthy
