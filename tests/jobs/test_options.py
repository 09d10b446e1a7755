"""Flags, keyword arguments and variables are one set of options."""

import shlex
from datetime import timedelta

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stopline.jobs.library import RunOptions
from stopline.jobs.options import FLAGS, FlagGroup, JobOptions, options_in_environment, read_options
from stopline.jobs.values import command_words
from stopline.runs.limits import Limits
from stopline_action.cli import main


def test_each_way_of_giving_options_knows_them_all():
    assert set(FLAGS) == set(JobOptions._fields) == set(RunOptions.__annotations__) >= set(Limits._fields)


def test_variables_and_python_values_mean_the_same():
    variables = {
        "STOPLINE_PATIENCE": " 6H\r\n",
        "STOPLINE_TOOL_TIMEOUT": "90",
        "STOPLINE_VERIFY": "make 'a b'",
        "STOPLINE_FALLBACK_ENV": "KEY=SECOND, URL=OTHER\r\n\r\nKEY=THIRD\r\n",
        "STOPLINE_FALLBACK_MODEL": "small",
        "STOPLINE_MAX_TOKENS": "1_000",
        "STOPLINE_TAP": "True",
        "STOPLINE_STALL": "",
    }
    assert options_in_environment(variables) == read_options(
        {
            "patience": timedelta(hours=6),
            "tool_timeout": 90,
            "verify": ["make", "a b"],
            "fallback_env": [{"KEY": "SECOND", "URL": "OTHER"}, "KEY=THIRD"],
            "fallback_model": "small",
            "max_tokens": 1000,
            "tap": True,
            "stall": None,
        }
    )
    assert options_in_environment(variables).limits == Limits(
        patience=21600, tool_timeout=90, max_tokens=1000
    )


def test_a_bad_variable_is_named():
    with pytest.raises(ValueError, match="STOPLINE_STALL: 'soon' is not a duration"):
        options_in_environment({"STOPLINE_STALL": "soon"})


@given(st.lists(st.text(st.sampled_from("ab '\"\\|&;$<>#*\n"), min_size=1), min_size=1))
def test_a_quoted_command_comes_back_word_for_word(words):
    assert command_words(shlex.join(words)) == tuple(words)


def test_a_command_may_go_on_in_the_next_line():
    assert command_words("make \\\r\n  test\r\n") == ("make", "test")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--verify 'true && false' -- true", "write sh -c"),
        ("--verify 'pytest|tail' -- true", "write sh -c"),
        ("--verify 'make \"test' -- true", "no closing quotation"),
        ("--verify ' ' -- true", "--verify: the command is empty"),
        ("--fallback-env KEY=sk-hunter2 -- true", "not its value"),
        ("--fallback-env KEY=sk_hunter2 -- true", "the variable named for KEY is not set"),
        ("--fallback-env KEY=NOT_THERE -- true", "NOT_THERE is not set"),
        ("--fallback-model small -- true", "--fallback-model"),
        ("--fallback-command 'codex login' -- true", "runs no job"),
        ("--max-tokens 0 -- claude -p", "--max-tokens"),
        ("--max-tokens 5 --agent claude -- ./wrapper", "cannot count the tokens"),
        ("--max-tokens 5 --fallback-command ./other -- claude -p", "./other"),
        ("--state nowhere -- true", "--state needs"),
        ("--opencode http://127.0.0.1:1 --prompt Hi --fallback-model small", "PROVIDER/MODEL"),
        ("--opencode http://127.0.0.1:1 --prompt Hi --fallback-env A=PATH", "keeps its own environment"),
    ],
)
def test_an_option_that_cannot_work_is_refused_before_anything_runs(arguments, cause):
    result = CliRunner().invoke(main, ["run", *shlex.split(arguments)])
    assert (result.exit_code, "hunter2" in result.output) == (2, False)
    assert cause in result.stderr.splitlines()[-1]


def test_the_help_groups_the_flags_by_purpose():
    text = CliRunner().invoke(main, ["run", "--help"]).output
    order = [
        FlagGroup.FINISHING,
        "--patience",
        FlagGroup.FALLBACKS,
        "--fallback-env",
        FlagGroup.LIMITS,
        "--max-tokens",
    ]
    places = [text.index(word) for word in order]
    assert places == sorted(places)
