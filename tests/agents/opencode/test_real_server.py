"""The real OpenCode server on the simulator, through the action and through the gateway."""

from datetime import datetime

import pytest

from tests.support import action
from tests.support.gateway import Gateway
from tests.support.opencode_real import PASSWORD, OpenCode

pytestmark = pytest.mark.slow

ANSWER = "The answer is 42."
SURFACES = ("action", "gateway")
# name: (wire, scenario, limits). Each surface gets a provider of its own, because `-xN` counts requests.
CASES = {
    "ok": ("anthropic", "ok", {}),
    "ok_responses": ("responses", "ok", {}),
    "ok_chat": ("chat", "ok", {}),
    "decoy_api_error": ("responses", "decoy_api_error", {}),
    "decoy_quota": ("chat", "decoy_quota", {}),
    "decoy_json": ("anthropic", "decoy_json", {}),
    "overloaded_once": ("anthropic", "overloaded-x1", {}),
    "overflow_once": ("anthropic", "overflow-x1", {}),
    "cut_once": ("chat", "truncated-x1", {}),
    "auth": ("responses", "auth", {}),
    "payment": ("anthropic", "payment", {}),
    "model": ("chat", "model", {}),
    "unlisted": ("anthropic", "ok", {}),
    "overflow": ("responses", "overflow", {}),
    "refusal": ("anthropic", "refusal", {}),
    "five_hours": ("anthropic", "usage_limit", {}),
    "five_hours_unsaid": ("responses", "usage_limit", {}),
    "cut": ("anthropic", "truncated", {}),
    "empty": ("chat", "empty", {"attempts": 2}),
    "silent": ("anthropic", "stall", {"inactivity": "3s"}),
    "doomed_child": ("anthropic", "child+usage_limit", {}),
    "cut_after_tool": ("anthropic", "tool+truncated-x4", {}),
    "job": ("anthropic", "job-2+output_limit,at=answer,times=1", {}),
    "permission": ("anthropic", "tool+ok", {"agent": "careful"}),
    "no_agent": ("anthropic", "ok", {"agent": "nope"}),
}


class Rig:
    def __init__(self, simulator, opencode, gateway, urls):
        self.simulator, self.opencode, self.gateway, self.urls = simulator, opencode, gateway, urls

    def start(self, surface, case):
        """Gives a function that waits for the record."""
        if surface == "gateway":
            run = self.gateway.submit(case, "What is the answer?")["id"]
            return lambda: (
                self.gateway.client.get(f"/v1/runs/{run}/events", timeout=200) and self.gateway.ended(run)
            )
        flags = [f"--{name}={value}" for name, value in CASES[case][2].items()]
        flags += ["--opencode", self.opencode.url, "--model", model(surface, case)]
        running = action.Action(*flags, "--prompt", "What is the answer?", env=WITH_PASSWORD)

        def finish():
            finished = running.finish()
            answer = finished.record["answer"]
            assert finished.stdout == (f"{answer}\n" if answer else "")
            assert (finished.code == 0) == (finished.record["state"] == "succeeded")
            return finished.record

        return finish

    def run(self, case):
        """Both surfaces at once. Gives each one's record and provider requests."""
        waits = {surface: self.start(surface, case) for surface in SURFACES}
        ends = [
            (wait(), self.simulator.requests(self.urls[surface, case])) for surface, wait in waits.items()
        ]
        sessions = {attempt["session"] for record, _ in ends for attempt in record["attempts"]}
        assert not sessions & set(self.opencode.busy_sessions())
        return ends


WITH_PASSWORD = {"OPENCODE_SERVER_PASSWORD": PASSWORD}


def model(surface, case):
    return f"{surface}-{case}/{'nope' if case == 'unlisted' else 'model'}"


@pytest.fixture(scope="module")
def rig(simulator, tmp_path_factory):
    urls = {(surface, case): simulator.url(CASES[case][1]) for surface in SURFACES for case in CASES}
    providers = {f"{surface}-{case}": (CASES[case][0], url) for (surface, case), url in urls.items()}
    careful = {"careful": {"mode": "primary", "permission": {"bash": "ask"}}}
    with OpenCode(tmp_path_factory.mktemp("opencode"), providers, agent=careful) as opencode:
        (opencode.directory / "tool.sh").write_text("echo ran >> tool.log\n")
        config = "".join(
            f'[agents.{case}]\nopencode = "{opencode.url}"\nmodel = "{model("gateway", case)}"\n'
            + "".join(f"{name} = {value!r}\n" for name, value in limits.items())
            for case, (_, _, limits) in CASES.items()
        )
        with Gateway(tmp_path_factory.mktemp("gateway"), config=config, env=WITH_PASSWORD) as gateway:
            rig = Rig(simulator, opencode, gateway, urls)
            rig.start("gateway", "ok")()  # a server's first turn takes seconds
            yield rig


