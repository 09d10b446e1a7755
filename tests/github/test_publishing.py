"""What a finished run leaves for GitHub Actions: outputs, a summary and an annotation."""

import dataclasses
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stopline.runs.record import (
    Attempt,
    Choice,
    Decision,
    Failure,
    Record,
    State,
    Surface,
    ToolCall,
    ToolCounts,
    ToolState,
    Usage,
)
from stopline.verdict import Evidence, Kind, Label
from stopline_action import github
from stopline_action.step_summary import step_summary
from tests.support.github_runner import obeyed_commands, read_outputs
from tests.support.programs import ROOT

START = datetime(2030, 1, 1, tzinfo=UTC)
LIMITED = Failure(
    Label.PROVIDER_RATE_LIMITED, Kind.RATE_LIMIT, Evidence.STRUCTURED, False, True, 1.2, "Slow down"
)


def record(**fields):
    return Record(
        **{
            "id": "r",
            "surface": Surface.ACTION,
            "agent": "claude",
            "created_at": START,
            "state": State.SUCCEEDED,
        }
        | fields
    )


def failed(text, attempts=1, agent="claude"):
    failure = dataclasses.replace(LIMITED, detail=text, agent_stated=text)
    tried = [
        Attempt(number, START, START + timedelta(seconds=3), 1, text, failure, Decision.RETRY, wait=2)
        for number in range(1, attempts + 1)
    ]
    tried[0] = dataclasses.replace(tried[0], changed=Choice(model=text))
    calls = (ToolCall(1, text, text, ToolState.FAILED, 1, START, 2),) * min(attempts, 200)
    return record(
        agent=agent,
        state=State.FAILED,
        failure=failure,
        attempts=tuple(tried),
        advice="Try later.",
        tool_calls=calls,
    )


@pytest.fixture
def publish(tmp_path):
    def publish(run):
        files = {"GITHUB_OUTPUT": str(tmp_path / "output"), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
        github.job({"GITHUB_ACTIONS": "true", **files}).publish(run, Path("result.json"))
        return read_outputs(tmp_path / "output")

    return publish


def test_a_failure_fills_the_outputs_and_makes_one_annotation(publish, capfd):
    assert publish(failed("100%0A sure\n::warning::forged")) == {
        "state": "failed",
        "label": "provider-rate-limited",
        "kind": "rate_limit",
        "retryable": "true",
        "retry-after": "2",
        "resets-at": "",
        "session": "",
        "attempts": "1",
        "tool-calls": "0",
        "tool-calls-refused": "0",
        **dict.fromkeys(("input-tokens", "output-tokens", "cache-read-tokens", "cache-write-tokens"), ""),
        "cost-usd": "",
        "tools-ran": "false",
        "answer": "",
        "answer-cut": "false",
        "result-file": str(Path.cwd() / "result.json"),
    }
    stdout, stderr = capfd.readouterr()
    [(name, message)], _ = obeyed_commands(stderr)
    assert (stdout, name) == ("", "error")
    assert "100%250A sure" in message
    assert message.endswith("%0ATry later.")


def test_a_success_makes_no_annotation_and_its_answer_forges_no_output(publish, capfd):
    answer = "Done.\nEOF\nstate=failed\nlabel<<EOF\r\n\n"
    outputs = publish(record(answer=answer))
    assert (outputs["state"], outputs["label"], outputs["answer"]) == ("succeeded", "", answer)
    assert capfd.readouterr() == ("", "")


def test_the_outputs_and_the_summary_say_what_the_run_did(publish, tmp_path):
    run = record(
        attempts=(Attempt(1, START, session="s1"),),
        tool_calls=(ToolCall(3, "Bash", "pytest -q", ToolState.REFUSED, 1, START, 4.2),),
        tool_counts=ToolCounts(total=3, succeeded=2, refused=1),
        usage=Usage(4000, 35, 0, None, 0.25),
        resets_at=START + timedelta(hours=5),
    )
    outputs = publish(run)
    names = (
        "session resets-at tool-calls tool-calls-refused input-tokens cache-read-tokens cache-write-tokens"
    )
    assert [outputs[name] for name in names.split()] == [
        "s1",
        "2030-01-01T05:00:00Z",
        "3",
        "1",
        "4000",
        "0",
        "",
    ]
    summary = (tmp_path / "summary").read_text()
    assert "1 attempt, 3 tool calls (1 refused), 4,035 tokens, $0.25" in summary
    assert "refused   4.2s  Bash: pytest -q" in summary


def test_the_action_declares_every_output(publish):
    declared = yaml.safe_load((ROOT / "action/action.yml").read_text())["outputs"]
    assert {name: output["value"] for name, output in declared.items()} == {
        name: "${{ steps.run.outputs." + name + " }}" for name in publish(record())
    }


def test_a_long_answer_is_cut_between_characters_to_fit_an_environment_variable(publish):
    outputs = publish(record(answer="a" + "𝄞" * 500_000))
    assert outputs["answer"] == "a" + "𝄞" * 29_999
    assert outputs["answer-cut"] == "true"


def test_an_unwritable_file_is_reported_and_the_rest_still_published(tmp_path, capfd):
    files = {"GITHUB_OUTPUT": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    github.job({"GITHUB_ACTIONS": "true", **files}).publish(failed("x"), None)
    assert "cannot write to GITHUB_OUTPUT: Is a directory" in capfd.readouterr().err
    assert "provider-rate-limited" in (tmp_path / "summary").read_text()


def test_the_summary_lists_the_attempts():
    summary = step_summary(failed("Slow down", attempts=2))
    assert "| 2 |  | 3s | provider-rate-limited | structured | 1 | retry after 2s |" in summary


@pytest.mark.parametrize("text", ["𝄞" * 2000, "`" * 2000], ids=["wide", "backticks"])
def test_the_largest_record_stays_within_githubs_limits(publish, tmp_path, capfd, text):
    publish(failed(text, attempts=1000))
    assert (tmp_path / "summary").stat().st_size < 1 << 20
    assert len(capfd.readouterr().err.encode("utf-16")) // 2 < 4096


def structure(run):
    tokens = MarkdownIt("commonmark").enable("table").parse(step_summary(run))
    return [(token.type, [child.type for child in token.children or []]) for token in tokens]


MARKUP = [
    "`",
    "```",
    "~~~",
    "\n",
    "\r",
    "\n\n",
    "    ",
    "|",
    "# ",
    "</details>",
    "<img src=x>",
    "![a](b)",
    "\\",
]


@settings(max_examples=50)
@given(st.lists(st.sampled_from(MARKUP), max_size=12).map("".join))
def test_no_text_changes_the_summarys_structure(markup):
    text = f"{markup}x{markup}"
    assert structure(failed(text, agent=text)) == structure(failed("x"))


@pytest.mark.parametrize(
    ("environ", "found"),
    [({"GITHUB_ACTIONS": "true"}, True), ({"CI": "true", "GITHUB_REPOSITORY": "a/b"}, False)],
)
def test_only_github_actions_is_taken_for_a_github_job(environ, found):
    assert (github.job(environ) is not None) == found
