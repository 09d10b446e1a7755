"""How the Action's script turns its inputs into `stopline run`."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from stopline.jobs.options import FLAGS, as_flag
from tests.support.github_runner import obeyed_commands, read_outputs
from tests.support.programs import PATH, ROOT, eventually

_, STEP, STOP = yaml.safe_load((ROOT / "action/action.yml").read_text())["runs"]["steps"]
ECHO = "import json, os, sys; print(json.dumps([sys.argv[2:], sys.stdin.read(), dict(os.environ)]))"


def start_step(folder, inputs, venv, **variables):
    """Start the Action's main step as the runner does."""
    known = {"${{ inputs." + name + " }}": value for name, value in inputs.items()}
    known["${{ steps.install.outputs.venv }}"] = str(venv)
    prompt = json.dumps(known.pop("${{ inputs.prompt }}", ""), ensure_ascii=False)
    known["${{ steps.install.outputs.pid-file }}"] = f"{venv}/{folder.name}.pid"
    assert known.keys() <= set(STEP["env"].values())
    environment = {name: known.get(expression, "") for name, expression in STEP["env"].items()}
    environment |= {"PATH": PATH, "GITHUB_ACTION_PATH": str(ROOT / "action"), **variables}
    (folder / "step.sh").write_text(STEP["run"].replace("${{ toJSON(inputs.prompt) }}", prompt))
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


def test_an_opencode_server_takes_the_prompt_on_stdin(step):
    arguments, stdin, _ = step({"opencode": "http://127.0.0.1:1", "model": "a/b", "prompt": "--help"})
    assert arguments == ["--opencode=http://127.0.0.1:1", "--model=a/b", "--prompt-file=-"]
    assert stdin == "--help\n"


def test_a_prompt_of_any_size_and_content_reaches_the_command(step, tmp_path):
    prompt = "# é\n'\"$(touch x)\\\r\ntouch x\n\u2028\n" * 20_000
    assert step({"command": "a", "prompt": prompt}, TMPDIR="/nowhere")[1] == prompt + "\n"
    assert not (tmp_path / "x").exists()


def test_every_option_is_an_input_and_fallbacks_go_one_on_a_line(step):
    flags = {as_flag(name).removeprefix("--"): flag for name, flag in FLAGS.items() if name != "directory"}
    inputs = {name: "a b\r\n\nc\n" if flag.repeated else "true" for name, flag in flags.items()}
    arguments, _, _ = step(inputs)
    assert {word.partition("=")[0] for word in arguments} == {f"--{name}" for name in (*flags, "prompt-file")}
    assert [word for word in arguments if "-model" in word[2:]] == [
        "--fallback-model=a b",
        "--fallback-model=c",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("in_container", [False, True])
def test_the_runners_cancel_reaches_stopline(tmp_path, in_container):
    (venv := tmp_path / "venv").mkdir()
    for entry in Path(sys.prefix).iterdir():
        (venv / entry.name).symlink_to(entry)
    inputs = {"command": "sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 600'"}
    github = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "RUNNER_TEMP": str(tmp_path),
    }
    with start_step(tmp_path, inputs, venv, **github) as process:
        try:
            eventually(lambda: (tmp_path / "pid").exists() or process.poll() is not None)
            if in_container and sys.platform == "linux":  # no signal comes, and the next step runs
                variables = {"PATH": PATH, "GITHUB_ACTION_PATH": str(ROOT / "action")}
                variables |= {"STOPLINE_INPUT_PID_FILE": f"{venv}/{tmp_path.name}.pid"}
                subprocess.run(["bash", "-c", STOP["run"]], env=variables, check=True)
            else:
                process.send_signal(signal.SIGINT)  # to the step's first process alone
            log, _ = process.communicate(timeout=60)
        finally:
            process.terminate()
    assert process.returncode in (130, 143), log
    assert read_outputs(tmp_path / "output")["state"] == "cancelled"
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
