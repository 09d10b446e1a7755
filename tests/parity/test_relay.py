"""A provider's response gets one verdict from the library, the relay and the gateway's API.

test_surfaces.py holds the action and the gateway's runs to the same fixtures.
"""

import pytest

from stopline import classify_provider_failure, terminal_signal_from_payload
from tests.support.payloads import FIXTURES
from tests.support.relay import RelayJudge

pytestmark = pytest.mark.slow

FIELDS = ("label", "kind", "evidence", "stop", "retryable")


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    with RelayJudge(tmp_path_factory.mktemp("relay"), cases=len(FIXTURES)) as judge:
        yield judge


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_a_payload_gets_one_verdict_wherever_it_is_judged(judge, fixture):
    payload, status, headers = fixture.payload(), fixture.status, fixture.headers
    library = classify_provider_failure(terminal_signal_from_payload(payload, status=status, headers=headers))
    asked = {"payload": payload, "status": status, "headers": headers or {}}
    verdicts = {
        "library": {field: getattr(library, field) for field in FIELDS},
        "api": judge.gateway.client.post("/v1/classify", json=asked).raise_for_status().json(),
    }
    if fixture.is_provider_body:  # the others are OpenCode's own, and never on a provider's wire
        verdicts["relay"] = judge.verdict(payload, status, headers)
    for where, verdict in verdicts.items():
        assert [verdict[field] for field in FIELDS] == [fixture.verdict[field] for field in FIELDS], where
