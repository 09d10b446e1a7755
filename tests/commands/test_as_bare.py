"""Where an agent under stopline must do what it does alone."""

import json

import pytest

from stopline.agents.catalog import AGENTS
from stopline.agents.command import command_agent
from stopline.agents.settings import spelled_out
from stopline.dialects.command import Form
from stopline.urls import bypassing_proxies
from tests.support.recordings import AUTH, Recording
from tests.support.replay import replay

PROXY = {"http_proxy": "http://proxy.example"}
INIT = {"type": "init", "timestamp": "2027-01-01T00:00:00.000Z", "session_id": "s"}
UNASKED = {"type": "result", "status": "success", "stats": {"models": {}}}
ASKED = UNASKED | {"stats": {"models": {"gemini": {"total_tokens": 0}}}}
BLOCKED = {"type": "error", "severity": "warning", "message": "Agent execution blocked: no"}
CALL = {"type": "tool_use", "tool_id": "t"}
RAN = {"type": "tool_result", "tool_id": "t", "status": "success"}
STOPPED = RAN | {"status": "error", "error": {"type": "stop_execution", "message": "enough"}}


def line(agent, words):
    return AGENTS[agent].line(words.split())


@pytest.mark.parametrize(
    ("environment", "changes"),
    [
        ({}, {}),
        ({"no_proxy": "a"}, {}),
        (PROXY | {"no_proxy": "*"}, {}),
        (PROXY | {"NO_PROXY": "*"}, {}),
        (PROXY, {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}),
        (PROXY | {"no_proxy": "a", "NO_PROXY": "b"}, {"no_proxy": "a,127.0.0.1", "NO_PROXY": "b,127.0.0.1"}),
    ],
)
def test_loopback_is_exempted_only_from_a_proxy_that_would_take_it(environment, changes):
    assert bypassing_proxies(environment) == environment | changes


@pytest.mark.parametrize(
    ("words", "on"),
    [
        ("--thinking", True),
        ("--thinking=true", True),
        ("--thinking true", True),
        ("--no-thinking --thinking", True),
        ("--thinking=false", False),
        ("--thinking=1", False),
        ("--thinking false", False),
        ("--no-thinking", False),
        ("--thinking --no-thinking", False),
    ],
)
def test_a_yargs_switch_can_be_turned_off(words, on):
    options = line("opencode", f"run {words} hello").options
    assert (options.has("--thinking"), options.positionals) == (on, ["run", "hello"])
    assert options.words() == ["run", *words.split(), "hello"]


def test_a_switch_that_is_off_does_not_hide_a_job():
    assert line("gemini", "--acp=false -l=false -p hello").headless(interactive=True)
    assert line("claude", "-p --verbose false").options.positionals == ["false"]


def message(role, text, second=0):
    return {"type": "message", "role": role, "content": text, "timestamp": f"2027-01-01T00:00:0{second}.100Z"}


@pytest.mark.parametrize(
    ("prompt", "events", "kind"),
    [
        pytest.param("Mail a@b.example\n@@ -1 +1 @@", [UNASKED], None, id="stopped"),
        pytest.param("Explain @src", [BLOCKED, UNASKED], None, id="blocked"),
        pytest.param("Hello", [ASKED], "empty", id="no usage"),
        pytest.param("Hello", [{"type": "result", "status": "success"}], "empty", id="no stats"),
        pytest.param("Explain @src", [UNASKED], "empty", id="files may overflow"),
        pytest.param("word " * 300_000, [UNASKED], "empty", id="text may overflow"),
    ],
)
def test_a_turn_that_a_hook_ends_before_any_request_is_not_empty(prompt, events, kind):
    ending = replay("gemini", INIT, message("user", prompt), *events, form=Form.TEXT).ending
    assert (ending.failure and ending.failure.kind, ending.answer) == (kind, None)


@pytest.mark.parametrize(("warnings", "failed"), [(["Agent execution stopped: no"], False), ([], True)])
def test_geminis_object_must_name_the_hook_that_left_it_empty(warnings, failed):
    printed = {"session_id": "s", "response": "", "stats": {"models": {}}, "warnings": warnings}
    assert bool(replay("gemini", printed).label) == failed


