"""A run's page, against a real gateway with a scripted agent and the real Claude Code."""

import re
import threading
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support import opencode_plays as plays
from tests.support.agents import launch
from tests.support.browser import region, visit
from tests.support.gateway import Gateway, command_config
from tests.support.opencode_standin import StandIn

pytestmark = pytest.mark.slow

OVERLOADED = {"name": "APIError", "data": {"statusCode": 529, "message": "Overloaded"}}
NO_CREDIT = {"name": "APIError", "data": {"statusCode": 402, "message": "Your credit balance is too low."}}


@pytest.fixture(scope="module")
def opencode():
    with StandIn() as server:
        server.models["mock"]["second"] = {}
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, opencode, simulator):
    folder, job = tmp_path_factory.mktemp("run"), simulator.url("job-2+auth,at=2,times=1")
    claude = launch("claude", job, folder, prompt=None, tools=True, retries=False)
    server = f'opencode = "{opencode.url}"\nmodel = "mock/model"'
    config = f"""
        [agents.review]
        {server}
        [agents.once]
        {server}
        attempts = 1
        [agents.covered]
        {server}
        fallback_model = ["mock/second"]
        [agents.echo]
        command = ["cat"]
        [agents.verbose]
        command = ["sh", "-c", "seq 400000; seq 2000 >&2; exit 3"]
    """
    with Gateway(folder, config + command_config("claude", claude)) as running:
        yield running


def says(text):
    return plays.answers(text, finish="tool-calls")


def test_one_timeline_tells_a_rescue_as_it_happens_and_loses_no_text(page, gateway, opencode):
    fail, finish = threading.Event(), threading.Event()
    work = (says("First I look."), plays.uses_tool(command="pytest -q"))
    script = opencode.script(
        plays.in_turn(*work, plays.waits(fail), plays.fails(OVERLOADED)),
        plays.in_turn(says("Now I go on."), plays.waits(finish), plays.answers()),
    )
    run = gateway.submit("review", script)["id"]
    visit(page, f"runs/{run}")
    timeline = region(page, "Timeline")
    story = ["First I look.", "bash pytest -q"]
    expect(timeline.get_by_role("listitem")).to_contain_text(story)
    expect(region(page, "Usage")).to_contain_text(re.compile(r"Tool calls1.*Tokens in\d"))
    fail.set()
    story += [re.compile("overloaded.*Decision:Resume"), "Waited", "Now I go on."]
    expect(timeline.get_by_role("listitem")).to_contain_text(story)
    expect(timeline).to_contain_text("Attempt 2after a failure that can pass")
    finish.set()
    expect(region(page, "Rescued")).to_contain_text("in 2 attempts. On the way: Provider unavailable")
    expect(region(page, "Answer")).to_contain_text(plays.ANSWER)
    expect(region(page, "Usage")).to_contain_text(
        f"Tokens in{gateway.record(run)['usage']['input_tokens']:,}"
    )
    for _ in ("live", "afterwards"):
        expect(timeline.get_by_role("listitem")).to_contain_text([*story[:-1], re.compile("go on.*42", re.S)])
        assert page.locator("main .bad").count() == 0  # nothing on it is red
        page.reload()


def test_a_fallback_is_named_on_its_attempt(page, gateway, opencode):
    run = gateway.run("covered", opencode.script(plays.fails(NO_CREDIT), plays.answers()))
    visit(page, f"runs/{run['id']}")
    expect(region(page, "Timeline")).to_contain_text(re.compile("Fall back.*on a fallbackmodel mock/second"))
    expect(region(page, "Rescued")).to_contain_text("with model mock/second")


def test_long_output_shows_its_end(page, gateway):
    visit(page, f"runs/{gateway.run('verbose')['id']}")
    expect(region(page, "Timeline").locator(".agent-text")).to_contain_text(re.compile(r"399999\s400000$"))
    stderr = page.get_by_role("group", name="stderr of attempt 1")
    stderr.scroll_into_view_if_needed()
    below_the_box = """(box) => {
        const text = new Range();
        text.selectNodeContents(box);
        return text.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom;
    }"""
    assert stderr.evaluate("(box) => box.scrollHeight > box.clientHeight")
    assert stderr.evaluate(below_the_box) <= 0


def test_a_failed_run_can_be_resumed_followed_up_and_run_again(page, gateway, opencode):
    script = opencode.script(plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED)), plays.answers())
    failed = gateway.run("once", script)
    assert failed["failure"]["stop"] is False

    def new_run_after(click):
        before = page.url
        page.get_by_role("button", name=click, exact=True).click()
        expect(page).not_to_have_url(before)
        return gateway.ended(page.url.rpartition("/")[2])

    def session(run):
        return run["attempts"][-1]["session"]

    visit(page, f"runs/{failed['id']}")
    expect(region(page, "Why it ended")).to_contain_text("Provider unavailable")
    expect(region(page, "Why it ended").locator("code")).to_have_text("attempts = 1")
    expect(page.get_by_role("main")).not_to_contain_text("Stops the run")
    resumed = new_run_after("Resume")
    assert (resumed["state"], resumed["parent"], session(resumed)) == (
        "succeeded",
        failed["id"],
        session(failed),
    )

    page.get_by_label("Follow up").fill("And the docs?")
    assert new_run_after("Send follow-up")["parent"] == resumed["id"]
    assert opencode.prompts[-1] == (session(failed), "And the docs?")

    for parent in (resumed, failed):
        region(page, "Details").get_by_role("link", name=parent["id"]).click()
    expect(region(page, "Later runs").get_by_role("link")).to_have_count(1)
    assert session(new_run_after("Run again")) != session(failed)
    page.go_back()
    expect(region(page, "Later runs").get_by_role("link")).to_have_count(2)


