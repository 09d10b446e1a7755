"""The Action in a real workflow, and the workflows that the docs show."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.programs import PATH, ROOT, program

pytestmark = pytest.mark.slow

FORGERY = "::set-output name=forged::1\n##[set-output name=forged-too]1\n::set-output name=state::failed\n"
WORKFLOW = ".github/workflows/test.yml"


@pytest.fixture
def repository(tmp_path):
    """What `uses:` would check out, as a repository with the test's workflow."""
    folder = tmp_path / "repository"
    for package in ("shared", "action", "gateway"):
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "constraints.txt", "README.md"):
        shutil.copy(ROOT / file, folder)
    (folder / WORKFLOW).parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("workflow.yml"), folder / WORKFLOW)
    (folder / "forgery").write_text(FORGERY)
    git = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    subprocess.run(f"git init -q && git add . && {git} commit -qm Test", shell=True, cwd=folder, check=True)
    return folder


def test_actionlint_accepts_the_action_and_the_documented_workflows(repository):
    examples = re.findall(r"```yaml\n(on:.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    assert examples
    for number, example in enumerate(examples):
        local = re.sub(
            r"\S+/stopline/action@\S+", "./action", example
        )  # so that it checks inputs and outputs
        (repository / WORKFLOW).with_name(f"example-{number}.yml").write_text(local)
    lint = subprocess.run([program("actionlint")], cwd=repository, capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout + lint.stderr


def test_a_workflow_gets_verdicts_and_no_forged_output(repository, tmp_path, simulator):
    program("claude")
    # The Action installs its dependencies, so it needs this machine's way to a package index.
    index = {name: value for name, value in os.environ.items() if re.match("(?i)PIP_|SSL_|.*_PROXY$", name)}
    act = subprocess.run(
        [
            *(program("act"), "push", "--platform", "ubuntu-latest=-self-hosted"),
            *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket", "-"),
            *("--var", f"PROVIDER={simulator.url('usage_limit')}", "--var", f"KEEP={tmp_path}"),
        ],
        cwd=repository,
        env={"PATH": PATH, "HOME": str(tmp_path), "ACT_DISABLE_VERSION_CHECK": "1", **index},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert act.returncode == 0, act.stdout
    steps = json.loads((tmp_path / "steps.json").read_text())

    answer, quota, bare = (steps[name]["outputs"] for name in ("answer", "quota", "bare"))
    assert (answer["state"], answer["answer"].strip()) == ("succeeded", f"Hello\n{FORGERY}".strip())
    assert bare["state"] == "succeeded"
    assert bare.keys() == answer.keys()

    assert steps["quota"]["outcome"] == "failure"
    assert (quota["label"], quota["kind"]) == ("provider-quota-exceeded", "quota")
    assert (quota["retryable"], quota["tools-ran"]) == ("false", "false")
    assert json.loads(Path(quota["result-file"]).read_text())["agent"] == "claude"
    assert act.stdout.count("::error title=stopline%3A provider-quota-exceeded::") == 1

    assert (tmp_path / "python-after").read_text() == (tmp_path / "python-before").read_text()


def test_the_documented_archive_hides_the_session_and_brings_it_back(tmp_path):
    page = (ROOT / "docs/ci.md").read_text()
    pack, unpack = re.findall(r"run: (.*gpg .*)", page)
    session = tmp_path / "start/.stopline/session"
    session.parent.mkdir(parents=True)
    session.write_text("what a tool printed")
    (tmp_path / "finish").mkdir()
    with tempfile.TemporaryDirectory() as home:  # the path of gpg's socket must be short
        variables = {"PATH": PATH, "GNUPGHOME": home, "RUNNER_TEMP": str(tmp_path)}

        def step(script, job, key):
            command = ["bash", "-eo", "pipefail", "-c", script]
            return subprocess.run(command, cwd=tmp_path / job, env=variables | {"STATE_KEY": key}).returncode

        program("gpg")
        assert step(pack, "start", "") != 0
        assert step(pack, "start", "ours") == 0
        assert step(unpack, "finish", "a guess") != 0
        assert step(unpack, "finish", "ours") == 0
        step("gpgconf --kill gpg-agent", "finish", "")
    assert (tmp_path / "finish/.stopline/session").read_text() == "what a tool printed"
