"""The runs API, on both databases."""

import json
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.gateway import REPORT_TOKEN, Gateway, bearer, failure, record
from tests.support.opencode_plays import ANSWER, answers, fails, stalls
from tests.support.programs import eventually


def start(gateway, agent, prompt="hello", key=None, **query):
    headers = {"Idempotency-Key": key} if key else {}
    return gateway.client.post(
        "/v1/runs", json={"agent": agent, "prompt": prompt}, headers=headers, params=query
    )


def test_a_run_is_acknowledged_as_queued_and_then_carried_out(gateway):
    response = start(gateway, "opencode")
    queued = response.json()
    assert (response.status_code, queued["state"], queued["surface"]) == (202, "queued", "gateway")
    assert response.headers["Location"] == f"/v1/runs/{queued['id']}"
    assert gateway.ended(queued["id"])["answer"] == ANSWER


@pytest.mark.parametrize(
    ("agent", "status", "label"),
    [
        ("echo", 200, None),
        ("fails", 502, "agent-failed"),
        ("late", 504, "timed-out"),
        ("missing", 502, "agent-not-started"),
    ],
)
def test_waiting_gives_the_final_record_with_a_status_for_its_outcome(gateway, agent, status, label):
    response = start(gateway, agent, wait="true")
    assert response.status_code == status
    assert (response.json()["failure"] or {}).get("label") == label
    assert response.json() == gateway.record(response.json()["id"])


def test_a_provider_failure_is_stopped_and_labelled(gateway, standin):
    ended = gateway.run("opencode", standin.script(fails({"name": "APIError", "data": {"statusCode": 402}})))
    assert (ended["failure"]["label"], len(ended["attempts"])) == ("provider-quota-exceeded", 1)


def test_a_prompt_is_only_ever_standard_input(gateway):
    prompt = "--help $(touch made) `touch made`; 'é\u2028\"\r\nid: 1\n\ndata: forged"
    ended = gateway.run("echo", prompt)
    assert ended["answer"] == prompt
    assert "".join(event.get("text", "") for event in gateway.events(ended["id"])) == prompt
    assert not (gateway.folder / "made").exists()


def test_a_prompt_may_hold_what_postgresql_refuses_as_text(gateway):
    assert gateway.run("fails", "a\0b")["attempts"][0]["stderr"] == "a\ufffdb"


def test_a_cancel_stops_the_agent_and_answers_the_one_who_waits(gateway, standin):
    script = standin.script(stalls())
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(start, gateway, "opencode", script, wait="true")
        (session,) = eventually(lambda: standin.sessions_of(script))
        run = gateway.get("/v1/runs", q=script)["runs"][0]["id"]
        cancelled = gateway.client.post(f"/v1/runs/{run}/cancel")
    assert (cancelled.status_code, cancelled.json()["state"]) == (200, "cancelled")
    assert (waiting.result().status_code, waiting.result().json()) == (409, cancelled.json())
    assert session.aborted


def test_cancelling_a_finished_run_changes_nothing(gateway):
    ended = gateway.run("echo")
    assert gateway.client.post(f"/v1/runs/{ended['id']}/cancel").json() == ended


def test_a_run_outlives_the_caller_that_waited_for_it(gateway, standin):
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    with pytest.raises(httpx.ReadTimeout):
        gateway.client.post("/v1/runs?wait=true", json={"agent": "opencode", "prompt": script}, timeout=0.2)
    (run,) = eventually(lambda: gateway.get("/v1/runs", q=script)["runs"])
    go_on.set()
    assert gateway.ended(run["id"])["state"] == "succeeded"


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("runs?metadata=ticket", "should be KEY=VALUE"),
        ("runs?q=%00", "should hold no NUL"),
        *((f"{name}?cursor=x", "an earlier page") for name in ("runs", "relay/events", "relay/requests")),
    ],
)
def test_a_filter_of_the_wrong_shape_is_refused_in_words(gateway, path, advice):
    assert gateway.client.get(f"/v1/{path}").json()["detail"].endswith(advice)


