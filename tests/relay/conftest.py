import uuid
from contextlib import ExitStack

import httpx
import pytest

from tests.support.programs import free_port
from tests.support.relay_upstream import ScriptedUpstream

CONFIG = """
[upstreams.plain]
url = "{scripted}/main"
[upstreams.brisk]
url = "{scripted}/main"
hold = "0.2s"
stall = "1s"
retries = 0
[upstreams.main]
url = "{scripted}/main"
fallback = ["backup", "local"]
[upstreams.pair]
url = "{scripted}/main"
fallback = ["local"]
retries = 0
[upstreams.backup]
url = "{scripted}/backup"
api_key_env = "BACKUP_KEY"
model = "another-model"
[upstreams.local]
url = "{scripted}/local"
retries = 0
[upstreams.pool]
url = "{scripted}/main"
api_key_env = ["FIRST_KEY", "SECOND_KEY"]
allow_paths = ["*/messages/batches", "POST */upload"]
fallback = ["local"]
retries = 0
[upstreams.hasty]
url = "{scripted}/main"
first_content = "1s"
hold = 0
fallback = ["mapped"]
[upstreams.mapped]
url = "{scripted}/local"
first_content = "0.05s"
models = {{asked = "sent"}}
[upstreams.storm]
url = "{scripted}/main"
[upstreams.watched]
url = "{scripted}/main"
[upstreams.secretive]
url = "{scripted}/main"
[upstreams.garbled]
url = "{scripted}/main"
retries = 0
[upstreams.down]
url = "http://127.0.0.1:{closed}"
[upstreams.sim]
url = "{simulator}"
[upstreams.impatient]
url = "{simulator}"
stall = "1s"
"""
KEYS = {
    "BACKUP_KEY": "stored0backup0secret",
    "FIRST_KEY": "first0pool0secret",
    "SECOND_KEY": "second0pool0secret",
}


class Rig:
    """A gateway whose relay leads to the scripted upstream and to the simulator."""

    stored_key = KEYS["BACKUP_KEY"]

    def __init__(self, gateway, upstream, client):
        self.gateway, self.upstream, self.client = gateway, upstream, client

    def request(self, name, tag, wire="chat", *, key=None, headers=None, **more):
        """A key for each request and a model for each script keep tests out of each other's health."""
        from tests.support.relay import PATHS, REQUEST

        headers = {"authorization": f"Bearer {key or uuid.uuid4().hex}", **(headers or {})}
        more = more or {"json": REQUEST | {"model": tag}}
        return self.client.build_request(
            "POST", f"/relay/{name}/{tag}{PATHS.get(wire, wire)}", headers=headers, **more
        )

    def post(self, *arguments, **options):
        return self.client.send(self.request(*arguments, **options))

    def open(self, *arguments, **options):
        return self.client.send(self.request(*arguments, **options), stream=True)

    def cut(self, *arguments, **options):
        """What arrived of a 200 before its connection broke."""
        response, received = self.open(*arguments, **options), bytearray()
        assert response.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError, match="incomplete chunked read"):
            any(map(received.extend, response.iter_raw()))
        return bytes(received)

    def simulated(self, url, name="sim"):
        """A simulator's URL, by way of the relay."""
        return f"{self.gateway.url}/relay/{name}{httpx.URL(url).path}"


@pytest.fixture(scope="session")
def rig(tmp_path_factory, simulator):
    from tests.support.gateway import Gateway
    from tests.support.relay import built_ins_at

    with ExitStack() as stack:
        upstream = stack.enter_context(ScriptedUpstream())
        config = CONFIG.format(scripted=upstream.origin, simulator=simulator.origin, closed=free_port())
        config += built_ins_at(simulator.origin)
        folder = tmp_path_factory.mktemp("relay")
        gateway = stack.enter_context(Gateway(folder, config=config, env=KEYS))
        client = stack.enter_context(httpx.Client(base_url=gateway.url, trust_env=False, timeout=60))
        yield Rig(gateway, upstream, client)
        assert "Traceback" not in gateway.log()


@pytest.fixture(scope="session")
def upstream():
    with ScriptedUpstream() as upstream:
        yield upstream
