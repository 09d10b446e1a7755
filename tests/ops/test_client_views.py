from datetime import UTC, datetime, timedelta

import click
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.runs.record import (
    Attempt,
    Decision,
    Descendant,
    DescendantState,
    EndedBy,
    Failure,
    Origin,
    Record,
    State,
    Surface,
    ToolCall,
    ToolCounts,
    ToolState,
    Usage,
)
from stopline.verdict import Evidence
from stopline_gateway.commands.views import explanation, table
from stopline_gateway.commands.wording import cause, why_runs_wait

START = datetime(2027, 1, 1, tzinfo=UTC)
OVERLOADED = Failure(
    "provider-unavailable", "overloaded", Evidence.STRUCTURED, False, True, None, "Overloaded"
)
QUOTA = Failure(
    "provider-quota-exceeded",
    "quota",
    Evidence.ESTABLISHED,
    True,
    False,
    18000,
    "Limit reached",
    "No credit.",
)


def at(seconds):
    return START + timedelta(seconds=seconds)


def run(**fields):
    defaults = {
        "id": "run_1",
        "surface": Surface.ACTION,
        "agent": "claude",
        "state": State.FAILED,
        "ended_by": EndedBy.VERDICT,
        "created_at": datetime.now(UTC) - timedelta(hours=2),
        "started_at": START,
        "ended_at": at(75),
        "failure": QUOTA,
    }
    return orjson.loads(orjson.dumps(Record(**defaults | fields)))


def plain(lines):
    return [click.unstyle(line) for line in lines]


def test_why_gives_the_cause_and_the_remedy_first_and_then_each_attempt():
    record = run(
        advice="Add credit.",
        origin=Origin("acme/shop"),
        attempts=(
            Attempt(1, at(0), at(3), 1, failure=OVERLOADED, decision=Decision.RETRY, wait=2),
            Attempt(2, at(5), at(75), 143, "one\r\n\r\n\x1b[31mtwo\x1b[0m", QUOTA, Decision.STOP),
        ),
        descendants=(
            Descendant("a", state=DescendantState.SUCCEEDED),
            Descendant("b", "Look into it", DescendantState.UNKNOWN, OVERLOADED),
        ),
    )
    assert [
        line for line in plain(explanation(record, [], 100)) if not line.endswith(("ago)", "verdict"))
    ] == [
        "run_1 failed after 1m15s",
        "  Cause     provider-quota-exceeded: Limit reached (agent stated: No credit.)",
        "  Next      Add credit.",
        "",
        "  Agent     claude, run by the action",
        "  CI job    acme/shop",
        "",
        "Attempt 1 failed after 3s, exit code 1",
        "  Cause     provider-unavailable: Overloaded",
        "  Verdict   overloaded, on structured evidence (a status, code or announced wait); retryable",
        "  Decision  retry from the start, after 2s",
        "",
        "Attempt 2 failed after 1m10s, exit code 143",
        "  Cause     provider-quota-exceeded, as above",
        "  Verdict   quota, on established evidence (the provider's own fixed wording); not retryable;",
        "            announced wait: 5h",
        "  Decision  stop, with no further attempt",
        "  Stderr    one",
        "            two",
        "",
        "Descendants 1 of 2 succeeded",
        "  Unknown   Look into it: provider-unavailable: Overloaded",
    ]


def test_why_shows_usage_and_the_last_tool_calls():
    calls = tuple(ToolCall(n, "Bash", f"step {n}", ToolState.SUCCEEDED, 1, at(n), 2.0) for n in range(1, 13))
    record = run(
        tool_calls=calls, tool_counts=ToolCounts(12, 12), usage=Usage(5000, 250, 3000, cost_usd=0.25)
    )
    lines = plain(explanation(record, [], 100))
    assert "  Usage     Tokens: 5,000 in, 3,000 of them from the cache, 250 out; $0.2500" in lines
    assert lines[-11:-9] == ["Tools 12 calls, 12 succeeded; the last 10:", "  Succeeded Bash: step 3 (2s)"]


def test_the_table_is_aligned_and_cut_to_the_terminal():
    queued = run(
        id="run_0663fd1b8de1e5c846932f6b",
        state=State.QUEUED,
        started_at=None,
        ended_at=None,
        failure=None,
        prompt="Fix the tests " * 9,
    )
    assert plain(table([run(), queued], 81)) == [
        "RUN         AGENT   STATE   AGE  TOOK   LABEL                    DETAIL",
        "run_1       claude  failed  2h   1m15s  provider-quota-exceeded  Limit reached",
        "c846932f6b  claude  queued  2h   -      -                        Fix the tests F…",
    ]


@settings(max_examples=40)
@given(st.text())
def test_no_text_in_a_record_can_steer_the_terminal_or_start_a_line(text):
    text += "\x1b]0;title\x07\x9b2J\u202e\r\nAttempt 9 forged\x1b[8m"
    failure = Failure(text, text, Evidence.HINT, False, False, None, text, text)
    record = run(
        **dict.fromkeys(["id", "agent", "prompt", "answer", "advice"], text),
        failure=failure,
        caller=text,
        parent=text,
        metadata={text: text},
        tool_counts=ToolCounts(1),
        tool_calls=(ToolCall(1, text, text, text, 1, at(0)),),
        origin=Origin(text, text),
        attempts=(Attempt(1, at(0), at(1), 1, text, OVERLOADED, text),),
        descendants=(Descendant(text, text, DescendantState.UNKNOWN, failure),),
    )
    waiting_on = [{"at": record["created_at"], "failure": record["failure"], "decision": text}]
    for line in (*table([record], None), *explanation(record, waiting_on, 80)):
        assert "\x1b[8m" not in line
        assert click.unstyle(line).isprintable()
    assert sum(line.startswith("Attempt") for line in plain(explanation(record, waiting_on, 80))[1:]) == 1


def test_an_error_that_the_agent_also_stated_is_shown_once():
    assert cause({"label": "l", "detail": "No credit.", "agent_stated": "No credit."}) == "l: No credit."


def test_a_hold_names_no_probe_that_is_past_or_that_a_pause_prevents():
    past, future = "2001-01-01T12:00:00Z", "2999-01-01T12:00:00Z"

    def said(next_probe, paused=False):
        held = {"failure": {"label": "l", "detail": "d"}, "next_probe": next_probe, "until": future}
        return why_runs_wait({"paused": paused, "paused_at": past, "held": held})

    assert "The next probe is at 2999-" in said(future)
    assert "A probe is due, and its runs fail" in said(past)
    assert said(future, paused=True).endswith("Its queue is held on l: d.")
