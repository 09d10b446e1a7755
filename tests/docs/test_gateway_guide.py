"""The gateway's guide, followed step by step with the real Claude Code."""

import json
import re
import subprocess
import tomllib

import pytest

from tests.support.agents import launch
from tests.support.gateway import Gateway
from tests.support.jobs import write_tool
from tests.support.programs import ROOT, eventually
from tests.support.switchboard import Switchboard

GUIDE = (ROOT / "docs/guides/gateway.md").read_text()


@pytest.mark.slow
def test_the_guide_works_as_written(tmp_path, simulator):
    (config,) = re.findall(r"(?s)```toml\n(.*?)```", GUIDE)
    prepare, serve, start, follow_up, flood, look, resume, change = re.findall(r"(?s)```sh\n(.*?)```", GUIDE)
    assert serve == "stopline-gateway serve --config stopline.toml\n"
    with Switchboard(simulator, "job-1") as provider:
        environment = launch("claude", provider.url, tmp_path).env | dict.fromkeys(
            ["STOPLINE_TOKEN", "STOPLINE_READ_TOKEN"]
        )
        gateway = Gateway(tmp_path, config, environment)

        def shell(script):
            script = f"{start.splitlines()[0]}\n{script}".replace("http://127.0.0.1:7867", gateway.url)
            variables = gateway.environment | {"STOPLINE_URL": gateway.url}
            return subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=variables, text=True)

        def states():
            return [run["state"] for run in json.loads(shell("stopline-gateway runs --json"))["runs"]]

        shell(prepare)
        write_tool(tmp_path / tomllib.loads(config)["agents"]["fix"]["directory"])
        with gateway:
            shell(start)
            assert json.loads((tmp_path / "run.json").read_text())["tool_counts"]["succeeded"] == 1
            assert len(re.findall(r"fix +succeeded", shell(follow_up))) == 2
            provider.scenario = "payment"
            shell(flood)
            eventually(lambda: states() == ["queued"] * 2 + ["failed"] * 3 + ["succeeded"] * 2)
            assert "Its queue is held on provider-quota-exceeded" in shell(look)
            provider.scenario = "ok"
            assert "Resumed 3 runs and skipped 0." in shell(resume)
            assert "Reloaded: 1 agent, 1 caller" in shell(change)
            eventually(lambda: states().count("succeeded") == 7, timeout=120)
