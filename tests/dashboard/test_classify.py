"""The Classify page gives the verdicts of `stopline classify`."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import region, visit
from tests.support.gateway import Gateway
from tests.support.programs import PATH, program

pytestmark = pytest.mark.slow

FRAME = (
    '  File "/app/chat.py", line 12, in ask\n    client.messages.create(messages=input, quota="exceeded")\n'
)
PASTED = {
    "provider-rate-limited": 'HTTP/2 429\r\nretry-after: 7\r\n\r\n{"error": {"message": "Slow down"}}',
    "provider-auth": f"Traceback (most recent call last):\n{FRAME * 60}"
    "anthropic.AuthenticationError: Error code: 401 - {'error': {'type': 'authentication_error'}}",
    "provider-unavailable": '{"level": "error", "time": 1798876800, "msg": "Error code: 529 - Overloaded"}',
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("classify")) as running:
        yield running


def classify(page, payload):
    page.get_by_label("Payload").fill(payload)
    page.get_by_role("button", name="Classify").click()


def test_what_is_pasted_gets_the_command_lines_verdict(page):
    visit(page, "classify")
    for label, pasted in PASTED.items():
        command = [program("stopline"), "classify"]
        printed = subprocess.run(
            command, input=pasted.encode(), env={"PATH": PATH}, capture_output=True, check=True
        )
        verdict = json.loads(printed.stdout)
        assert verdict["label"] == label
        classify(page, pasted)
        expect(region(page, "Verdict")).to_contain_text(
            f"{label}Kind{verdict['kind']}Evidence{verdict['evidence']}"
        )
        expect(page.get_by_role("group", name="Detail of the verdict")).to_have_text(verdict["detail"])


def test_no_status_or_header_outlasts_the_payload_of_an_example(page):
    verdict = region(page, "Verdict")
    visit(page, "classify")
    page.get_by_label("HTTP status").fill("401")
    page.get_by_label("Headers").fill("retry-after 7")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not a header")
    page.get_by_label("Headers").fill("\nRetry-After: 7\n")
    classify(page, "No")
    expect(verdict).to_contain_text(re.compile("Retry after7s"))
    page.get_by_role("button", name="Throttle").click()
    expect(verdict).to_contain_text(re.compile("provider-rate-limited.*Retry after20s"))
    classify(page, "Something else")
    expect(verdict).to_contain_text("unclassified")
    expect(verdict).not_to_contain_text("Retry after")


@pytest.mark.parametrize(("payload", "status"), [("[{}]", 413), ('"[{}]"', 200)])
def test_a_body_of_15_mb_takes_little_memory(gateway, payload, status):
    def peak_kilobytes():
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{gateway.pid}/status").read_text())[1])

    before = peak_kilobytes()
    body = '{"payload": ' + payload.replace("{}", "{}," * 5_000_000 + "{}") + "}"
    assert gateway.client.post("/v1/classify", content=body).status_code == status
    assert peak_kilobytes() - before < 100_000
