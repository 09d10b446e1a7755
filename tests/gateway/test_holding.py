"""The held queue: its rules, and a gateway that follows them."""

import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from stopline.runs.failures import own_failure
from stopline.runs.record import Record, State, Surface
from stopline.verdict import Label
from stopline_gateway.journal.queues import AgentQueue
from stopline_gateway.runs.holding import after_run, unpaused
from tests.support.gateway import Gateway
from tests.support.opencode_plays import answers, fails
from tests.support.programs import eventually

START = datetime(2027, 1, 1, tzinfo=UTC)
AUTH, QUOTA, OUTAGE = Label.PROVIDER_AUTH, Label.PROVIDER_QUOTA_EXCEEDED, Label.PROVIDER_UNAVAILABLE
UNPAID = {"name": "APIError", "data": {"statusCode": 402}}


def at(seconds):
    return START + timedelta(seconds=seconds)


def ended(label, **fields):
    state = State.FAILED if label else State.SUCCEEDED
    failure = label and own_failure(label, "")
    return Record(
        id="run", surface=Surface.GATEWAY, agent="a", created_at=START, state=state, failure=failure, **fields
    )


def after(*labels, hold=3600):
    queue = AgentQueue()
    for label in labels:
        queue, again = after_run(queue, ended(label), hold, START)
        assert not again
    return queue


def probed(queue, label, seconds, **fields):
    probing = queue._replace(hold=replace(queue.hold, probe="run"))
    return after_run(probing, ended(label, **fields), 3600, at(seconds))


@pytest.mark.parametrize(
    ("labels", "held"),
    [
        ([AUTH, QUOTA, Label.MODEL_NOT_FOUND], True),
        ([AUTH, AUTH, Label.CANCELLED, AUTH], True),
        ([AUTH, AUTH], False),
        ([AUTH, AUTH, None, AUTH], False),
        ([AUTH, AUTH, Label.AGENT_FAILED, AUTH], False),
        ([OUTAGE] * 3, False),
        ([AUTH, AUTH, AUTH, None], False),
    ],
)
def test_three_runs_in_a_row_that_end_on_the_account_hold_the_queue(labels, held):
    assert bool(after(*labels).hold) is held


def test_a_hold_of_zero_holds_nothing():
    assert after(AUTH, AUTH, AUTH, hold=0).hold is None


def test_probes_grow_rarer_until_one_fails_past_the_hold():
    queue, times = after(AUTH, AUTH, AUTH), []
    while not queue.hold.expired:
        times.append((queue.hold.next_probe - START).total_seconds())
        queue, again = probed(queue, AUTH, times[-1])
        assert again is not queue.hold.expired
    assert (times[:7], times[-1]) == ([5, 15, 35, 75, 155, 275, 395], 3600)


def test_one_announced_reset_holds_the_queue_until_just_after_it_and_no_later_one_extends_that():
    queue, _ = after_run(AgentQueue(), ended(QUOTA, resets_at=at(18_000)), 3600, START)
    queue, _ = probed(queue, QUOTA, 17_999, resets_at=at(36_000))
    assert (queue.hold.next_probe, queue.hold.until) == (at(18_000), at(18_005))


@pytest.mark.parametrize(
    ("label", "tools_ran", "again"),
    [(AUTH, False, True), (OUTAGE, False, True), (AUTH, True, False), (Label.CONTEXT_OVERFLOW, False, False)],
)
def test_a_probe_goes_back_only_if_it_did_nothing_and_the_fault_is_not_its_own(label, tools_ran, again):
    assert probed(after(AUTH, AUTH, AUTH), label, 5, tools_ran=tools_ran)[1] is again


def test_a_pause_does_not_use_up_a_hold():
    assert unpaused(after(AUTH, AUTH, AUTH)._replace(paused_at=at(600)), at(7800)).hold.until == at(10_800)


@pytest.fixture
def spent(standin):
    """A script that fails until `paid` is set."""
    paid = threading.Event()

    async def play(session):
        await (answers() if paid.is_set() else fails(UNPAID))(session)

    return standin.script(play), paid


def queue_behind_a_spent_key(gateway, script, number):
    gateway.post("/v1/agents/one/pause")
    runs = [gateway.submit("one", script)["id"] for _ in range(number)]
    gateway.post("/v1/agents/one/unpause")
    eventually(lambda: gateway.agent("one")["held"])
    return runs


@pytest.mark.slow
def test_a_spent_key_fails_three_runs_and_the_rest_finish_when_it_is_back(tmp_path, database, standin, spent):
    script, paid = spent
    with Gateway(
        tmp_path, f'[agents.one]\nopencode = "{standin.url}"\nconcurrency = 1', database=database
    ) as gateway:
        runs = queue_behind_a_spent_key(gateway, script, 8)
        assert gateway.agent("one")["held"]["failure"]["label"] == QUOTA
        assert 'stopline_agent_held{agent="one"} 1' in gateway.client.get("/metrics").text
        assert gateway.run("one", script)["failure"]["label"] == QUOTA  # one who waits is never held

        with gateway.following(f"/v1/runs/{runs[3]}/events") as events:
            gateway.post("/v1/reload")  # which probes at once
            queued = (event for event in events if event["type"] == "run.queued")
            assert next(queued)["record"] == next(queued)["record"]
        gateway.kill()
        gateway.start()
        assert gateway.agent("one")["held"]
        assert gateway.post(f"/v1/runs/{runs.pop()}/cancel")["state"] == "cancelled"

        paid.set()
        gateway.post("/v1/reload")
        assert [gateway.ended(run)["state"] for run in runs] == ["failed"] * 3 + ["succeeded"] * 4
        resumed = gateway.post("/v1/resume")["resumed"]
        assert [gateway.ended(run["id"])["state"] for run in resumed] == ["succeeded"] * 4
        assert gateway.post("/v1/resume") == {"resumed": [], "skipped": [], "more": False}
        assert (gateway.agent("one")["held"], gateway.agent("one")["queued"]) == (None, 0)


@pytest.mark.slow
def test_past_the_hold_the_runs_fail_with_its_verdict_and_keep_their_prompts(tmp_path, standin, spent):
    script, paid = spent
    with Gateway(
        tmp_path, f'[agents.one]\nopencode = "{standin.url}"\nconcurrency = 1\nhold = "1s"'
    ) as gateway:
        prompt = f"{script} " + "long " * 1000
        gateway.post("/v1/agents/one/pause")
        runs = [gateway.submit("one", prompt)["id"] for _ in range(110)]
        gateway.post("/v1/agents/one/unpause")
        assert {gateway.ended(run)["failure"]["label"] for run in runs} == {QUOTA}
        assert len(standin.sessions_of(script)) == 4
        paid.set()
        assert gateway.post(f"/v1/runs/{runs[-1]}/resume?wait=true")["state"] == "succeeded"
        assert standin.prompts[-1][1] == prompt
