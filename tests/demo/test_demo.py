"""`make demo`, from its table to Ctrl-C."""

import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.programs import PATH, ROOT, eventually, program


@pytest.mark.slow
def test_the_demo_shows_both_surfaces_then_serves_traffic_until_interrupted(tmp_path):
    program("opencode")
    demo = psutil.Popen(
        [sys.executable, "-m", "demo"],
        cwd=ROOT,
        env={"PATH": PATH, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        printed = ""
        while "Ctrl-C" not in printed:
            line = demo.stdout.readline()
            assert line, printed
            printed += line
        for label in ("provider-auth", "provider-quota-exceeded", "provider-unavailable", "timed-out"):
            assert [line.split(label)[0].split()[-1] for line in printed.splitlines() if label in line] == [
                "action",
                "gateway",
            ]
        assert "4 tool calls, each made once" in printed
        assert "is queued, not failed" in printed
        assert "It stops in 2m" in printed

        link = httpx.URL(next(word for word in printed.split() if "?token=" in word))
        with httpx.Client(
            base_url=link.copy_with(query=None), trust_env=False, follow_redirects=True
        ) as browser:
            assert "text/html" in browser.get(link).raise_for_status().headers["content-type"]
            assert eventually(lambda: browser.get("/v1/runs?agent=slow-writer").json()["runs"])
            assert eventually(lambda: browser.get("/v1/relay/events").json()["events"])
            summary = browser.get("/v1/summary").json()
            assert summary["runs"]["rescued"] >= 2
            assert [agent["queued"] > 0 for agent in summary["agents"] if agent["name"] == "spent-plan"] == [
                True
            ]
            assert browser.get("/v1/runs?surface=action").json()["runs"]

        started = demo.children(recursive=True)
        os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        farewell, _ = demo.communicate(timeout=60)
    finally:
        if demo.poll() is None:
            demo.terminate()
            demo.wait(timeout=60)
    assert (demo.returncode, farewell.strip()) == (
        0,
        "The demo is over, and everything that it started has stopped.",
    )
    assert len(started) >= 2
    assert psutil.wait_procs(started, timeout=10)[1] == []
    assert list(tmp_path.iterdir()) == []
