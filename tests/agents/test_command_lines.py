import subprocess
import sys
from shlex import join, split

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.agents.catalog import AGENTS, find_agent, spec_of
from stopline.agents.options import Options
from stopline.runs.seam import Turn
from tests.support.command_lines import command_agent

CLAUDE = "--output-format stream-json --verbose --include-partial-messages"


def line(command):
    name, *arguments = split(command)
    return spec_of(name).command_line(arguments)


@pytest.mark.parametrize(
    ("command", "name", "arguments"),
    [
        ("claude -p hi", "claude", "-p hi"),
        ("./node_modules/.bin/gemini -p hi", "gemini", "-p hi"),
        ("npx -y @anthropic-ai/claude-code@2.1.358 -p hi", "claude", "-p hi"),
        ("npx --package @openai/codex codex exec hi", "codex", "exec hi"),
        ("pnpm dlx opencode-ai@latest run hi", "opencode", "run hi"),
        ("npm exec -- claude -p hi", "claude", "-p hi"),
        ("npm exec claude -- -p hi", "claude", "-p hi"),
        ("time -p claude -p hi", "claude", "-p hi"),
        ("/usr/bin/time -o codex -f %e claude -p hi", "claude", "-p hi"),
        ("yarn -s claude -p hi", "claude", "-p hi"),
        ("pnpm -s exec codex exec hi", "codex", "exec hi"),
        ("yarn dlx -p @openai/codex codex exec hi", "codex", "exec hi"),
        ("stdbuf -o L env -u codex gemini -p hi", "gemini", "-p hi"),
        ("env A=/opt/codex timeout -s KILL 10m claude -p hi", "claude", "-p hi"),
    ],
)
def test_an_agent_is_known_behind_a_path_or_a_launcher(command, name, arguments):
    found, at = find_agent(split(command))
    assert (found, split(command)[at:]) == (name, split(arguments))


@pytest.mark.parametrize(
    "command",
    ["echo claude", "npm install @openai/codex", "npx eslint claude", "./claude.sh", "npm exec claude -p hi"],
)
def test_a_command_that_only_mentions_an_agent_is_text(command):
    assert find_agent(split(command)) is None


@pytest.mark.parametrize(
    "command",
    [
        "claude --version",
        "claude mcp list",
        "claude --model opus auth login",
        "claude -p --help",
        "claude --bg 'fix it'",
        "codex login",
        "codex -m exec",
        "codex exec --help",
        "gemini --list-sessions",
        "gemini extensions list",
        "opencode models",
    ],
)
def test_what_is_no_headless_run_just_runs(command):
    assert command_agent(split(command)).name == "text"


@pytest.mark.parametrize("command", ["claude hi", "gemini hi"])
def test_without_its_flag_an_agent_is_headless_only_off_a_terminal(command):
    assert line(command).headless(interactive=False)
    assert not line(command).headless(interactive=True)


@pytest.mark.parametrize(
    ("command", "fresh"),
    [
        ("claude -p hi", f"-p hi {CLAUDE}"),
        ("claude hi", f"hi -p {CLAUDE}"),
        (
            "claude -pc --output-format=json hi",
            "-p -c --output-format stream-json hi --verbose --include-partial-messages",
        ),
        ("claude -p -- --verbose", f"-p {CLAUDE} -- --verbose"),
        ("claude -p --system-prompt --output-format hi", f"-p --system-prompt --output-format hi {CLAUDE}"),
        (
            "claude -p --allowedTools A B --output-format text hi",
            "-p --allowedTools A B --output-format stream-json hi --verbose --include-partial-messages",
        ),
        ("claude -p hi --output-format stream-json --verbose", "-p hi --output-format stream-json --verbose"),
        ("codex -m x e hi -o out.txt", "-m x e hi -o out.txt --json"),
        ("codex exec resume --last --json -", "exec resume --last --json -"),
        ("gemini -o=json -p hi", "--output-format stream-json -p hi"),
        ("gemini --outputFormat json -y -p hi", "--output-format stream-json -y -p hi"),
        ("gemini -p '- a list' -r latest", "-p '- a list' -r latest --output-format stream-json"),
    ],
)
def test_a_command_is_put_on_its_event_stream_and_keeps_its_meaning(command, fresh):
    assert join(line(command).fresh(again=False)) == fresh


