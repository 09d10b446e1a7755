import io
import json
import subprocess

import pytest
from click.testing import CliRunner

from stopline.agents.catalog import AGENTS
from stopline.explain import saved_log
from stopline.explain.replay import explain
from stopline_action.cli import main
from tests.support.labels import AUTH, QUOTA, TIMED_OUT
from tests.support.programs import program
from tests.support.recordings import RECORDINGS, Recording

STAMP = "2027-01-01T06:24:24.4101234Z"
SAVED = {
    "on Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "from a web page": lambda text: each_line("{}  ", text.replace(" ", "\N{NO-BREAK SPACE}")),
    "from GitHub": lambda text: each_line(f"{STAMP} {{}}", text),
    "by gh": lambda text: each_line(f"review\tRun the agent\t{STAMP} {{}}", text),
    "from GitLab": lambda text: each_line(f"{STAMP} 01O \x1b[32;1m{{}}\x1b[0;m", text),
    "from Jenkins": lambda text: each_line(f"[{STAMP}] {{}}", text),
    "from Compose": lambda text: each_line("agent-1  | {}", text),
    "from Compose in GitHub": lambda text: each_line(f"{STAMP} agent-1  | {{}}", text),
}
SAMPLES = [
    ("claude", "auth"),
    ("claude", "quota.text"),
    ("codex", "auth.text"),
    ("gemini", "usage_limit"),
    ("gemini", "truncated.object"),
]


def each_line(form, text):
    return "".join(form.format(line) + "\n" for line in text.splitlines())


def log_of(agent, name):
    return Recording(agent, name).text("stdout", "stderr")


def explained(text, **options):
    return explain(io.BytesIO(text.encode()), **options)


def cli(text, *flags):
    return CliRunner().invoke(main, ["explain", *flags, "-"], input=text)


def sse(*events):
    return "".join(
        f"data: {json.dumps({'type': kind, 'properties': {'sessionID': 's', **rest}})}\n\n"
        for kind, rest in events
    )


@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
def test_a_saved_log_gets_the_label_of_its_run(recording):
    failure = explained(log_of(*recording)).failure
    assert (failure and failure.label) == ("interrupted" if recording.label == TIMED_OUT else recording.label)


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("sample", SAMPLES, ids="-".join)
def test_a_log_reads_the_same_however_it_was_saved(sample, how):
    clean, saved = explained(log_of(*sample)), explained(SAVED[how](log_of(*sample)))
    assert (saved.agent, saved.failure, saved.stop_line) == (sample[0], clean.failure, clean.stop_line)


def test_the_agents_step_is_found_in_a_whole_job(monkeypatch):
    monkeypatch.setattr(saved_log, "BLOCK_SIZE", 4096)
    before = "npm warn deprecated\n" * 1000 + "##[group]Run claude -p hi\n##[endgroup]\n"
    after = "##[error]Process completed with exit code 1.\n" + "Post job cleanup.\n" * 100
    assert explained(before + log_of("claude", "quota.text") + after).failure.label == QUOTA
    found = explained(before + log_of("claude", "auth") + after)
    assert (found.failure.label, found.stop_line) == (AUTH, 1002 + 3)


def test_it_says_where_stopline_would_have_stopped_and_hides_keys():
    result = cli(log_of("codex", "auth"))
    line = next(
        n for n, text in enumerate(log_of("codex", "auth").splitlines(), 1) if "Reconnecting... 2/" in text
    )
    assert f"stopped it at line {line} of" in result.stdout
    assert "provider-auth" in result.stdout
    assert "sk-" not in result.stdout


def test_it_says_how_long_the_agent_went_on_in_vain():
    found = json.loads(cli(log_of("claude", "auth"), "--json").stdout)
    assert (found["decision"], found["stop_line"]) == ("stop", 3)
    assert found["seconds_after_stop"] > 1


def test_it_admits_when_the_agent_recovered_after_that_line():
    _init, later = log_of("claude", "ok").split("\n", 1)
    assert "Left alone, the agent did finish" in cli(log_of("claude", "auth") + later).stdout


def test_a_wait_in_a_capture_is_measured_from_when_it_was_announced():
    then = 1_600_000_000_000
    asked = ("message.updated", {"info": {"id": "m", "role": "assistant", "time": {"created": then}}})
    waits = (
        "session.status",
        {"status": {"type": "retry", "message": "Slow down", "next": then + 18_000_000}},
    )
    found = explained(sse(asked, waits))
    assert (found.failure.label, found.failure.retry_after, found.stop_line) == (QUOTA, 18_000, 3)


def test_an_unknown_log_is_judged_only_with_its_exit_code():
    text = 'Traceback\nopenai.RateLimitError: {"error": {"code": "insufficient_quota"}}\n'
    assert "--exit-code" in cli(text).stdout
    assert QUOTA in cli(text, "--exit-code", "1").stdout