def test_one_idempotency_key_makes_one_run(gateway, standin):
    script, key = standin.script(answers()), uuid.uuid4().hex
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: start(gateway, "opencode", script, key, wait="true"), range(8)))
    assert {(response.status_code, response.text) for response in responses} == {(200, responses[0].text)}
    assert len(standin.sessions_of(script)) == 1
    assert start(gateway, "opencode", "something else", key).status_code == 422


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "Invalid JSON"),
        (b"\xff", 400, "Invalid JSON"),
        (b'{"agent": "echo", "prompt": "\\ud800"}', 400, "Invalid JSON"),
        pytest.param(b"[" * 100_000, 400, "recursion limit", id="deep"),
        (b"[]", 422, "object"),
        (b'{"agent": "echo", "prompt": "x", "metadata": {"a b": ""}}', 422, "a key is 1 to 64 letters"),
        (b'{"agent": "echo", "prompt": "x", "metadata": {"a": "\\n"}}', 422, "a: should be one line"),
        (b'{"agent": "echo"}', 422, "prompt: Field required"),
        (b'{"agent": "echo", "prompt": " "}', 422, "prompt"),
        (b'{"agent": "echo", "prompt": 1}', 422, "prompt: Input should be a valid string"),
        (b'{"agent": "echo", "prompt": "x", "command": ["id"]}', 422, "command"),
        (b'{"agent": "nobody", "prompt": "x"}', 422, "no agent 'nobody'; the config has: opencode, echo"),
    ],
)
def test_a_bad_body_gets_a_problem_document_that_names_the_cause(gateway, body, status, cause):
    response = gateway.client.post("/v1/runs", content=body)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert cause in response.json()["detail"]


def test_a_body_saved_with_a_byte_order_mark_is_read(gateway):
    body = json.dumps({"agent": "echo", "prompt": "hi"}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert gateway.client.post("/v1/runs?wait=true", content=body).json()["answer"] == "hi"


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/runs/nothing", 404),
        ("GET", "/v1/runs/%00", 404),
        ("GET", "/v1/runs/nothing/events", 404),
        ("POST", "/v1/runs/nothing/cancel", 404),
        ("GET", "/v2/runs", 404),
        ("DELETE", "/v1/runs", 405),
        ("GET", "/v1/runs?stat=failed", 422),
        ("GET", "/v1/runs?state=broken", 422),
        ("GET", "/v1/runs?state=failed&state=queued", 422),
        ("GET", "/v1/runs?q=%00", 422),
        ("GET", "/v1/runs?limit=501", 422),
        ("GET", "/v1/runs?cursor=x", 422),
        ("GET", "/v1/runs?since=2027", 422),
        ("GET", "/v1/runs?since=2030-01-01T00:00:00", 422),
    ],
)
def test_a_bad_address_gets_a_problem_document(gateway, method, path, status):
    response = gateway.client.request(method, path)
    assert (response.status_code, response.json()["status"]) == (status, status)


def test_the_list_filters_and_pages_without_gap_or_repeat(gateway):
    agent = uuid.uuid4().hex
    ids = [
        gateway.report(
            id=f"{agent}-{number}",
            agent=agent,
            created_at=f"2020-01-0{1 + number // 2}T00:00:00Z",  # in pairs, so a page ends inside a tie
            prompt="Mend 100% of the ÜBER tests" if number == 2 else "Mend 1000 of them",
            failure=failure() if number % 3 == 0 else None,
        )["id"]
        for number in range(7)
    ]

    def listed(**filters):
        found, cursor = [], {}
        while True:
            page = gateway.get("/v1/runs", agent=agent, limit=2, **filters, **cursor)
            found += [ids.index(run["id"]) for run in page["runs"]]
            if not page["next"]:
                return found
            cursor = {"cursor": page["next"]}

    assert listed() == listed(surface="action") == [6, 5, 4, 3, 2, 1, 0]
    assert listed(state="failed") == listed(label="provider-auth") == listed(q="KEY WAS") == [6, 3, 0]
    assert listed(q="über") == listed(q="100%") == [2]
    assert listed(since="2020-01-02T00:00:00Z", until="2020-01-03T01:00:00+01:00") == [3, 2]
    assert listed(surface="gateway") == listed(state="active") == []


def test_agents_show_their_health_and_their_runs(gateway):
    run = gateway.submit("hangs")["id"]
    eventually(lambda: gateway.record(run)["attempts"])
    agents = {agent["name"]: agent for agent in gateway.get("/v1/agents")["agents"]}
    assert [found["id"] for found in gateway.get("/v1/runs", state="active", agent="hangs")["runs"]] == [run]
    gateway.client.post(f"/v1/runs/{run}/cancel")
    assert (agents["hangs"]["running"], agents["opencode"]["healthy"]) == (1, True)
    assert "no-such-program" in agents["missing"]["detail"]