def test_text_that_gemini_repeats_after_a_pause_is_kept():
    rows = [message("assistant", "0,0,0,0\n", second) for second in (0, 2, 4)]
    assert replay("gemini", INIT, *rows, ASKED, form=Form.TEXT).printed == b"0,0,0,0\n" * 3


@pytest.mark.parametrize(
    ("events", "response"),
    [
        ([CALL, STOPPED], "First."),
        ([CALL, CALL, RAN, STOPPED], "First."),
        ([CALL, CALL, STOPPED, RAN], "First."),
        ([CALL, RAN], ""),
        ([CALL, RAN, CALL, STOPPED], ""),
        ([CALL, RAN, message("assistant", "Second."), CALL, STOPPED], "Second."),
    ],
)
def test_geminis_response_is_the_last_that_it_asked_for(events, response):
    run = replay("gemini", INIT, message("assistant", "First."), *events, ASKED, form=Form.OBJECT)
    assert (run.label, json.loads(run.printed)["response"]) == (None, response)


def withheld(form, *events, code=0):
    class Unprinted:
        hold = drop_held = staticmethod(lambda *_: None)

    dialect = AGENTS["gemini"].dialect(lambda _: None, Unprinted(), form)
    for event in (INIT, *events):
        dialect.event(event, ())
    dialect.end(code)
    return dialect.withheld


@pytest.mark.parametrize(
    ("events", "said"),
    [
        ([BLOCKED, UNASKED], "[WARNING] Agent execution blocked: no\n"),
        ([CALL, STOPPED, ASKED], "Agent execution stopped: enough\n"),
    ],
)
def test_a_hooks_reason_goes_to_stderr_beside_plain_text_only(events, said):
    assert [withheld(form, *events) for form in (Form.TEXT, Form.OBJECT, Form.EVENTS)] == [said, "", ""]


def test_geminis_error_object_goes_to_stderr():
    failed = {"type": "result", "status": "error", "error": {"type": "Error", "message": "[API Error: bad]"}}
    error = {"type": "Error", "message": "bad", "code": 1}
    assert json.loads(withheld(Form.OBJECT, failed, code=1)) == {"session_id": "s", "error": error}
    assert not withheld(Form.EVENTS, failed, code=1)


def refused(status, scheme, host="a.example"):
    reason = f"unexpected status {status}: no, url: {scheme}://{host}/v1/responses, cf-ray: 1"
    return [{"type": "error", "message": f"Reconnecting... {count}/5 ({reason})"} for count in (2, 3, 4)]


@pytest.mark.parametrize("status", ["401 Unauthorized", "402 Payment Required", "403 Forbidden"])
def test_codex_is_left_to_fall_back_from_a_refused_websocket(status):
    ok = Recording("codex", "ok").lines
    assert replay("codex", {"type": "turn.started"}, *refused(status, "wss"), *ok).label is None


@pytest.mark.parametrize(("status", "label"), [("401 Unauthorized", AUTH), ("403 Forbidden", None)])
def test_only_a_401_from_openai_itself_stops_codex_at_its_websocket(status, label):
    notices = refused(status, "wss", "api.openai.com")
    assert replay("codex", {"type": "turn.started"}, *notices, *Recording("codex", "ok").lines).label == label


def test_a_key_that_http_refuses_too_stops_codex():
    notices = [*refused("401 Unauthorized", "wss"), *refused("401 Unauthorized", "https")]
    run = replay("codex", {"type": "turn.started"}, *notices, code=None)
    assert (run.label, run.ending.ended_by) == (AUTH, "verdict")


@pytest.mark.parametrize(
    ("words", "job"),
    [
        ("fork ID", False),
        ("-m model fork --json ID", False),
        ("fork ID hello", True),
        ("fork ID -", True),
        ("fork ID -i a.png hello", True),
        ("fork ID --novel hello", True),
        ("resume ID", True),
    ],
)
def test_a_fork_without_a_prompt_just_runs(words, job):
    assert line("codex", f"exec {words}").headless(interactive=False) == job


def test_codexs_last_message_is_printed_even_if_empty():
    items = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": text}} for text in ("a", "")
    ]
    run = replay("codex", *items, {"type": "turn.completed"}, form=Form.TEXT)
    assert (run.printed, run.ending.answer) == (b"\n", "a")


