"""stopline as users get it, outside the checkout. These tests need the package index."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from stopline.version import __version__
from stopline_gateway.config import defaults
from tests.support.agents import launch_job
from tests.support.jobs import once_each, step_runs
from tests.support.opencode_plays import fails
from tests.support.opencode_standin import StandIn
from tests.support.programs import ROOT, free_port

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PACKAGES = ("shared/stopline", "action/stopline_action", "gateway/stopline_gateway")
STATIC = ROOT / "gateway/stopline_gateway/dashboard/static"
BUILD_STAGE, FINAL_STAGE = (
    re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE)
    for stage in (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ").split("\nFROM ")[1:]
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The programs that the Dockerfile's first stage installs, with its steps run in an empty folder."""
    image = tmp_path_factory.mktemp("image")
    admitted = (ROOT / "deploy/Dockerfile.dockerignore").read_text().split()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    environment["PIP_NO_COMPILE"] = "0"  # pip reads this as "compile = 0"; compiling takes most of its time
    for instruction, arguments in BUILD_STAGE:
        if instruction == "WORKDIR":
            folder = image / arguments.lstrip("/")
            folder.mkdir()
        elif instruction == "COPY":
            *sources, target = arguments.split()
            for source in sources:
                assert f"!{source}" in admitted
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, folder / target)
        else:
            assert instruction == "RUN"
            step = arguments.replace("/opt/", f"{image}/opt/")
            subprocess.run(step, shell=True, cwd=folder, env=environment, check=True)
    shutil.rmtree(folder)  # the image keeps no source
    return image / "opt/stopline/bin"


def bare(installed, home):
    return {"PATH": f"{installed}{os.pathsep}{os.defpath}", "HOME": str(home)}


@contextmanager
def serving(command, port, environment):
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(
        command, cwd=environment["HOME"], env=environment, stdout=subprocess.PIPE
    ) as gateway:
        try:
            assert b"listening" in gateway.stdout.readline()
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                yield client
        finally:
            gateway.terminate()
    assert gateway.returncode == 0


def test_the_images_command_serves_and_its_health_check_tells(installed, tmp_path):
    final, port, environment = dict(FINAL_STAGE), free_port(), bare(installed, tmp_path)
    assert re.fullmatch(r"[1-9]\d*:\d+", final["USER"])
    assert final["EXPOSE"] == str(defaults.PORT)
    check = json.loads(final["HEALTHCHECK"].partition("CMD")[2].replace(final["EXPOSE"], str(port)))
    assert f"--mode 711 /usr/bin/env /usr/local/bin/{check[0]}" in final["RUN"]
    check = ["env", *(word.replace("/opt/stopline/bin", str(installed)) for word in check[1:])]
    command = json.loads(final["ENTRYPOINT"])[3:] + json.loads(final["CMD"])  # without `env tini --`

    with serving(command, port, environment) as gateway:
        assert subprocess.run(check, env=environment).returncode == 0
        assert gateway.get("/readyz").status_code == 200
    assert subprocess.run(check, env=environment, capture_output=True).returncode == 1
    subprocess.run(["python", "-c", "import psycopg"], env=environment, check=True)


def wheel_from_the_sdist(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    assert (folder / f"stopline-{__version__}.tar.gz").is_file()
    (wheel,) = folder.glob("*.whl")
    return wheel


def git_url(folder):
    """A new repository of the working tree, so that changes count before they are committed."""
    subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)
    git = ["git", "--git-dir", folder, "--work-tree", ROOT, "-c", "user.name=a", "-c", "user.email=a@b"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "-m", "All"], check=True)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module", params=[wheel_from_the_sdist, git_url])
def reinstalled(request, installed, tmp_path_factory):
    """The same programs, with stopline itself replaced from that source."""
    source = request.param(tmp_path_factory.mktemp("source"))
    subprocess.run([installed / "pip", "install", "--no-deps", "--force-reinstall", source], check=True)
    return installed


def files_of(package):
    files = (file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {str(file.relative_to(package)) for file in files}


def test_an_install_has_every_file_of_the_packages_and_no_other(reinstalled):
    (site,) = reinstalled.parent.glob("lib/python*/site-packages")
    (listing,) = site.glob("stopline-*.dist-info/RECORD")
    folders = {line.split("/")[0] for line in listing.read_text().splitlines()} - {"..", listing.parent.name}
    assert folders == {Path(package).name for package in PACKAGES}
    for package in PACKAGES:
        assert files_of(site / Path(package).name) == files_of(ROOT / package) >= {"py.typed"}


@pytest.mark.parametrize(
    "command", [["stopline", "run", "--", "claude"], ["stopline-claude"]], ids=["run", "stand-in"]
)
def test_an_install_rescues_a_job_of_the_real_claude_code(reinstalled, simulator, tmp_path, command):
    job = launch_job("claude", simulator.url("job-2+server,at=2,times=1"), tmp_path, retries=False)
    program, *words = command
    ended = job._replace(argv=[reinstalled / program, *words, *job.argv[1:]]).bare()
    assert (ended.returncode, ended.stdout) == (0, "The answer is 42.\n"), ended.stderr
    assert "resuming its session" in ended.stderr
    assert step_runs(job.cwd) == once_each(2)


def test_an_install_runs_both_surfaces_and_the_dashboard(reinstalled, tmp_path):
    port, environment = free_port(), bare(reinstalled, tmp_path)

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True
        )

    assert run("stopline", "run", "--", "echo", "fine").stdout == "fine\n"
    with StandIn() as opencode:
        unpaid = opencode.script(fails({"name": "APIError", "data": {"statusCode": 402, "message": "Pay."}}))
        action = run(
            "stopline", "run", "--opencode", opencode.url, "--model", "mock/model", "--prompt", unpaid
        )
        assert action.returncode == 69, action.stderr

        (tmp_path / "stopline.toml").write_text(
            f'agents.a = {{opencode = "{opencode.url}", model = "mock/model"}}'
        )
        with serving(
            ["stopline-gateway", "serve", "--config", "stopline.toml"], port, environment
        ) as gateway:
            token = (tmp_path / ".local/state/stopline/token").read_text().strip()
            gateway.headers["Authorization"] = f"Bearer {token}"
            assert (
                gateway.post("/v1/runs?wait=true", json={"agent": "a", "prompt": unpaid}).status_code == 502
            )
            why = run("stopline-gateway", "why", "--url", f"http://127.0.0.1:{port}")
            assert "provider-quota-exceeded: Pay." in why.stdout, why.stderr

            linked = re.findall(r'(?:src|href)="([^"#]+\.\w+)"', gateway.get("/").text)
            assert any(link.endswith(".js") for link in linked)
            for link in linked:
                assert gateway.get(link).content == next(STATIC.rglob(Path(link).name)).read_bytes()