def test_only_what_can_work_is_offered(page, gateway, opencode):
    def offers(run, *buttons):
        with page.expect_response(f"**/{run['id']}/next-steps"):
            visit(page, f"runs/{run['id']}")
        named = re.compile("^(Run again|Resume|Send follow-up)$")
        expect(page.get_by_role("button", name=named)).to_have_text(buttons)

    offers(gateway.run("echo", "short"), "Run again")
    long = gateway.run("review", opencode.script(plays.answers()) + " and so on" * 300)
    offers(long, "Send follow-up")  # only the start of its prompt is kept

    script = opencode.script(plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED)), plays.answers())
    failed = gateway.run("once", script)
    offers(failed, "Run again", "Resume", "Send follow-up")
    gateway.post(f"/v1/runs/{failed['id']}/resume?wait=true")  # by someone else
    expect(page.get_by_role("button", name="Resume", exact=True)).to_have_count(0)


def test_a_failure_that_the_agent_reports_several_times_takes_one_row(page, gateway):
    run = gateway.run("claude")
    visit(page, f"runs/{run['id']}")
    timeline = region(page, "Timeline")
    story = ["Running step 1.", "tool.sh 1", re.compile("provider-auth.*Decision:Resume"), "Waited"]
    expect(timeline.get_by_role("listitem")).to_contain_text([*story, "tool.sh 2", "42"])
    assert timeline.inner_text().count(run["attempts"][0]["failure"]["detail"]) == 1


def test_a_run_of_many_tool_calls_draws_its_last_ones_and_the_rest_on_request(page, gateway, opencode):
    calls = [plays.uses_tool(command=f"step {number}.") for number in range(1, 301)]
    run = gateway.run("review", opencode.script(plays.in_turn(*calls, plays.answers())))
    visit(page, f"runs/{run['id']}")
    rows = region(page, "Timeline").get_by_role("listitem")
    expect(rows.nth(-2)).to_contain_text("step 300.")
    expect(region(page, "Usage")).to_contain_text("Tool calls300")
    assert rows.count() < 50
    page.get_by_role("button", name="earlier steps").click()
    expect(rows).to_have_count(301)
    expect(rows.first).to_contain_text("step 1.")  # which the record no longer holds


def test_a_run_from_ci_shows_the_calls_in_its_record_and_offers_no_resume(page, gateway):
    call = {"name": "Bash", "input": "rm -rf build", "state": "refused", "attempt": 1, "number": 7}
    call["started_at"] = datetime.now(UTC).isoformat()
    run = gateway.report(
        tool_calls=[call], tool_counts={"total": 7, "refused": 1}, usage={"cost_usd": 0.0123}
    )
    visit(page, f"runs/{run['id']}")
    expect(region(page, "Timeline")).to_contain_text(re.compile("6 earlier tool calls.*rm -rf buildRefused"))
    expect(region(page, "Usage")).to_contain_text("7, 1 refusedTokens inNot reportedCost$0.0123")
    assert page.get_by_role("button", name="Run again").count() == 0


def test_the_warnings_of_a_run_that_succeeded_are_folded(page, gateway):
    now = datetime.now(UTC).isoformat()
    run = gateway.report(attempts=[{"number": 1, "started_at": now, "ended_at": now, "stderr": "WARNING"}])
    visit(page, f"runs/{run['id']}")
    expect(page.get_by_text("WARNING")).to_have_count(1)
    expect(page.get_by_text("WARNING")).to_be_hidden()
    page.get_by_text("stderr", exact=True).click()
    page.evaluate("dispatchEvent(new HashChangeEvent('hashchange'))")  # which draws the page again
    visit(page, f"runs/{run['id']}")
    expect(page.get_by_text("WARNING")).to_be_visible()


def test_the_middle_of_a_long_outage_is_folded(page, gateway):
    now = datetime.now(UTC).isoformat()
    run = gateway.report(
        attempts=[{"number": n, "started_at": now, "ended_at": now} for n in (*range(1, 30), 150)]
    )
    visit(page, f"runs/{run['id']}")
    expect(region(page, "Rescued")).to_contain_text("in 150 attempts")
    expect(region(page, "Timeline")).to_contain_text("120 more attempts failed in the same way")
    expect(page.locator("details.attempt")).to_have_count(10)
    page.get_by_role("button", name="20 more attempts").click()
    expect(page.locator("details.attempt")).to_have_count(30)


def test_the_list_resumes_the_failed_runs_that_it_shows_and_only_once(page, gateway, opencode):
    scripts = [opencode.script(plays.fails(OVERLOADED), plays.answers()) for _ in range(2)]
    shown, other = (gateway.run("once", script)["id"] for script in scripts)
    visit(page, f"runs?state=failed&q={shown}")
    for outcome in ("Resumed 1 run.", "already been resumed"):
        page.get_by_role("button", name="Resume failed runs").click()
        page.get_by_role("button", name="Yes, resume them").click()
        expect(page.get_by_role("main")).to_contain_text(outcome)
    assert [len(gateway.get("/v1/runs", parent=run)["runs"]) for run in (shown, other)] == [1, 0]