@pytest.fixture(scope="module", autouse=True)
def giving_up(rig):
    """OpenCode takes over a minute to give up, so these two runs go on beside the other tests."""
    return [rig.start(surface, "five_hours_unsaid") for surface in SURFACES]


@pytest.mark.parametrize(
    ("case", "answer"),
    [
        *((case, ANSWER) for case in ("ok", "ok_responses", "ok_chat")),
        *((case, ANSWER) for case in ("overloaded_once", "overflow_once", "cut_once")),
        ("decoy_api_error", "API Error: 404 Not Found"),
        ("decoy_quota", "Usage limit reached. Model not found: x. 429 insufficient_quota"),
        (
            "decoy_json",
            '{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}',
        ),
    ],
)
def test_an_answer_arrives_intact_whatever_it_says_and_whatever_came_before(rig, case, answer):
    for record, _ in rig.run(case):
        assert (record["state"], record["answer"], len(record["attempts"])) == ("succeeded", answer, 1)


@pytest.mark.parametrize(
    ("case", "label", "most_requests"),
    [
        ("auth", "provider-auth", 1),
        ("payment", "provider-quota-exceeded", 1),
        ("model", "model-not-found", 1),
        ("unlisted", "model-not-found", 0),
        ("five_hours", "provider-quota-exceeded", 1),
        ("overflow", "context-overflow", 2),
        ("refusal", "provider-rejected-request", 1),
        ("permission", "permission-denied", 1),
        ("no_agent", "unclassified", 0),
    ],
)
def test_a_failure_that_no_retry_mends_gets_its_label_and_no_further_attempt(rig, case, label, most_requests):
    for record, requests in rig.run(case):
        assert (record["failure"]["label"], len(record["attempts"])) == (label, 1)
        assert len(requests) <= most_requests
        assert "sk-proj-Z" not in str(record)


def test_endless_cuts_end_after_a_few_requests(rig):
    for record, requests in rig.run("cut"):
        assert (record["failure"]["label"], record["failure"]["kind"]) == (
            "provider-unavailable",
            "truncated",
        )
        assert len(record["attempts"]) == 3
        assert 9 <= len(requests) <= 15


def test_an_empty_answer_is_tried_again_and_then_fails(rig):
    for record, requests in rig.run("empty"):
        assert (record["failure"]["label"], record["failure"]["kind"]) == ("provider-unavailable", "empty")
        assert len(requests) == 2


def test_silence_times_out_at_the_inactivity_limit(rig):
    for record, _ in rig.run("silent"):
        assert (record["failure"]["label"], record["ended_by"]) == ("timed-out", "limit")
        started, ended = (datetime.fromisoformat(record[field]) for field in ("started_at", "ended_at"))
        assert (ended - started).total_seconds() >= 3


def test_a_doomed_subagent_is_aborted_and_its_root_answers(rig):
    for record, _ in rig.run("doomed_child"):
        [child] = record["descendants"]
        assert (record["answer"], child["state"]) == (ANSWER, "unknown")
        assert child["failure"]["label"] == "provider-quota-exceeded"


def test_a_failure_after_a_tool_is_resumed_and_the_tool_runs_once(rig):
    for record, _ in rig.run("cut_after_tool"):
        assert [attempt["decision"] for attempt in record["attempts"]] == ["resume", "done"]
        assert record["answer"] == ANSWER
    assert (rig.opencode.directory / "tool.log").read_text() == "ran\n" * len(SURFACES)


def test_a_jobs_calls_and_tokens_are_recorded_and_its_cut_answer_is_joined(rig):
    for record, _ in rig.run("job"):
        assert record["answer"] == f"Part 1 of the answer. {ANSWER}"
        calls = [(call["name"], call["input"], call["state"]) for call in record["tool_calls"]]
        assert calls == [("bash", f"sh ./tool.sh {step}", "succeeded") for step in (1, 2)]
        assert list(record["usage"].values()) == [4000, 200, 2400, 400, None]
    (rig.opencode.directory / "tool.log").unlink()


def test_a_wrong_password_is_named(rig):
    finished = action.run(
        "--opencode", rig.opencode.url, "--prompt", "Hi", env={"OPENCODE_SERVER_PASSWORD": "x"}
    )
    assert (finished.code, finished.record["failure"]["label"]) == (126, "agent-not-started")
    assert "refused the password" in finished.stderr


def test_a_spent_plan_whose_notice_names_no_wait_fails_once_opencode_gives_up(giving_up):
    for record in (wait() for wait in giving_up):
        assert (record["failure"]["label"], len(record["attempts"])) == ("provider-quota-exceeded", 1)
