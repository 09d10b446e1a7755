"""A conversation on `--input-format stream-json`, across processes, with a scripted Claude Code."""

import json

from hypothesis import given
from hypothesis import strategies as st

from stopline.agents.claude.conversation import ClaudeConversation
from stopline.agents.json_lines import Lines
from tests.agents.claude.events import INIT, TEXT, result, says, system

FAILED = result("API Error: 500", is_error=True)
ERROR = says(TEXT) | {"error": "server_error"}


def user(text, **fields):
    return {"type": "user", "message": {"role": "user", "content": text}, **fields}


def request(name, subtype, **fields):
    return {"type": "control_request", "request_id": name, "request": {"subtype": subtype, **fields}}


def response(name, subtype="success"):
    return {"type": "control_response", "response": {"subtype": subtype, "request_id": name}}


def moved(name, state):
    return {"type": "command_lifecycle", "command_uuid": name, "state": state}


def line(event):
    return json.dumps(event).encode() + b"\n"


class Talk(ClaudeConversation):
    def __init__(self):
        super().__init__(lambda reason, error: result("", is_error=True, terminal_reason=reason))
        self.process_began(None)

    def caller(self, *events):
        for event in events:
            self.caller_wrote(line(event))

    def claude(self, *events):
        for event in events:
            self.claude_wrote(line(event))

    def heard(self):
        return [json.loads(each) for each in self.for_claude().splitlines()]

    def shown(self):
        return [json.loads(each) for each in self.for_caller().splitlines()]

    def fail(self):
        self.claude(ERROR)
        self.withhold(line(FAILED))
        self.process_ended(by_itself=False)

    def resume(self, **how):
        self.process_began("Go on.", **how)
        return self.heard()


def in_a_turn():
    talk = Talk()
    talk.caller(user("One", uuid="a"))
    talk.claude(moved("a", "started"), INIT)
    talk.heard(), talk.shown()
    return talk


def test_the_resumed_turn_answers_the_callers_own_message():
    talk = in_a_turn()
    talk.fail()
    ours = talk.resume()[-1]["uuid"]
    done = result("Done.", user_message_uuid=ours, user_message_uuids=[ours])
    talk.claude(moved(ours, "started"), INIT, user("Go on.", uuid=ours), done, moved(ours, "completed"))
    assert talk.shown() == [
        done | {"user_message_uuid": "a", "user_message_uuids": ["a"]},
        moved("a", "completed"),
    ]


def test_a_message_that_was_folded_into_the_failed_turn_is_answered_too():
    talk = in_a_turn()
    talk.caller(user("Two", uuid="b"))
    talk.claude(moved("b", "started"), ERROR, moved("b", "completed"))
    talk.fail()
    (ours,) = talk.resume()
    talk.claude(INIT, result("Done.", user_message_uuid=ours["uuid"]))
    *_, completed, done = talk.shown()
    assert (completed, done["user_message_uuids"]) == (moved("b", "completed"), ["a", "b"])


def test_an_error_that_claude_gets_over_by_itself_is_shown():
    talk = in_a_turn()
    talk.claude(ERROR, says(TEXT))
    assert talk.shown() == [ERROR, says(TEXT)]


def test_the_withheld_failure_is_shown_if_no_process_follows():
    talk = in_a_turn()
    talk.fail()
    talk.end_turn("api_error", "cancelled")
    talk.close()
    assert talk.shown() == [ERROR, FAILED]


def test_settings_that_took_effect_are_repeated_unseen_and_open_requests_asked_again():
    talk = in_a_turn()
    models = [request(name, "set_model", model=name) for name in ("old", "new", "unknown")]
    talk.caller(request("i", "initialize"), *models, request("open", "mcp_status"))
    talk.claude(response("i"), response("old"), response("new"), response("unknown", "error"))
    talk.claude(system("status", permissionMode="plan"))
    talk.fail()
    talk.shown()
    *requests, _ = talk.resume()
    assert [list(each["request"].values()) for each in requests] == [
        ["initialize"],
        ["set_model", "new"],
        ["set_permission_mode", "plan"],
        ["mcp_status"],
    ]
    talk.claude(*(response(each["request_id"]) for each in requests))
    assert talk.shown() == [response("open")]
    talk.fail()
    assert "set_model" not in json.dumps(talk.resume(keep_its_model=True))


