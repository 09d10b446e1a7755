"""The gateway's guide, followed step by step with the real Claude Code."""

import json
import re
import subprocess
import tomllib

import pytest

from tests.support.agents import launch
from tests.support.gateway import TOKEN, Gateway
from tests.support.jobs import write_tool
from tests.support.programs import ROOT, eventually
from tests.support.switchboard import Switchboard

GUIDE = (ROOT / "docs/guides/gateway.md").read_text()


@pytest.mark.slow
def test_the_guide_works_as_written(tmp_path, simulator):
    (config,) = re.findall(r"(?s)```toml\n(.*?)```", GUIDE)
    operator, prepare, serve, *steps = re.findall(r"(?s)```sh\n(.*?)```", GUIDE)
    start, follow_up, flood, look, resume, change = steps
    assert serve.startswith("STOPLINE_TOKEN=$token stopline-gateway serve --config stopline.toml ")
    functions = f"{operator}token={TOKEN}\n{start.splitlines()[0]}"
    with Switchboard(simulator, "job-1") as provider:
        environment = launch("claude", provider.url, tmp_path).env | {"STOPLINE_READ_TOKEN": None}
        gateway = Gateway(tmp_path, config, environment)

        def shell(script):
            script = f"{functions}\n{script}".replace("http://127.0.0.1:7867", gateway.url)
            variables = gateway.environment | {"STOPLINE_URL": gateway.url}
            del variables["STOPLINE_TOKEN"]
            return subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=variables, text=True)

        def states():
            return [run["state"] for run in json.loads(shell("gateway runs --json"))["runs"]]

        shell(prepare)
        write_tool(tmp_path / tomllib.loads(config)["agents"]["fix"]["directory"])
        with gateway:
            shell(start)
            assert json.loads((tmp_path / "run.json").read_text())["tool_counts"]["succeeded"] == 1
            assert len(re.findall(r"fix +succeeded", shell(follow_up))) == 2
            provider.scenario = "payment"
            shell(flood)
            eventually(lambda: "held" in shell("gateway agents"))
            eventually(lambda: states() == ["queued"] * 2 + ["failed"] * 3 + ["succeeded"] * 2)
            assert "Its queue is held on provider-quota-exceeded" in shell(look)
            provider.scenario = "ok"
            assert "Resumed 3 runs and skipped 0." in shell(resume)
            assert "Reloaded: 1 agent, 1 caller" in shell(change)
            eventually(lambda: states().count("succeeded") == 7, timeout=120)
