"""`stopline-claude` finds the real Claude Code, and says what is wrong when it cannot run it."""

import subprocess

import pytest

from tests.support.programs import program


@pytest.fixture
def stand_in(tmp_path):
    for folder in ("ours", "real"):
        (tmp_path / folder).mkdir()
    (tmp_path / "ours/claude").symlink_to(program("stopline-claude"))
    (tmp_path / "real/claude").write_text('#!/bin/sh\necho "real $*"\n')
    (tmp_path / "real/claude").chmod(0o755)

    def run(*arguments, **variables):
        env = {"PATH": "ours:real", **variables}
        argv = [tmp_path / "ours/claude", *arguments]
        return subprocess.run(
            argv, env=env, cwd=tmp_path, input="", capture_output=True, text=True, timeout=60
        )

    return run


def test_a_command_that_runs_no_job_goes_straight_to_the_real_one_even_under_its_name(stand_in):
    done = stand_in("plugin", "install", "x", STOPLINE_PATIENCE="nonsense")
    assert (done.returncode, done.stdout, done.stderr) == (0, "real plugin install x\n", "")


@pytest.mark.parametrize(
    ("variables", "code", "words"),
    [
        ({"PATH": "ours"}, 127, "claude is not on PATH"),
        ({"STOPLINE_CLAUDE": "nowhere/claude"}, 127, "nowhere/claude is not"),
        ({"STOPLINE_CLAUDE": "cli.js"}, 2, "a file named claude"),
        ({"STOPLINE_PATIENCE": "soon"}, 2, "STOPLINE_PATIENCE"),
        ({"STOPLINE_FALLBACK_COMMAND": "codex exec"}, 2, "STOPLINE_FALLBACK_COMMAND cannot be used"),
    ],
)
def test_what_keeps_it_from_running_is_named(stand_in, variables, code, words):
    done = stand_in("-p", "hello", **variables)
    assert (done.returncode, done.stdout, words in done.stderr) == (code, "", True)