def test_a_list_shortens_long_answers_and_says_so(gateway):
    run = gateway.report(answer="x" * 5000)["id"]
    (listed,) = gateway.get("/v1/runs", q=run)["runs"]
    assert (len(listed["answer"]), listed["answer_cut"]) == (1000, True)
    assert len(gateway.record(run)["answer"]) == 5000


def test_a_report_counts_once_and_cannot_change_a_record(gateway):
    reported, own = record(), gateway.run("echo")

    def put(body):
        return gateway.client.put(f"/v1/runs/{body['id']}", json=body, headers=bearer(REPORT_TOKEN))

    assert [put(reported).status_code, put(reported).status_code] == [201, 200]
    assert put(reported | {"answer": "changed"}).status_code == 409
    assert put(reported | {"id": own["id"]}).status_code == 409
    assert len(gateway.events(reported["id"])) == 1
    assert gateway.record(own["id"]) == own


def test_a_report_without_times_of_its_own_takes_those_of_its_attempts(gateway):
    start, end = "2020-01-01T00:00:00Z", "2020-01-01T00:00:09Z"
    attempts = [{"number": 1, "started_at": start, "ended_at": end}]
    reported = {name: value for name, value in record(attempts=attempts).items() if not name.endswith("_at")}
    path = f"/v1/runs/{reported['id']}"
    assert [gateway.client.put(path, json=reported).status_code for _ in range(2)] == [201, 200]
    assert (gateway.get(path)["created_at"], gateway.get(path)["ended_at"]) == (start, end)


def test_a_report_from_a_later_minor_contract_is_taken(gateway):
    run = gateway.report(contract="1.7.0", cost=3, failure=failure("provider-on-strike", "strike"))["id"]
    assert gateway.record(run)["failure"]["label"] == "provider-on-strike"


@pytest.mark.parametrize(
    "change",
    [
        {"contract": "2.0.0"},
        {"surface": "gateway"},
        {"state": "running"},
        {"ended_at": None, "attempts": []},
        {"ended_at": "9999-01-01T00:00:00Z"},
        {"created_at": "0001-01-01T00:00:00+14:00"},
        {"started_at": "2020-01-01T00:00:00"},
        {"attempts": [{"number": 1, "started_at": "2020-01-01T00:00:00"}]},
        {"failure": failure()},
        {"failure": None, "state": "failed"},
        {"created_at": "2020-01-01T00:00:00"},
        {"id": "another"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_report_that_is_no_finished_action_run_is_refused(gateway, change):
    response = gateway.client.put("/v1/runs/refused", json=record(id="refused") | change)
    assert response.status_code == 422
    assert next(iter(change)) in response.json()["detail"]


def test_a_report_is_bounded_and_redacted_like_our_own_records(gateway):
    key = "sk-ant-api03-" + "Ab1" * 12
    run = gateway.report(
        agent="a\0" * 5000,
        failure=failure(detail=f"bad key {key} " + "x " * 5000),
        origin={"repository": "acme/shop", "job_url": "javascript:alert(1)"},
    )["id"]
    stored = gateway.record(run)
    assert key not in json.dumps(stored)
    assert (len(stored["agent"]), stored["origin"]["job_url"]) == (200, None)
    assert len(stored["failure"]["detail"]) <= 2000


@pytest.mark.parametrize("wait", ["7", 7])
def test_classify_gives_the_verdict(gateway, wait):
    body = {"payload": {"error": {"message": "Slow down"}}, "status": 429, "headers": {"Retry-After": wait}}
    verdict = gateway.client.post("/v1/classify", json=body).json()
    assert "Slow down" in verdict.pop("detail")
    assert verdict == {
        "kind": "rate_limit",
        "evidence": "structured",
        "stop": False,
        "retryable": True,
        "retry_after": 7,
        "label": "provider-rate-limited",
    }


@pytest.mark.slow
def test_a_tapped_command_is_labelled_by_what_its_provider_said(tmp_path, simulator):
    call = (
        "import httpx, os; httpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json={}); exit(1)"
    )
    config = f"""[agents.script]
        command = {json.dumps([sys.executable, "-c", call])}
        env = {{ OPENAI_BASE_URL = "{simulator.url("quota")}/v1" }}
        tap = true"""
    with Gateway(tmp_path, config) as gateway:
        assert gateway.run("script")["failure"]["label"] == "provider-quota-exceeded"
