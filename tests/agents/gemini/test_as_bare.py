"""Where Gemini CLI under stopline must do what it does alone."""

import json

import pytest

from stopline.agents.catalog import spec_of
from stopline.agents.command_line import Form
from tests.support.command_lines import command_agent, form_with
from tests.support.replay import replay

INIT = {"type": "init", "timestamp": "2027-01-01T00:00:00.000Z", "session_id": "s"}
UNASKED = {"type": "result", "status": "success", "stats": {"models": {}}}
ASKED = UNASKED | {"stats": {"models": {"gemini": {"total_tokens": 0}}}}
BLOCKED = {"type": "error", "severity": "warning", "message": "Agent execution blocked: no"}
CALL = {"type": "tool_use", "tool_id": "t"}
RAN = {"type": "tool_result", "tool_id": "t", "status": "success"}
STOPPED = RAN | {"status": "error", "error": {"type": "stop_execution", "message": "enough"}}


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

    dialect = spec_of("gemini").dialect(lambda _: None, Unprinted(), form)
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


def test_settings_are_looked_for_in_the_home_that_the_command_assigns(tmp_path):
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/settings.json").write_text(JSON.replace("json", "stream-json"))
    agent = command_agent([f"HOME={tmp_path}", "gemini", "-p", "hello"])
    assert agent.form is Form.EVENTS
