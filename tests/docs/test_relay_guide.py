"""The relay's guide, followed as it is written but for the ports."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from stopline_gateway.config.file import load_config
from tests.support.gateway import Gateway
from tests.support.programs import ROOT

GUIDE = (ROOT / "docs/guides/relay.md").read_text()


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", GUIDE)


@pytest.mark.slow
def test_the_application_survives_the_outage_as_the_guide_shows(tmp_path, simulator):
    trial, real = blocks("toml")
    command, _, shown = blocks("console")[0].removeprefix("$ ").partition("\n")
    (tmp_path / "app.py").write_text(blocks("python")[0])
    with Gateway(tmp_path, trial.replace("http://127.0.0.1:8900", simulator.origin)) as gateway:

        def run(line):
            path = f"{Path(sys.executable).parent}:{gateway.environment['PATH']}"
            environment = gateway.environment | {"PATH": path, "STOPLINE_URL": gateway.url}
            line = line.replace("http://127.0.0.1:7867", gateway.url)
            return subprocess.check_output(line, shell=True, cwd=tmp_path, env=environment, text=True)

        printed = run(command)
        assert re.sub(r"req_\w+", "", printed) == re.sub(r"req_\w+", "", shown)
        told = run(blocks("sh")[1].replace(shown.split()[0], printed.split()[0]))
        assert "Try 3: backup, large-2: HTTP 200" in told
        assert "backup: large-2 answered" in run(f"{blocks('sh')[2].strip()} || true")
    (tmp_path / "real.toml").write_text(real)
    assert load_config(tmp_path / "real.toml").callers["shop"].upstreams == ("openai", "backup")