def test_what_it_quotes_from_a_log_is_no_workflow_command():
    log = "API Error: 401 ##[add-mask]x\n"
    printed = shell_in_a_job(log).splitlines()
    token = printed[0].removeprefix("::stop-commands::")
    assert ("##[add-mask]" in printed[1], printed[-1]) == (True, f"::{token}::")


def shell_in_a_job(log):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    argv = [program("stopline"), "explain", "-"]
    return subprocess.run(argv, input=log, text=True, env={"GITHUB_ACTIONS": "true"}, **streams).stdout


@pytest.mark.parametrize(("data", "cause"), [(b" \n", "empty"), ("log".encode("utf-16"), "UTF-16")])
def test_a_file_that_is_no_log_is_refused_by_name(data, cause):
    result = cli(data)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def events_of(recording):
    lines = recording.text("stdout").splitlines()
    return [json.loads(line) for line in lines] if all(line.startswith('{"type') for line in lines) else []


AS_JSON = {
    "jq -s": lambda events: json.dumps(events, indent=2),
    "jq -sc": lambda events: json.dumps(events, separators=",:"),
    "jq -Sc": lambda events: "\n".join(json.dumps(event, sort_keys=True) for event in events),
    "jq --tab": lambda events: "\n".join(json.dumps(event, indent="\t") for event in events),
    "in a CI log": lambda events: each_line(f"{STAMP} {{}}\r", json.dumps(events, indent=4)),
}


@pytest.mark.parametrize("form", AS_JSON)
def test_events_are_read_however_jq_arranged_them(form, monkeypatch):
    monkeypatch.setattr(saved_log, "BLOCK_SIZE", 700)
    agents = set()
    for recording in RECORDINGS:
        if events := events_of(Recording(*recording)):
            plain, arranged = (
                explained(Recording(*recording).text("stdout")),
                explained(AS_JSON[form](events)),
            )
            assert (arranged.agent, arranged.decision) == (plain.agent, plain.decision), recording
            assert (arranged.failure and arranged.failure.label) == (plain.failure and plain.failure.label)
            agents.add(arranged.agent)
    assert agents >= set(AGENTS)


def test_an_indented_log_keeps_its_line_numbers():
    text = json.dumps(events_of(Recording("claude", "auth")), indent=2)
    found = explained(text)
    assert found.lines == text.count("\n") + 1
    assert "api_retry" in "".join(text.splitlines()[found.stop_line :][:2])


def claude_call(number, command, failed=False):
    call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "out", "is_error": failed}
    return [
        {"type": "assistant", "message": {"id": f"m{number}", "content": [call]}},
        {"type": "user", "message": {"content": [result]}},
    ]


def test_the_tool_calls_and_usage_of_a_log_are_shown_without_secrets(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "plain-looking-value")
    usage = {"m": {"inputTokens": 40, "outputTokens": 7, "cacheReadInputTokens": 5}}
    events = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        *(event for number in range(250) for event in claude_call(number, f"echo {number}")),
        *claude_call(250, "login plain-looking-value\n::error::no", failed=True),
        {"type": "result", "subtype": "success", "is_error": False, "result": "Done", "modelUsage": usage},
    ]
    log = "\n".join(map(json.dumps, events))
    found, shown = json.loads(cli(log, "--json").stdout), cli(log).stdout
    assert (found["tool_counts"]["total"], found["tool_counts"]["failed"], len(found["tool_calls"])) == (
        251,
        1,
        200,
    )
    assert (found["tool_calls"][-1]["line"], found["usage"]["input_tokens"]) == (502, 45)
    assert "It made 251 tool calls. The last 10:" in shown
    assert "failed      Bash: login [redacted] ::error::no\n" in shown
    assert "45 input and 7 output tokens" in shown


def test_an_event_that_is_not_valid_json_is_named_and_not_passed_over_in_silence():
    *events, last = Recording("claude", "ok").text("stdout").splitlines()
    assert "valid JSON" not in cli("\n".join([*events, last, "[1/2] {done}"])).output
    damaged = "\n".join([*events, last[:-9], last.replace(":", ":***")])
    assert f"line {len(events) + 1} (and 1 more) begins like an event" in cli(damaged).output


@pytest.mark.parametrize("block_size", [100, saved_log.BLOCK_SIZE])
@pytest.mark.parametrize("agent", AGENTS)
def test_of_several_runs_in_a_log_the_one_that_failed_is_explained(monkeypatch, agent, block_size):
    monkeypatch.setattr(saved_log, "BLOCK_SIZE", block_size)
    good, bad = Recording("claude", "ok").text("stdout"), Recording(agent, "bad_request").text("stdout")
    alone = explained(bad)
    for log in (good + bad, good + bad + good):
        found = explained(log)
        assert (found.agent, found.failure, found.decision) == (agent, alone.failure, "give_up")
        assert (found.first_line, found.runs > 1) == (good.count("\n") + 1, True)
