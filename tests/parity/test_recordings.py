"""What the real agents printed, replayed to the real action and the real gateway."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.action import run
from tests.support.gateway import Gateway
from tests.support.recordings import RECORDINGS

pytestmark = pytest.mark.slow

HEADLESS = {"claude": ["-p"], "codex": ["exec"], "gemini": []}
VERDICT = ("label", "kind", "evidence", "stop", "retryable", "retry_after", "agent_stated")


def job(recording, folder):
    """Events are replayed under the agent's own name, and its other formats behind a wrapper."""
    folder.mkdir()
    limits = {"attempts": 1, "inactivity": "5s" if recording.code is None else "none"}
    if recording.agent in HEADLESS and not recording.name.endswith((".text", ".object")):
        return [recording.script(folder / recording.agent), *HEADLESS[recording.agent]], limits
    return [recording.script(folder / "wrapper")], {**limits, "agent": recording.agent}


def in_action(command, settings):
    return run(*(f"--{name}={value}" for name, value in settings.items()), "--", *command, stdin="hi").record


def table(name, command, settings):
    rows = (f"{key} = {json.dumps(value)}\n" for key, value in {"command": command, **settings}.items())
    return f"[agents.{name}]\n{''.join(rows)}"


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    jobs = {f"a{at}": job(recording, folder / f"a{at}") for at, recording in enumerate(RECORDINGS)}
    config = "".join(table(name, *jobs[name]) for name in jobs)
    with Gateway(folder, config=config) as gateway, ThreadPoolExecutor(8) as pool:
        actions = [pool.submit(in_action, *jobs[name]) for name in jobs]
        submitted = [gateway.submit(name, "hi")["id"] for name in jobs]
        pairs = [
            (action.result(), gateway.ended(run)) for action, run in zip(actions, submitted, strict=True)
        ]
    return dict(zip(RECORDINGS, pairs, strict=True))


def outcome(record):
    verdict = record["failure"] and {field: record["failure"][field] for field in VERDICT}
    ending = {field: record[field] for field in ("state", "ended_by", "answer", "tools_ran")}
    return {**ending, "failure": verdict, "decision": record["attempts"][-1]["decision"]}


@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
def test_both_surfaces_give_a_recording_its_label_and_decide_alike(records, recording):
    action, gateway = map(outcome, records[recording])
    assert action == gateway
    assert (action["failure"] and action["failure"]["label"]) == recording.label