def test_a_question_of_a_stopped_process_is_withdrawn_and_its_late_answer_dropped():
    talk = in_a_turn()
    talk.claude(request("q", "can_use_tool"))
    talk.process_ended(by_itself=False)
    assert talk.shown()[-1] == {"type": "control_cancel_request", "request_id": "q"}
    talk.resume()
    talk.caller(response("q"))
    assert talk.heard() == []


def test_an_interrupt_between_two_processes_ends_the_turn_at_once_and_for_good():
    talk = in_a_turn()
    talk.fail()
    talk.caller(request("stop", "interrupt"), user("Two", uuid="b"))
    answer, ended = talk.shown()
    assert (answer["response"]["request_id"], ended["terminal_reason"]) == ("stop", "aborted_streaming")
    assert talk.resume() == [user("Two", uuid="b")]


def test_no_message_or_interrupt_overtakes_the_request_to_continue():
    talk = in_a_turn()
    talk.caller(user("Two", uuid="b"))
    talk.fail()
    assert len(talk.resume()) == 1
    talk.caller(request("stop", "interrupt"))
    talk.input_ended = True
    assert (talk.heard(), talk.input_is_spent) == ([], False)
    talk.claude(INIT)
    assert (talk.heard(), talk.input_is_spent) == (
        [user("Two", uuid="b"), request("stop", "interrupt")],
        True,
    )


def test_without_a_session_the_open_turn_starts_over():
    talk = in_a_turn()
    talk.fail()
    talk.process_began(None)
    assert talk.heard() == [user("One", uuid="a")]


KEYS = "uuid request_id request response subtype variables state command_uuid user_message_uuids error mode"
WORDS = "interrupt initialize set_model success init status session_state_changed started idle a b"
TYPES = """user control_request control_response control_cancel_request update_environment_variables
    keep_alive assistant result system command_lifecycle"""
keys = st.sampled_from(KEYS.split())
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from(WORDS.split()) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
events = st.builds(
    lambda kind, rest: {"type": kind, **rest},
    st.sampled_from(TYPES.split()),
    st.dictionaries(keys, values, max_size=3),
)
endings = st.sampled_from([b"\n", b"\r\n", b" \n"])
lines = st.builds(bytes.__add__, events.map(lambda event: line(event)[:-1]) | st.binary(max_size=12), endings)


@given(st.lists(lines, max_size=8), st.booleans(), st.data())
def test_any_input_cut_anywhere_reaches_claude_unchanged_but_for_an_id(written, unended, data):
    whole = b"".join(written)
    whole = whole[:-1] if unended else whole
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=6)))
    talk, reader = Talk(), Lines()
    read = [each for a, b in zip([0, *cuts], [*cuts, None], strict=True) for each in reader.add(whole[a:b])]
    for each in filter(None, [*read, reader.rest()]):
        talk.caller_wrote(each)
    sent = whole.removesuffix(b"\n").split(b"\n") if whole else []
    for before, after in zip(sent, talk.for_claude().split(b"\n")[:-1], strict=True):
        if before != after:
            changed = json.loads(after)
            assert (changed["type"], changed) == ("user", json.loads(before) | {"uuid": changed["uuid"]})


@given(
    st.lists(st.tuples(st.sampled_from(["caller", "claude"]), lines) | st.just(("restart", b"")), max_size=12)
)
def test_no_lines_in_any_order_break_it_or_lose_a_message(steps):
    talk, first = Talk(), user("First", uuid="first")
    talk.caller(first)
    for who, written in [*steps, ("restart", b"")]:
        if who == "restart":
            talk.process_ended(by_itself=False)
            talk.process_began("Go on.")
        else:
            getattr(talk, f"{who}_wrote")(written)
    talk.claude(INIT)
    assert talk.for_claude().count(line(first)) == 1