def form_with(folder, agent, words, files, **environment):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("WORK", str(folder / "work")))
    environment = {"HOME": "home", **environment}
    environment = {
        name: value if "TRUST" in name else str(folder / value) for name, value in environment.items()
    }
    options = spelled_out(agent, line(agent, words).options, str(folder / "work"), environment)
    return AGENTS[agent].line(options.words()).form


JSON, PLAIN = '{"output": {"format": "json"}}', '{"output": {"format": "text"}}'
USER, WORKSPACE, TRUST = (
    "home/.gemini/settings.json",
    "work/.gemini/settings.json",
    "home/.gemini/trustedFolders.json",
)
TRUSTED = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}


@pytest.mark.parametrize(
    ("words", "files", "environment", "form"),
    [
        ("", {USER: JSON}, {}, Form.OBJECT),
        ("-o text", {USER: JSON}, {}, Form.TEXT),
        ("", {USER: JSON.replace("json", "stream-json")}, {}, Form.EVENTS),
        ("", {USER: '// a "b\n{"url": "http://a/*", /* c\n */ ' + JSON[1:]}, {}, Form.OBJECT),
        ("", {USER: f"// {JSON}\n{{}}"}, {}, Form.TEXT),
        ("", {USER: JSON[:-1]}, {}, Form.TEXT),
        ("", {USER: JSON}, {"GEMINI_CLI_HOME": "elsewhere"}, Form.TEXT),
        ("", {USER: JSON, WORKSPACE: PLAIN}, TRUSTED, Form.TEXT),
        ("", {USER: JSON, WORKSPACE: "{}"}, TRUSTED, Form.OBJECT),
        ("--skip-trust", {WORKSPACE: JSON}, {}, Form.TEXT),
        ("", {WORKSPACE: JSON, TRUST: '{"WORK/a": "TRUST_PARENT"}'}, {}, Form.OBJECT),
        ("", {WORKSPACE: JSON, TRUST: '{"/": "TRUST_FOLDER", "WORK": "DO_NOT_TRUST"}'}, {}, Form.TEXT),
        ("", {WORKSPACE: JSON, USER: '{"security": {"folderTrust": {"enabled": false}}}'}, {}, Form.OBJECT),
    ],
)
def test_geminis_settings_choose_its_format(tmp_path, words, files, environment, form):
    assert form_with(tmp_path, "gemini", f"-p hello {words}", files, **environment) is form


ON, OFF = '{"verbose":true}', '{"verbose":false}'


@pytest.mark.parametrize(
    ("words", "files", "form"),
    [
        ("", {"home/.claude/settings.json": ON}, Form.ARRAY),
        ("--output-format text", {"home/.claude/settings.json": ON}, Form.TEXT),
        ("--setting-sources project", {"home/.claude/settings.json": ON}, Form.OBJECT),
        ("--restricted", {"home/.claude/settings.json": ON}, Form.OBJECT),
        ("", {"home/.claude.json": ON}, Form.ARRAY),
        ("", {"home/.claude.json": ON, "work/.claude/settings.json": OFF}, Form.OBJECT),
        ("", {"work/.claude/settings.json": OFF, "work/.claude/settings.local.json": ON}, Form.ARRAY),
        (f"--settings {OFF}", {"work/.claude/settings.local.json": ON}, Form.OBJECT),
        ("--settings own.json", {"work/own.json": ON}, Form.ARRAY),
        ("", {"home/.claude/settings.json": '{"viewMode":"verbose"}'}, Form.ARRAY),
        (f"--settings {ON}", {"home/.claude/settings.json": '{"viewMode":"focus"}'}, Form.OBJECT),
    ],
)
def test_claudes_settings_choose_between_its_object_and_its_array(tmp_path, words, files, form):
    assert form_with(tmp_path, "claude", f"-p hello --output-format json {words}", files) is form


def test_settings_are_looked_for_in_the_home_that_the_command_assigns(tmp_path):
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/settings.json").write_text(JSON.replace("json", "stream-json"))
    agent = command_agent([f"HOME={tmp_path}", "gemini", "-p", "hello"], environment={}, console=False)
    assert agent._form is Form.EVENTS
