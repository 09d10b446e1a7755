"""The Compose file, the manifests and the unit, each read by its own tool and held to the gateway."""

import json
import os
import re
import subprocess
from configparser import ConfigParser

import pytest
import yaml

from stopline.durations import parse_duration
from stopline_gateway.commands.serve import command as serve
from stopline_gateway.config import defaults
from stopline_gateway.config.file import Config, load_config
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"
LAST_SECONDS = 15  # what a gateway may take after its drain
SECRETS = {"STOPLINE_TOKEN": "token", "POSTGRES_PASSWORD": "p@ss/word"}
SERVE_VARIABLES = {parameter.envvar for parameter in serve.params}


def compose(environment):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=DEPLOY / "compose", env=environment, capture_output=True, text=True)


def test_compose_wires_the_gateway_to_postgres_and_prometheus():
    done = compose(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    gateway, postgres = services["gateway"], services["postgres"]["environment"]

    assert (ROOT / gateway["build"]["context"] / gateway["build"]["dockerfile"]).is_file()
    assert {"STOPLINE_CONFIG", "STOPLINE_DATABASE"} <= SERVE_VARIABLES
    user = postgres["POSTGRES_USER"]
    assert gateway["environment"]["STOPLINE_DATABASE"] == f"postgresql://{user}@postgres/{user}"
    assert gateway["environment"]["PGPASSWORD"] == postgres["POSTGRES_PASSWORD"] == "p@ss/word"

    mounts = {
        volume["target"]: ROOT / volume["source"]
        for service in services.values()
        for volume in service["volumes"]
        if volume["type"] == "bind"
    }
    assert all(source.is_file() for source in mounts.values())
    config = load_config(mounts[gateway["environment"]["STOPLINE_CONFIG"]])
    assert parse_duration(gateway["stop_grace_period"]) > config.drain + LAST_SECONDS
    scraping = yaml.safe_load(mounts["/etc/prometheus/prometheus.yml"].read_text())
    assert scraping["scrape_configs"][0]["static_configs"] == [{"targets": [f"gateway:{config.port}"]}]
    assert {f"/etc/prometheus/{name}" for name in scraping["rule_files"]} <= set(mounts)
    assert gateway["ports"][0]["target"] == config.port
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    done = compose(SECRETS | {missing: ""})
    assert done.returncode != 0
    assert missing in done.stderr


def test_the_manifests_fit_each_other_the_image_and_the_drain(tmp_path):
    built = subprocess.check_output([program("kustomize"), "build", DEPLOY / "kubernetes"])
    objects = {each["kind"]: each for each in yaml.safe_load_all(built)}
    deployment = objects["Deployment"]["spec"]
    labels, pod = deployment["template"]["metadata"]["labels"], deployment["template"]["spec"]
    (container,) = pod["containers"]

    budget = objects["PodDisruptionBudget"]["spec"]
    assert objects["Service"]["spec"]["selector"] == budget["selector"]["matchLabels"] == labels
    assert deployment["replicas"] > budget["maxUnavailable"]

    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    variables = {variable["name"]: variable for variable in container["env"]}
    folder, _, name = variables["STOPLINE_CONFIG"]["value"].rpartition("/")
    assert mounts[folder]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    (tmp_path / name).write_text(objects["ConfigMap"]["data"][name])
    config = load_config(tmp_path / name)

    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] > pause + config.drain + LAST_SECONDS
    assert container["ports"] == [{"name": "http", "containerPort": config.port}]
    assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "http"}
    assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "http"}
    assert f"\nUSER {pod['securityContext']['runAsUser']}:" in (DEPLOY / "Dockerfile").read_text()


def test_systemd_accepts_the_unit_and_waits_for_the_drain(tmp_path):
    text = (DEPLOY / "systemd/stopline-gateway.service").read_text()
    unit = tmp_path / "stopline-gateway.service"
    unit.write_text(text.replace("/opt/stopline/bin/stopline-gateway", program("stopline-gateway")))
    done = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    # It only warns of a key or a value that it does not know.
    assert (done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]) == (0, [])

    parsed = ConfigParser()
    parsed.read_string(text)
    service = parsed["Service"]
    assert service.getint("TimeoutStopSec") > Config().drain + LAST_SECONDS
    assert service["KillMode"] == "mixed"


def test_the_nginx_site_names_the_default_address():
    servers = re.findall(r"^ +server (\S+)", (DEPLOY / "nginx/stopline.conf").read_text(), re.MULTILINE)
    assert servers[0] == f"{defaults.HOST}:{defaults.PORT}"
