"""An upstream that closes its TLS connection while the relay has paused its reading."""

import gzip
import ssl

import pytest
import trustme

from tests.support.gateway import Gateway
from tests.support.relay import PATHS, REQUEST, built_ins_at
from tests.support.relay_frames import CHAT
from tests.support.relay_upstream import HANG_UP, ScriptedUpstream, stream

pytestmark = pytest.mark.slow


def test_a_fast_stream_arrives_whole_though_its_upstream_closes_at_once(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    environment = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    with (
        ScriptedUpstream(context) as upstream,
        Gateway(tmp_path, config=built_ins_at(f"{upstream.origin}/main"), env=environment) as gateway,
    ):
        for count in (300, 1000, 3000, 30_000):
            frames = [CHAT.content] * count + [CHAT.ending]
            whole, closing = b"".join(frames), {"connection": "close"}
            for sent in (
                stream(frames, headers=closing),
                stream(whole, headers=closing),
                stream(gzip.compress(whole), headers=closing | {"content-encoding": "gzip"}),
            ):
                tag = upstream.script(main=[[*sent, HANG_UP]])
                response = gateway.client.post(f"/relay/openai/{tag}{PATHS['chat']}", json=REQUEST)
                assert (len(response.content), response.headers["x-stopline-tries"]) == (len(whole), "1")
