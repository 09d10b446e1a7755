"""The manual's links lead somewhere, its examples run, and its command lines are ones that we accept."""

import re
import shlex
import subprocess

import click
import pytest
from click.testing import CliRunner

from stopline.verdict import LABELS
from stopline.version import __version__
from stopline_action.cli import main as action
from stopline_action.exit_codes import EXIT_CODES
from stopline_gateway.cli import main as gateway
from stopline_gateway.config.file import Config, load_config
from tests.support.programs import PATH, ROOT

PAGES = {page: page.read_text() for page in sorted((*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))}
PROGRAMS = {"stopline": action, "stopline-gateway": gateway}


def blocks(text, languages):
    return re.findall(rf"(?ms)^```(?:{languages})\n(.*?)^```", text)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"(?s)`+.*?`+", "", PAGES[page])):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in PAGES[ROOT / "README.md"]] == []


COMMAND_LINES = sorted(
    {
        line.strip()
        for text in PAGES.values()
        for block in blocks(text, "sh|console|yaml")
        for line in re.findall(r"(?m)(?:^|[ $|] )(stopline(?:-gateway)? [a-z]+\b[^|>&#\\\n]*)", block)
    }
)


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_documented_command_line_parses(line):
    name, subcommand, *arguments = shlex.split(line)
    command = PROGRAMS[name].get_command(click.Context(PROGRAMS[name]), subcommand)
    _, left_over, _ = command.make_parser(click.Context(command, **command.context_settings)).parse_args(
        arguments
    )
    assert left_over == []


def test_the_actions_page_has_every_option_and_exit_code():
    page = PAGES[ROOT / "docs/action.md"]
    run = action.get_command(click.Context(action), "run")
    assert [
        option.opts
        for option in run.params
        if isinstance(option, click.Option) and f"`{option.opts[0]}" not in page
    ] == []
    for label, code in EXIT_CODES.items():
        assert re.search(rf"(?m)^\| {code} \|[^|]*`{label}`", page), label


def test_the_rules_page_gives_each_kind_its_label():
    for kind, label in LABELS.items():
        assert re.search(rf"(?m)^\| `{label}` \|[^|]*`{kind}`", PAGES[ROOT / "docs/rule.md"]), kind


def test_the_configuration_page_has_every_key():
    page = PAGES[ROOT / "docs/configuration.md"]
    named = set(re.findall(r"`\[?(\w+)", " ".join(re.findall(r"(?m)^(?:## .*|\|[^|]*)", page))))
    schema = Config.model_json_schema()
    sections = (schema, *schema["$defs"].values())
    assert {key for section in sections for key in section["properties"]} - named == set()


def test_the_relays_configs_are_valid(tmp_path):
    examples = blocks(PAGES[ROOT / "docs/relay.md"], "toml")
    assert examples
    for example in examples:
        (tmp_path / "stopline.toml").write_text(example)
        assert load_config(tmp_path / "stopline.toml").upstreams


def test_the_rules_examples_run():
    page = PAGES[ROOT / "docs/rule.md"]
    [program], [command] = blocks(page, "python"), blocks(page, "sh")
    exec(program, {})
    printed = subprocess.run(["sh", "-c", command], env={"PATH": PATH}, capture_output=True, text=True).stdout
    assert '"label": "model-not-found"' in printed


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_command_tells_its_version(name):
    program = PROGRAMS[name]
    for words in ([], *([word] for word in program.list_commands(click.Context(program)))):
        assert CliRunner().invoke(program, [*words, "--version"]).output == f"{name}, version {__version__}\n"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_documented_shell_completion_offers_the_subcommands(name):
    variable = f"_{name.upper().replace('-', '_')}_COMPLETE"
    assert variable in PAGES[ROOT / "docs/action.md"]
    env = {"PATH": PATH, variable: "bash_complete", "COMP_WORDS": f"{name} r", "COMP_CWORD": "1"}
    assert "plain,run" in subprocess.run([name], env=env, capture_output=True, text=True).stdout
