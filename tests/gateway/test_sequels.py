"""Resuming, following up and repeating runs."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.gateway import TOKEN, Gateway, agents_config
from tests.support.opencode_plays import ANSWER, answers, fails, in_turn, stalls, uses_tool
from tests.support.programs import eventually

OVERFLOW = fails({"name": "ContextOverflowError", "data": {"message": "prompt is too long"}})
HALF_DONE = in_turn(
    uses_tool(), fails({"name": "APIError", "data": {"statusCode": 400, "message": "prompt is too long"}})
)


def session_of(record):
    return record["attempts"][-1]["session"]


def test_a_resume_finishes_the_job_in_its_session_and_only_once(gateway, standin):
    script = standin.script(HALF_DONE, answers())
    failed = gateway.ended(gateway.submit("opencode", script, metadata={"pr": "7"})["id"])
    path = f"/v1/runs/{failed['id']}/resume"
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: gateway.client.post(f"{path}?wait=true", json={}), range(6)))
    (resumed,) = (reply.json() for reply in replies if reply.status_code == 200)
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 5
    assert (resumed["parent"], resumed["metadata"], resumed["answer"]) == (failed["id"], {"pr": "7"}, ANSWER)
    assert [script in text for session, text in standin.prompts if session == session_of(failed)] == [
        True,
        False,
    ]
    assert resumed["id"] in gateway.post(path, expect=409)["detail"]
    assert [run["id"] for run in gateway.get("/v1/runs", parent=failed["id"])["runs"]] == [resumed["id"]]


def test_a_resume_that_failed_can_be_tried_again_from_either_run(gateway, standin):
    first = gateway.run("opencode", standin.script(HALF_DONE, HALF_DONE, answers()))
    path = f"/v1/runs/{first['id']}/resume?wait=true"
    second = gateway.post(path, expect=502)
    assert session_of(gateway.post(path)) == session_of(first)
    gateway.post(f"/v1/runs/{second['id']}/resume", expect=409)


def test_two_runs_never_work_in_one_session_at_once(gateway, standin):
    go_on = threading.Event()
    first = gateway.run("opencode", standin.script(answers(), stalls(go_on), answers("Three.")))
    path = f"/v1/runs/{first['id']}/resume"
    assert "nothing to finish" in gateway.post(path, expect=409)["detail"]
    second = gateway.post(path, {"prompt": "Two?"}, expect=202)["id"]
    assert second in gateway.post(path, {"prompt": "Three?"}, expect=409)["detail"]
    assert "has not ended" in gateway.post(f"/v1/runs/{second}/resume", expect=409)["detail"]
    go_on.set()
    gateway.ended(second)
    third = gateway.post(f"/v1/runs/{second}/resume?wait=true", {"prompt": "Three?"})
    assert (third["answer"], standin.prompts[-1]) == ("Three.", (session_of(first), "Three?"))


def test_a_follow_up_that_failed_before_any_tool_is_asked_again(gateway, standin):
    first = gateway.run("opencode", standin.script(answers(), OVERFLOW, answers()))
    failed = gateway.post(f"/v1/runs/{first['id']}/resume?wait=true", {"prompt": "And?"}, expect=502)
    gateway.post(f"/v1/runs/{failed['id']}/resume?wait=true")
    assert standin.prompts[-1] == (session_of(first), "And?")


def test_a_session_that_is_gone_is_never_replaced_by_a_fresh_one(gateway, standin):
    failed = gateway.run("opencode", standin.script(HALF_DONE))
    httpx.delete(f"{standin.url}/session/{session_of(failed)}", trust_env=False).raise_for_status()
    for body in ({}, {"prompt": "And?"}):
        assert "is gone" in gateway.post(f"/v1/runs/{failed['id']}/resume", body, expect=409)["detail"]
    assert "no session" in gateway.post(f"/v1/runs/{gateway.run('fails')['id']}/resume", expect=409)["detail"]


def test_a_rerun_gets_the_whole_prompt_which_no_route_returns(gateway, standin):
    prompt = f"{standin.script(OVERFLOW, answers())} {TOKEN} {'long ' * 1000}the end"
    failed = gateway.run("opencode", prompt)
    again = gateway.post(f"/v1/runs/{failed['id']}/rerun?wait=true")
    assert standin.prompts[-1] == (session_of(again), prompt)
    assert session_of(again) != session_of(failed)
    assert "the end" not in str([gateway.events(failed["id"]), again])
    assert "no longer kept" in gateway.post(f"/v1/runs/{again['id']}/rerun", expect=409)["detail"]


def test_an_idempotency_key_repeats_a_resume_and_nothing_else(gateway, standin):
    failed = gateway.run("opencode", standin.script(HALF_DONE, answers()))["id"]
    key = {"Idempotency-Key": uuid.uuid4().hex}
    replies = [
        gateway.client.post(f"/v1/runs/{failed}/{how}?wait=true", headers=key)
        for how in ("resume", "resume", "rerun")
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 422]
    assert replies[0].json() == replies[1].json()


def test_lists_filter_by_metadata_and_by_the_end(gateway):
    team = uuid.uuid4().hex
    runs = [
        gateway.ended(gateway.submit("echo", metadata={"team": team, "pr": f"a={n}"})["id"]) for n in (1, 2)
    ]

    def listed(*more, **filters):
        page = gateway.get("/v1/runs", metadata=[f"team={team}", *more], total=True, **filters)
        assert page["total"] == len(page["runs"])
        return page["runs"]

    assert listed() == listed(rescued=False) == listed(caller="") == runs[::-1]
    assert listed("pr=a=1") == listed(ended_until=runs[1]["ended_at"]) == runs[:1]
    assert listed(ended_since=runs[1]["ended_at"]) == runs[1:]
    assert listed(rescued=True) == listed("pr=3") == []


@pytest.mark.parametrize(
    "metadata",
    [{"a=b": "c"}, {"a": 1}, {"a": "x" * 501}, {"a": "\0"}, dict.fromkeys("abcdefghijklmnopq", "")],
)
def test_metadata_is_a_small_map_of_strings(gateway, metadata):
    assert (
        "metadata"
        in gateway.post("/v1/runs", {"agent": "echo", "prompt": "x", "metadata": metadata}, expect=422)[
            "detail"
        ]
    )


def test_a_running_record_shows_every_tool_call_so_far_at_a_small_cost_to_the_journal(gateway, standin):
    go_on, calls = threading.Event(), 450
    plays = (uses_tool(command=f"step {number}") for number in range(calls))
    run = gateway.submit("opencode", standin.script(in_turn(*plays, stalls(go_on))))["id"]
    eventually(lambda: gateway.record(run)["tool_counts"]["succeeded"] == calls)
    shown = gateway.record(run)["tool_calls"]
    go_on.set()
    assert (len(shown), shown) == (200, gateway.ended(run)["tool_calls"])
    assert sum("record" in event for event in gateway.events(run)) < 12


@pytest.mark.slow
def test_pruning_deletes_a_session_with_the_last_run_that_used_it(tmp_path, standin):
    go_on = threading.Event()
    shared, alone = standin.script(answers(), stalls(go_on)), standin.script(answers())
    with Gateway(tmp_path, agents_config(standin.url)) as gateway:
        first = gateway.run("opencode", shared)["id"]
        gateway.post(f"/v1/runs/{first}/resume", {"prompt": "And?"}, expect=202)
        gateway.run("opencode", alone)
        gateway.config.write_text('retention = "100ms"\n' + gateway.config.read_text())
        gateway.post("/v1/reload")
        eventually(lambda: not standin.sessions_of(alone))
        assert gateway.client.get(f"/v1/runs/{first}").status_code == 404
        assert standin.sessions_of(shared)
        go_on.set()
        eventually(lambda: not standin.sessions_of(shared))
