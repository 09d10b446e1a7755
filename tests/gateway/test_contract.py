"""The contract changes only with its version, and the server keeps to /openapi.json."""

import json
import subprocess
from pathlib import Path

import jsonschema_rs
import pytest
from pydantic import TypeAdapter

from stopline.runs.events import RunEvent
from stopline.runs.record import CONTRACT
from tests.support.gateway import TOKEN, Gateway
from tests.support.programs import program

HERE = Path(__file__).parent


def without_prose(schema):
    """A docstring, or how a version of pydantic titles a field, is no part of the contract."""
    if isinstance(schema, list):
        return [without_prose(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    prose = {key for key in ("title", "description") if isinstance(schema.get(key), str)}
    return {key: without_prose(value) for key, value in schema.items() if key not in prose}


def test_the_schema_of_records_and_events_changes_only_with_the_contracts_version(tmp_path):
    schema = without_prose(TypeAdapter(RunEvent).json_schema())
    (tmp_path / f"{CONTRACT}.json").write_text(json.dumps(schema, indent=1, sort_keys=True) + "\n")
    snapshot = HERE / f"snapshots/{CONTRACT}.json"
    assert snapshot.exists(), f"copy {tmp_path / snapshot.name} to {snapshot}"
    assert schema == json.loads(snapshot.read_text()), "step CONTRACT: minor for additions, else major"


def test_real_events_match_the_published_schema(gateway):
    published = gateway.get("/openapi.json") | {"$ref": "#/components/schemas/RunEvent"}
    validator = jsonschema_rs.Draft202012Validator(published, validate_formats=True)
    for event in gateway.events(gateway.run("fails")["id"]) + gateway.events(gateway.run("opencode")["id"]):
        validator.validate(event)
    assert not validator.is_valid(event | {"record": event["record"] | {"state": "lost"}})


@pytest.mark.slow
def test_the_server_keeps_to_its_openapi_document(tmp_path, database):
    with Gateway(tmp_path, "[agents.echo]\ncommand = ['cat']", database=database) as gateway:
        run = gateway.run("echo")["id"]
        ended = subprocess.run(
            [
                program("schemathesis"),
                "--config-file",
                HERE / "schemathesis.toml",
                "run",
                f"{gateway.url}/openapi.json",
            ],
            env=gateway.environment | {"TOKEN": TOKEN, "RUN": run, "NO_COLOR": "1"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert ended.returncode == 0, ended.stdout[-8000:] + ended.stderr
        assert "Traceback" not in gateway.log()
