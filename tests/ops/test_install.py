"""stopline as users get it, outside the checkout. These tests need the package index."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from stopline.version import __version__
from stopline_gateway.config import defaults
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
    command = json.loads(final["ENTRYPOINT"])[2:] + json.loads(final["CMD"])  # without `tini --`

    with serving(command, port, environment) as gateway:
        assert subprocess.run(check, env=environment).returncode == 0
        assert gateway.get("/readyz").status_code == 200
    assert subprocess.run(check, env=environment, capture_output=True).returncode == 1
    subprocess.run(["python", "-c", "import psycopg"], env=environment, check=True)


def test_the_wheel_built_from_the_sdist_runs_both_surfaces_and_the_dashboard(installed, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    assert (tmp_path / f"stopline-{__version__}.tar.gz").is_file()
    (wheel,) = tmp_path.glob("*.whl")
    sources = {
        str(file.relative_to((ROOT / package).parent))
        for package in PACKAGES
        for file in (ROOT / package).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    assert {f"{Path(package).name}/py.typed" for package in PACKAGES} <= sources
    subprocess.run([installed / "pip", "install", "--no-deps", "--force-reinstall", wheel], check=True)

    port, environment = free_port(), bare(installed, tmp_path)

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
