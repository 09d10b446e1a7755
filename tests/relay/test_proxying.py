"""Being a correct proxy, and a safe one."""

import gzip
import http.client
import itertools
import json
import socket
import ssl
import threading
import time
import zlib

import httpx
import psutil
import pytest
import trustme

from tests.support.gateway import READ_TOKEN, RELAY_TOKEN, TOKEN, Gateway
from tests.support.nginx import nginx
from tests.support.programs import eventually
from tests.support.relay import PATHS, REQUEST, built_ins_at, relay_events
from tests.support.relay_frames import CHAT, FRAMES, choice, frame
from tests.support.relay_upstream import HANG, HANG_UP, ScriptedUpstream, head, reply, stream

pytestmark = pytest.mark.slow
HEALTHY = stream(CHAT.preamble, CHAT.content, CHAT.ping, CHAT.content, CHAT.ending)
MIB = 1 << 20


def raw(rig, request):
    """The response to exactly these bytes, which an HTTP client would have tidied."""
    connection = socket.create_connection(("127.0.0.1", rig.gateway.port), timeout=60)
    with connection:
        connection.sendall(request)
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response


def memory(rig):
    return psutil.Process(rig.gateway.pid).memory_info().rss


def test_the_request_arrives_as_sent_but_for_hop_by_hop_headers_and_cookies(rig):
    sent = {"set-cookie": "a=b", "connection": "x-private", "x-private": "1", "x-request-id": "r1"}
    tag = rig.upstream.script(main=[stream(CHAT.healthy, headers=sent)])
    target = "/v1/a%2Fb%20%0Ac/chat/completions?b=%2f+x&a=1&a=2&empty"
    headers = {
        "connection": "keep-alive, x-hop",
        "x-hop": "1",
        "te": "trailers",
        "cookie": "s=1",
        "x-mine": "1",
    }
    for _ in range(2):
        response = rig.post("plain", tag, target, headers=headers, content=b'{ "stream" : true }')
        assert (response.content, response.headers["x-request-id"]) == (CHAT.healthy, "r1")
        assert not {"set-cookie", "x-private"} & response.headers.keys()
    _, second = rig.upstream.seen(tag)
    assert (second.target, second.body) == (target, b'{ "stream" : true }')
    assert second.headers.keys() == {
        "host",
        "accept",
        "accept-encoding",
        "user-agent",
        "authorization",
        "x-mine",
        "content-length",
    }
    assert second.headers["host"] == f"127.0.0.1:{rig.upstream.port}"


def test_a_header_with_stray_bytes_does_not_break_the_exchange(rig):
    tag = rig.upstream.script(
        main=[[b"HTTP/1.1 200 OK\r\nx-name: caf\xe9\r\nx-odd: \x01\r\ncontent-length: 2\r\n\r\n{}"]]
    )
    assert rig.post("plain", tag, headers={"x-name": b"caf\xe9"}).content == b"{}"


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_response_is_read_and_arrives_decoded(rig, encoding, pack):
    headers = {"content-encoding": encoding}
    cut, whole = stream(pack(CHAT.preamble), headers=headers), stream(pack(CHAT.healthy), headers=headers)
    assert rig.post("plain", rig.upstream.script(main=[cut, whole])).content == CHAT.healthy


def test_a_compressed_request_is_passed_on_as_it_is(rig):
    tag, body = rig.upstream.script(main=[HEALTHY]), gzip.compress(b"{}")
    rig.post("plain", tag, headers={"content-encoding": "gzip"}, content=body)
    [seen] = rig.upstream.seen(tag)
    assert (seen.body, seen.headers["content-encoding"]) == (body, "gzip")


@pytest.mark.parametrize(
    ("line", "status", "tries"),
    [
        ("GET /v1/models", 200, 1),
        ("GET /v1/models", 404, 1),
        ("GET /v1/models", 503, 3),
        ("POST /v1/embeddings", 503, 3),
        ("POST /v1/files", 503, 1),
    ],
)
def test_another_path_passes_unread_and_is_retried_only_where_that_is_safe(rig, line, status, tries):
    body = json.dumps({"error": {"message": "no"}, "filler": "x" * 500_000}).encode()
    tag, (method, path) = rig.upstream.script(main=[reply(status, body)]), line.split()
    response = rig.client.request(method, f"/relay/main/{tag}{path}")
    assert (response.status_code, response.content, rig.upstream.places(tag)) == (
        status,
        body,
        ["main"] * tries,
    )
    assert (response.headers.get("x-stopline-label") == "provider-unavailable") is (status == 503)
    assert response.headers["content-security-policy"] == "sandbox"


def test_head_keeps_its_length_and_no_content_stays_so(rig):
    tag = rig.upstream.script(main=[[head(200, {"content-length": 7})], [head(204, {})]])
    assert rig.client.head(f"/relay/plain/{tag}/file").headers["content-length"] == "7"
    assert rig.client.delete(f"/relay/plain/{tag}/file").status_code == 204