@pytest.mark.parametrize(
    ("command", "resumed"),
    [
        ("claude -p hi --model opus --add-dir a b", f"-p --model opus --add-dir a b {CLAUDE} --resume S"),
        ("claude --resume=old --fork-session -p -- hi", f"-p {CLAUDE} --resume S"),
        ("claude -cp hi --session-id old --new-flag x", f"-p --new-flag x {CLAUDE} --resume S"),
        ("codex -c a=1 e -s read-only hi -i a.png", "-c a=1 exec -s read-only --json -C . resume S -"),
        ("codex exec -C dir resume --last hi -m x", "exec -C dir -m x --json resume S -"),
        ("gemini --prompt=hi -r 3 -m x", "-m x --output-format stream-json --resume S"),
        ("gemini -y fix the tests", "-y --output-format stream-json --resume S"),
    ],
)
def test_a_resumed_attempt_keeps_the_options_and_loses_the_prompt(command, resumed):
    assert line(command).resumable
    assert join(line(command).resumed("S")) == resumed


@pytest.mark.parametrize(
    "command",
    [
        "claude -p hi --no-session-persistence",
        "claude -p --new-flag 'a prompt or a value'",
        "codex exec --ephemeral hi",
        "codex exec review --uncommitted",
        "gemini -p hi --worktree",
    ],
)
def test_a_session_that_cannot_safely_go_on_is_not_resumed(command):
    assert not line(command).resumable


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("claude -p hi", "-p hi --model M"),
        ("claude -p --tools a b --model=x hi", "-p --tools a b --model M hi"),
        ("codex -m x exec hi", "--model M exec hi"),
        ("gemini -m x -p hi", "--model M -p hi"),
        ("opencode run -- -m", "run --model M -- -m"),
    ],
)
def test_another_model_takes_the_place_of_the_commands_own(command, changed):
    assert join(line(command).with_model("M").options.words()) == changed


def test_a_fallbacks_variable_wins_over_the_commands_own_and_stays_off_its_arguments():
    agent = command_agent(split("KEY=old A=1 claude -p KEY=x"), environment={"B": "2"})
    command = agent.command.for_turn(Turn("run", 2, None, environment={"KEY": "new"}))
    assert [*command.launcher, *command.arguments] == split("env A=1 claude -p KEY=x")
    assert command.environment == {"B": "2", "KEY": "new"}


def test_a_chosen_session_id_is_not_started_twice():
    assert line("claude -p hi --session-id U").fresh(again=True)[:4] == ["-p", "hi", "--resume", "U"]
    assert "U" not in line("gemini -p hi --session-id U").fresh(again=True)


@pytest.mark.parametrize(
    ("command", "minutes"),
    [
        ("claude -p hi", 15),
        ("claude -p --output-format stream-json", 60),
        ("codex exec", 60),
        ("gemini -p hi", 15),
    ],
)
def test_the_inactivity_limit_follows_what_the_agent_reports(command, minutes):
    assert line(command).traits.inactivity == minutes * 60


@pytest.mark.parametrize("name", [*AGENTS, "text"])
def test_each_row_of_the_catalog_leads_to_its_spec(name):
    assert spec_of(name).name == name


def test_a_command_loads_no_agent_but_its_own():
    program = (
        "import sys; from tests.support.command_lines import command_agent;"
        "command_agent(['codex', 'exec']); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in AGENTS if f"stopline.agents.{name}" in loaded] == ["codex"]


@given(
    st.lists(
        st.sampled_from(["-p", "--", "-", "", "hi", "--model", "--tools", "-r", "--x=y", "--new", "-d1"])
    )
)
def test_parsing_loses_no_word(arguments):
    assert Options.parse(arguments, spec_of("claude").command_line.grammar).words() == arguments


@pytest.mark.parametrize(
    ("argv", "agent", "message"),
    [([], None, "empty"), (["a\0"], None, "NUL"), (["x"], "cursor", "choose from claude, codex")],
)
def test_a_bad_command_is_refused_by_name(argv, agent, message):
    with pytest.raises(ValueError, match=message):
        command_agent(argv, agent=agent)
