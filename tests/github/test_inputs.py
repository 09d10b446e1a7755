"""How the Action's script turns its inputs into `stopline run`."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
import yaml

from tests.support.github_runner import obeyed_commands, read_outputs
from tests.support.programs import PATH, ROOT, eventually

STEP = yaml.safe_load((ROOT / "action/action.yml").read_text())["runs"]["steps"][-1]
ECHO = "import json, os, sys; print(json.dumps([sys.argv[2:], sys.stdin.read(), dict(os.environ)]))"


def start_step(folder, inputs, venv, **variables):
    """Start the Action's last step as the runner does."""
    known = {"${{ inputs." + name + " }}": value for name, value in inputs.items()}
    known["${{ steps.install.outputs.venv }}"] = str(venv)
    assert known.keys() <= set(STEP["env"].values())
    environment = {name: known.get(expression, "") for name, expression in STEP["env"].items()}
    environment |= {"PATH": PATH, "GITHUB_ACTION_PATH": str(ROOT / "action"), **variables}
    (folder / "step.sh").write_text(STEP["run"])
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "step.sh"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(shell, cwd=folder, env=environment, text=True, **pipes)


@pytest.fixture
def step(tmp_path):
    """Runs the step with a `stopline` that prints its arguments, stdin and environment."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    (tmp_path / "bin/stopline").write_text(ECHO)

    def step(inputs, **variables):
        process = start_step(tmp_path, inputs, tmp_path, **variables)
        output, _ = process.communicate(timeout=60)
        return output if process.returncode else json.loads(output)

    return step


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("claude -p 'a  b' --x=\"c;d\"", ["claude", "-p", "a  b", "--x=c;d"]),
        ('claude -p "$TASK"', ["claude", "-p", '$(touch x) "; | `id`']),
        ('claude -p "$(echo one | cat)"  # why\n', ["claude", "-p", "one"]),
        ("\n claude \\\r\n  -p 'two\r\nlines'\r\n\r\n", ["claude", "-p", "two\nlines"]),
    ],
)
def test_the_command_is_split_as_bash_would(step, command, words):
    assert step({"command": command}, TASK='$(touch x) "; | `id`')[0] == ["--", *words]


@pytest.mark.parametrize("command", ["a | b", "a && b", "a; b", "a;", "a\nb", "a > b", "a 'b"])
def test_more_than_one_command_is_refused(step, command):
    [(name, message)], _ = obeyed_commands(step({"command": command}))
    assert name == "error"
    assert "must be one command" in message


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"command": " \n"}, "Give the input command"),
        ({"command": "a", "tap": "yes"}, "tap must be true or false"),
        ({"command": 'a "$MISSPELT"'}, "MISSPELT: unbound variable"),
        ({"command": 'a "$(cat missing.md)"'}, "missing.md: No such file"),
    ],
)
def test_a_bad_input_starts_nothing(step, inputs, cause):
    output = step(inputs)
    assert isinstance(output, str)
    assert cause in output


def test_inputs_become_flags_and_leave_the_environment(step):
    inputs = {
        "command": "claude -p",
        "prompt": "$HOME `x`",
        "attempts": "2",
        "deadline": "1h 30m",
        "tap": "True",
    }
    inputs |= {"report-to": "http://gateway.example", "report-token": "hush"}
    arguments, stdin, environment = step(inputs)
    assert arguments == [
        "--attempts=2",
        "--deadline=1h 30m",
        "--report-to=http://gateway.example",
        "--tap",
        "--",
        "claude",
        "-p",
    ]
    assert stdin == "$HOME `x`\n"
    assert {name: value for name, value in environment.items() if "STOPLINE" in name.upper()} == {
        "STOPLINE_REPORT_TOKEN": "hush"
    }


def test_the_jobs_own_token_and_python_path_are_kept(step):
    _, _, environment = step({"command": "a"}, STOPLINE_REPORT_TOKEN="hush", PYTHONHOME="/nowhere")
    assert (environment["STOPLINE_REPORT_TOKEN"], environment["PYTHONHOME"]) == ("hush", "/nowhere")


def test_an_opencode_server_takes_the_prompt_as_a_flag(step):
    arguments, _, _ = step({"opencode": "http://127.0.0.1:1", "model": "a/b", "prompt": "--help"})
    assert arguments == ["--opencode=http://127.0.0.1:1", "--model=a/b", "--prompt=--help"]


@pytest.mark.slow
def test_the_runners_cancel_signal_reaches_stopline(tmp_path):
    inputs = {"command": "sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 600'"}
    github = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "RUNNER_TEMP": str(tmp_path),
    }
    with start_step(tmp_path, inputs, sys.prefix, **github) as process:
        try:
            eventually(lambda: (tmp_path / "pid").exists() or process.poll() is not None)
            process.send_signal(signal.SIGINT)  # to the step's first process alone
            log, _ = process.communicate(timeout=60)
        finally:
            process.terminate()
    assert process.returncode == 130, log
    assert read_outputs(tmp_path / "output")["state"] == "cancelled"
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
