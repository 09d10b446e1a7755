"""The log that stands for an OpenCode session in a state folder."""

import json
import subprocess

import pytest

from stopline.agents.opencode.session_files import NAME, OpenCodeSessionFiles, _as_export
from stopline.agents.session_files import Place
from tests.support import action
from tests.support.agents import launch
from tests.support.jobs import write_tool
from tests.support.programs import eventually


@pytest.mark.slow
def test_the_log_grows_by_steps_and_adds_up_to_opencodes_own_export(simulator, tmp_path):
    job = launch("opencode", simulator.url("job-3+payment,at=answer"), tmp_path, tools=True)
    write_tool(job.cwd, then="sleep 0.4")
    flags = ["--state", tmp_path / "state", "--attempts", "1"]
    session = action.run(*flags, "--", *job.argv, env=job.env, cwd=job.cwd).record["attempts"][0]["session"]
    [copy] = tmp_path.glob("state/*/session-*")
    rows = [json.loads(line) for line in copy.read_text().splitlines()]
    export = subprocess.check_output(["opencode", "export", session], env=job.env, cwd=job.cwd)
    assert len(rows) > len(dict(rows))
    assert _as_export(session, dict(rows))["messages"] == json.loads(export)["messages"]

    def size():
        return (
            OpenCodeSessionFiles()
            .find(session, Place([], [], job.cwd, job.env, tmp_path))[NAME]
            .stat()
            .st_size
        )

    assert eventually(lambda: size() == size(), timeout=5)
    assert size() < 2 * len(export)