def test_a_redirect_is_not_followed(rig):
    tag = rig.upstream.script(main=[reply(307, "", {"location": "/elsewhere"})])
    response = rig.post("plain", tag)
    assert (response.status_code, response.headers["location"], len(rig.upstream.seen(tag))) == (
        307,
        "/elsewhere",
        1,
    )


@pytest.mark.parametrize(
    "climb", ["..", "%2e%2E", ".%2e", "x%2f..", "%252e%252e", "x\\..", "..;a=b", "x%5C.."]
)
def test_no_path_climbs_out_of_the_upstreams_url(rig, climb):
    tag = rig.upstream.script(backup=[HEALTHY])
    response = raw(rig, f"GET /relay/plain/{climb}/backup/{tag} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert (response.status, rig.upstream.seen(tag)) == (400, [])


def test_a_websocket_is_refused_with_426(rig):
    headers = {"connection": "Upgrade", "upgrade": "websocket"}
    assert rig.client.get("/relay/plain/x/v1/responses", headers=headers).status_code == 426


def test_an_unknown_upstream_is_a_problem_document(rig):
    response = rig.post("nope", "x")
    assert (response.status_code, response.headers["content-type"]) == (404, "application/problem+json")


@pytest.mark.parametrize(
    ("name", "headers", "status"),
    [
        ("plain", {}, 200),
        ("plain", {"x-forwarded-for": "192.0.2.1"}, 401),
        ("plain", {"forwarded": "for=192.0.2.1", "x-stopline-token": RELAY_TOKEN}, 200),
        ("plain", {"X-Forwarded-Port": "443"}, 401),
        ("plain", {"CF-Connecting-IP": "192.0.2.1"}, 401),
        ("plain", {"viable": "x-forwarded-for"}, 200),
        ("plain", {"host": "192.0.2.1"}, 401),
        ("plain", {"x-stopline-token": "wrong"}, 401),
        ("plain", {"authorization": f"Bearer {TOKEN}"}, 200),
        ("plain", {"x-api-key": READ_TOKEN}, 403),
        ("plain", {"origin": "https://site.example"}, 403),
        ("plain", {"host": "rebound.example"}, 403),
        ("backup", {}, 401),
        ("backup", {"authorization": f"bearer {RELAY_TOKEN}"}, 200),
        ("backup", {"x-api-key": RELAY_TOKEN}, 200),
        ("backup", {"x-goog-api-key": TOKEN}, 200),
        ("backup", {"x-stopline-token": READ_TOKEN}, 403),
    ],
)
def test_a_stored_key_or_a_distant_caller_takes_a_token_that_is_never_forwarded(rig, name, headers, status):
    tag = rig.upstream.script(main=[HEALTHY], backup=[HEALTHY])
    assert rig.post(name, tag, headers=headers).status_code == status
    seen = rig.upstream.seen(tag)
    assert len(seen) == (status == 200)
    assert not any(token in str(seen) for token in (TOKEN, RELAY_TOKEN, READ_TOKEN))


@pytest.mark.parametrize(("wire", "header"), [("messages", "x-api-key"), ("gemini", "x-goog-api-key")])
def test_a_stored_key_goes_where_the_wire_expects_it_in_place_of_the_callers(rig, wire, header):
    tag = rig.upstream.script(backup=[stream(FRAMES[wire].healthy)])
    path = PATHS[wire].partition("?")[0]
    assert rig.post("backup", tag, f"{path}?alt=sse&key={RELAY_TOKEN}").status_code == 200
    [seen] = rig.upstream.seen(tag)
    assert (seen.headers[header], seen.target) == (rig.stored_key, f"{path}?alt=sse")
    assert ("authorization" not in seen.headers, json.loads(seen.body)["model"]) == (True, tag)


def test_no_key_that_a_provider_echoes_gets_any_further(rig):
    keys = ["header0secret", "query0secret", rig.stored_key, "sk-proj-" + "Zz9" * 16]
    error = {"error": {"code": "invalid_api_key", "message": f"Bad keys {' '.join(keys)}."}}
    failures = [reply(401, error, {"x-echo": keys[0]}), stream(CHAT.content, frame(error)), reply(401, error)]
    tag, path = rig.upstream.script(main=failures), f"/v1/chat/completions?key={keys[1]}"
    response = rig.post("secretive", tag, path, key=keys[0])
    assert response.json()["error"]["code"] == "invalid_api_key"
    outputs = [
        response.text + str(response.headers.multi_items()),
        rig.cut("secretive", tag, path, key=keys[0]).decode(),
        rig.post("secretive", tag, f"/v1/embeddings?key={keys[1]}", key=keys[0]).text,
        rig.post("down", tag, path, key=keys[0]).text,
        str(
            eventually(
                lambda: relay_events(rig.gateway, "secretive")[1:] and relay_events(rig.gateway, "secretive")
            )
        ),
        rig.gateway.client.get("/metrics").text + rig.gateway.log(),
    ]
    assert [key for key in [*keys, "private prompt"] for output in outputs if key in output] == []


@pytest.mark.parametrize("sent", [CHAT.content, CHAT.preamble, None])
def test_a_caller_that_leaves_cancels_the_upstream_request(rig, sent):
    tag = rig.upstream.script(main=[stream(sent, end=HANG) if sent else [HANG]])
    with socket.create_connection(("127.0.0.1", rig.gateway.port)) as caller:
        caller.sendall(f"POST /relay/plain/{tag}{PATHS['chat']} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        [seen] = eventually(lambda: rig.upstream.seen(tag))
    assert seen.over.wait(8)


def test_a_cut_reaches_an_http_10_caller_as_a_reset(rig):
    tag = rig.upstream.script(main=[stream(CHAT.content)])
    head = f"POST /relay/plain/{tag}{PATHS['chat']} HTTP/1.0\r\nx-stopline-token: {RELAY_TOKEN}\r\n"
    with pytest.raises(ConnectionResetError):
        raw(rig, f"{head}Host: localhost\r\n\r\n".encode()).read()


@pytest.mark.parametrize("ending", [CHAT.ending, b""], ids=["whole", "cut"])
def test_frames_that_come_too_fast_to_be_read_one_by_one_all_arrive(rig, ending):
    def deltas():
        for _ in range(1000):
            time.sleep(0.00005)
            yield CHAT.content

    for _ in range(2):  # the second takes the connection that the first gave back
        script = stream(deltas(), ending) if ending else stream(deltas(), end=HANG_UP)
        tag = rig.upstream.script(main=[script])
        if ending:
            assert rig.post("plain", tag).content == CHAT.content * 1000 + ending
        else:
            assert rig.cut("plain", tag).startswith(CHAT.content * 1000 + b'data: {"error"')


def test_a_caller_behind_a_bare_nginx_needs_a_token(rig, tmp_path):
    tag = rig.upstream.script(main=[HEALTHY])
    site = "server { listen 443 ssl; location / { proxy_pass %s; } }" % rig.gateway.url  # noqa: UP031
    with nginx(tmp_path, [], site=site) as front:
        url = f"{front.url}/relay/plain/{tag}{PATHS['chat']}"
        assert rig.client.post(url, json=REQUEST, headers={"host": "localhost"}).status_code == 401
        assert not rig.upstream.seen(tag)
        answer = rig.client.post(url, json=REQUEST, headers={"x-stopline-token": RELAY_TOKEN})
        assert answer.content == CHAT.healthy


def test_a_body_of_64_mib_passes_and_a_larger_one_is_refused_unread(rig):
    tag = rig.upstream.script(main=[HEALTHY])
    assert rig.post("plain", tag, content=(b"x" * MIB for _ in range(64))).content == CHAT.healthy
    request = f"POST /relay/plain/{tag} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {64 * MIB + 1}\r\n\r\n"
    assert raw(rig, request.encode()).status == 413
    assert [len(seen.body) for seen in rig.upstream.seen(tag)] == [64 * MIB]


def test_a_slow_caller_slows_the_upstream_loses_nothing_and_is_not_taken_for_a_stall(rig):
    piece, sent = choice({"content": "x" * 65_000}), itertools.count()
    pieces = (piece for _ in zip(range(2000), sent, strict=False))
    tag, before = rig.upstream.script(main=[stream(pieces, CHAT.ending)]), memory(rig)
    response = rig.open("brisk", tag)
    assert not rig.upstream.seen(tag)[0].over.wait(2)  # twice the stall limit
    assert memory(rig) - before < 20 * MIB
    assert sum(map(len, response.iter_raw())) == 2000 * len(piece) + len(CHAT.ending)


def bomb(start, filler):
    packer = zlib.compressobj(1, wbits=31)
    yield packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    yield from itertools.repeat(
        packer.compress(filler * (MIB // len(filler))) + packer.flush(zlib.Z_FULL_FLUSH)
    )


GZIP = {"content-encoding": "gzip"}
HOSTILE = {
    "an endless frame": lambda: stream(CHAT.content, b"data: ", itertools.repeat(b"x" * MIB)),
    "a bomb in a frame": lambda: stream(bomb(CHAT.content + b"data: ", b"x"), headers=GZIP),
    "a bomb of blank lines": lambda: stream(bomb(CHAT.content, b"\n"), headers=GZIP),
    "a bomb of short lines": lambda: stream(bomb(CHAT.content, b"data\n"), headers=GZIP),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_an_endless_stream_without_content_is_cut_at_a_stated_limit(rig, name):
    tag = rig.upstream.script(main=[HOSTILE[name]()])
    assert b"passed a limit" in rig.cut("plain", tag)[-400:]
    assert rig.upstream.seen(tag)[0].over.wait(60)


def test_a_bomb_in_a_whole_body_or_an_error_is_refused_once(rig):
    endless = stream(bomb(b'{"a": "', b"x"), headers={**GZIP, "content-type": "application/json"})
    tag = rig.upstream.script(main=[endless])
    assert "64 MiB" in rig.post("plain", tag).json()["error"]["message"]
    assert len(rig.upstream.seen(tag)) == 1
    response = rig.post("plain", rig.upstream.script(main=[reply(500, gzip.compress(b"x" * 8 * MIB), GZIP)]))
    assert (response.status_code, len(response.content) < 5000) == (500, True)


def test_deep_nesting_in_a_request_or_an_error_does_no_harm(rig):
    deep = b'{"error":' * 50_000
    tag = rig.upstream.script(
        main=[reply(429, deep)], backup=[HEALTHY], local=[stream(b"event: error\ndata: %b\n\n" % deep)]
    )
    response = rig.post("main", tag, headers={"x-stopline-token": RELAY_TOKEN}, content=deep)
    assert (response.status_code, set(rig.upstream.places(tag))) == (429, {"main", "local"})


def test_more_streams_than_aiohttps_default_cap_are_open_at_once(rig):
    go_on = threading.Event()
    tag = rig.upstream.script(main=[stream(CHAT.content, go_on, CHAT.ending)])
    with httpx.Client(trust_env=False, verify=False, timeout=60, limits=httpx.Limits()) as client:
        responses = [client.send(rig.request("plain", tag), stream=True) for _ in range(120)]
        go_on.set()
        assert {response.read() for response in responses} == {CHAT.content + CHAT.ending}


def test_tls_connections_are_verified_pooled_and_made_through_https_proxy(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tunnels = []

    def carry(source, sink):
        with source:
            while data := source.recv(65536):
                sink.sendall(data)

    def tunnel(listener, port):
        caller = listener.accept()[0]
        tunnels.append(caller.recv(65536))
        provider = socket.create_connection(("127.0.0.1", port))
        caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=carry, args=[caller, provider.dup()], daemon=True).start()
        carry(provider, caller.dup())

    with ScriptedUpstream(context) as upstream, socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=tunnel, args=[proxy, upstream.port], daemon=True).start()
        config = built_ins_at(f"{upstream.origin}/main")
        config += f'[upstreams.misnamed]\nurl = "https://localhost:{upstream.port}/main"\nretries = 0'
        environment = {
            "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
            "HTTPS_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}",
            "NO_PROXY": "localhost",
        }
        with Gateway(tmp_path, config=config, env=environment) as gateway:
            for _ in range(3):
                go_on = threading.Event()
                tag = upstream.script(main=[stream(CHAT.content, go_on, CHAT.content, CHAT.ending)])
                with gateway.client.stream(
                    "POST", f"/relay/openai/{tag}{PATHS['chat']}", json=REQUEST
                ) as response:
                    go_on.set()
                    assert response.read() == CHAT.content * 2 + CHAT.ending
            assert "certificate" in gateway.client.post(f"/relay/misnamed/{tag}{PATHS['chat']}").text
    assert [request.split()[:2] for request in tunnels] == [[b"CONNECT", b"127.0.0.1:%d" % upstream.port]]


def test_sigterm_lets_streams_finish_and_then_cuts_the_rest_with_an_error(tmp_path, upstream):
    config = 'drain = "3s"\n[relay]\nrequests = 2\n' + built_ins_at(f"{upstream.origin}/main")
    go_on = threading.Event()
    tag = upstream.script(main=[stream(CHAT.content, go_on, CHAT.ending), stream(CHAT.content, end=HANG)])
    with Gateway(tmp_path, config=config) as gateway, httpx.Client(trust_env=False, timeout=60) as client:
        request = client.build_request(
            "POST", f"{gateway.url}/relay/openai/{tag}{PATHS['chat']}", json=REQUEST
        )
        finishing, endless = client.send(request, stream=True), client.send(request, stream=True)
        refused = client.send(request)
        assert (refused.status_code, refused.headers["retry-after"], "2 requests" in refused.text) == (
            503,
            "1",
            True,
        )
        psutil.Process(gateway.pid).terminate()
        eventually(lambda: "shutting down" in client.send(request).text)
        go_on.set()
        assert finishing.read() == CHAT.content + CHAT.ending
        received = bytearray()
        with pytest.raises(httpx.RemoteProtocolError):
            any(map(received.extend, endless.iter_raw()))
        assert b"shutting down" in received
