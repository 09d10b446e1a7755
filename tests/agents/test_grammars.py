"""Each agent's option grammar against its real `--help`, so that a new version's flag is noticed."""

import re

import pytest

from stopline.agents.catalog import spec_of
from tests.support.agents import AGENTS, RECIPES, launch

pytestmark = pytest.mark.slow
# An option's names, then its placeholder if it has one, then all up to the next option.
OPTION = r"(?ms)^ {1,8}(-[\w-]+(?:, +-[\w-]+)*)(?:[ =]([<\[]\S+))?(.*?)(?=^ {1,8}-[\w-]|^\S|\Z)"
YARGS_TYPES = {"[boolean]": 0, "[string]": 1, "[number]": 1}


def options_in(help_text):
    """Each name, and how many of the two words after it it takes; `None` where the help leaves that open."""
    for names, placeholder, rest in re.findall(OPTION, help_text):
        if placeholder:
            takes = 2 if "..." in placeholder else 1
        elif "[boolean]" in help_text:  # yargs gives types, and does not say whether a list takes many words
            takes = next((count for mark, count in YARGS_TYPES.items() if mark in rest), None)
        else:
            takes = 0
        yield from ((name, takes) for name in re.split(", +", names))


@pytest.mark.parametrize("agent", AGENTS)
def test_every_option_in_the_agents_help_is_in_its_grammar(simulator, tmp_path, agent):
    job, command_line = launch(agent, simulator.url("ok"), tmp_path), spec_of(agent).command_line
    wrong = {}
    for words in getattr(RECIPES[agent], "HELP_PAGES", [[]]):
        shown = job._replace(argv=[job.argv[0], *words, "--help"]).bare()
        listed = list(options_in(shown.stdout + shown.stderr))
        assert len(listed) > 5, shown
        for name, takes in listed:
            (parsed,) = (
                option for option in command_line([*words, name, "one", "two"]).options if option.name
            )
            if parsed.guessed or takes not in (None, len(parsed.values)):
                wrong[name] = (
                    f"takes {takes} words, not {'a guess' if parsed.guessed else len(parsed.values)}"
                )
    assert wrong == {}
