"""The alerts and the Grafana dashboard, on a real Prometheus that scrapes a real gateway."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import Gateway
from tests.support.opencode_plays import fails
from tests.support.opencode_standin import StandIn
from tests.support.programs import ROOT, eventually, free_port, program

FOLDER = ROOT / "deploy/prometheus"
MANUAL = ROOT / "docs/metrics.md"
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
}
PANEL_QUERIES = [
    re.sub(r"\$__\w+", "10m", target["expr"])
    for panel in json.loads((ROOT / "deploy/grafana/stopline.json").read_text())["panels"]
    for target in panel.get("targets", [])
]
CONFIG = """
[agents.review]
opencode = "{opencode}"
model = "mock/model"
attempts = 1

[upstreams.main]
url = "{simulator}/s"
retries = 1
fallback = ["backup"]

[upstreams.backup]
url = "{simulator}/s"
retries = 0
"""


def test_every_alert_has_a_runbook_and_a_case_that_fires_it():
    tests = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
    assert fired == set(ALERTS) == set(re.findall(r"^### (Stopline\w+)$", MANUAL.read_text(), re.MULTILINE))
    for name, alert in ALERTS.items():
        assert alert["annotations"]["runbook"] == f"docs/metrics.md#{name.lower()}"


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["test rules alerts.test.yml", "check config prometheus.yml"])
def test_promtool_passes(arguments):
    subprocess.run([program("promtool"), *arguments.split()], cwd=FOLDER, check=True)


@contextmanager
def prometheus(folder, gateway):
    """Yields a function that evaluates a query. The config is ours, but for its target and its pace."""
    config = (FOLDER / "prometheus.yml").read_text().replace("15s", "1s")
    config = config.replace("gateway:7867", f"127.0.0.1:{gateway.port}")
    (folder / "prometheus.yml").write_text(config.replace("alerts.yml", str(FOLDER / "alerts.yml")))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]

    def query(expression):
        response = client.get("/api/v1/query", params={"query": expression})
        assert response.status_code == 200, (expression, response.text)
        return [found["metric"] for found in response.json()["data"]["result"] if found["value"][1] != "NaN"]

    def scraped():
        with suppress(httpx.TransportError):
            return client.get("/-/ready").is_success and query("up == 1")

    with (
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client,
        subprocess.Popen([program("prometheus"), *flags, f"--web.listen-address={address}"]) as process,
    ):
        try:
            eventually(scraped)
            yield query
        finally:
            process.terminate()


def cause_trouble(gateway, opencode):
    def error(status, message):
        return fails({"name": "APIError", "data": {"statusCode": status, "message": message}})

    assert gateway.run("review", "Hello")["state"] == "succeeded"
    gateway.run("review", opencode.script(error(401, "No.")))
    gateway.run("review", opencode.script(error(402, "No.")))
    gateway.run("review", opencode.script(error(404, "Model not found: mock/model")))
    for _ in range(5):
        gateway.run("review", opencode.script(fails({"name": "NeverSeenBefore"})))
    for _ in range(5):
        gateway.run("review", opencode.script(error(503, "No.")))
    body = {"model": "any", "stream": True, "messages": []}
    for scenario in ("ok", "truncated", "overloaded", "overloaded", "overloaded"):
        with suppress(httpx.RemoteProtocolError, httpx.ReadError):
            httpx.post(
                f"{gateway.url}/relay/main/{scenario}/m/v1/messages", json=body, trust_env=False, timeout=60
            )


@pytest.mark.slow
def test_prometheus_finds_what_every_alert_and_panel_asks_for(tmp_path, simulator):
    with (
        StandIn() as opencode,
        Gateway(tmp_path, CONFIG.format(opencode=opencode.url, simulator=simulator.origin)) as gateway,
        prometheus(tmp_path, gateway) as query,
    ):

        def met():
            return {name for name, alert in ALERTS.items() if query(alert["expr"])}

        # Before any traffic, no alert holds, and all that they select is there.
        eventually(lambda: not met())
        for alert in ALERTS.values():
            for selector in re.findall(r"(?:stopline_\w+)?\{.*?\}|stopline_\w+", alert["expr"]):
                assert query(selector), selector

        cause_trouble(gateway, opencode)
        names = (
            "CallersFailing",
            "BadKey",
            "QuotaSpent",
            "ModelNotFound",
            "UpstreamFailing",
            "RunsFailing",
            "UnclassifiedRising",
        )
        eventually(lambda: met() == {f"Stopline{name}" for name in names})
        firing = eventually(lambda: query('ALERTS{alertname="StoplineQuotaSpent", alertstate="firing"}'))
        assert [alert["agent"] for alert in firing] == ["review"]
        with suppress(AssertionError):
            eventually(lambda: all(map(query, PANEL_QUERIES)), timeout=20)
        assert [expression for expression in PANEL_QUERIES if not query(expression)] == []

        assert query("stopline_tasks > 0")
        exposed = gateway.client.get("/metrics").text
        subprocess.run([program("promtool"), "check", "metrics"], input=exposed, text=True, check=True)
        for family in text_string_to_metric_families(exposed):
            assert family.name.startswith("stopline_process_") or f"`{family.name}" in MANUAL.read_text()
