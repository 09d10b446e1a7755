import pytest

from stopline.agents.opencode import follower as opencode_follower
from stopline.agents.opencode import server as opencode_server
from stopline.agents.opencode.server import OpenCodeServer
from stopline.runs.policy import next_attempt
from tests.support.opencode_standin import StandIn


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(next_attempt, "FIRST_BACKOFF", 0.01)
    monkeypatch.setattr(opencode_follower, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(opencode_server, "CHECK_SECONDS", 0.1)


@pytest.fixture(params=["events", "polling"])
def standin(request):
    with StandIn(events=request.param == "events") as standin:
        yield standin


@pytest.fixture
async def server(standin):
    async with OpenCodeServer(standin.url) as server:
        yield server
