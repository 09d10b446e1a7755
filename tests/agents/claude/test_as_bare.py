"""Where Claude Code under stopline must do what it does alone."""

import pytest

from stopline.agents.command_line import Form
from tests.support.command_lines import form_with

ON, OFF = '{"verbose":true}', '{"verbose":false}'


@pytest.mark.parametrize(
    ("words", "files", "form"),
    [
        ("", {"home/.claude/settings.json": ON}, Form.ARRAY),
        ("--output-format text", {"home/.claude/settings.json": ON}, Form.TEXT),
        ("--setting-sources project", {"home/.claude/settings.json": ON}, Form.OBJECT),
        ("--restricted", {"home/.claude/settings.json": ON}, Form.OBJECT),
        ("", {"home/.claude.json": ON}, Form.ARRAY),
        ("", {"home/.claude.json": ON, "work/.claude/settings.json": OFF}, Form.OBJECT),
        ("", {"work/.claude/settings.json": OFF, "work/.claude/settings.local.json": ON}, Form.ARRAY),
        (f"--settings {OFF}", {"work/.claude/settings.local.json": ON}, Form.OBJECT),
        ("--settings own.json", {"work/own.json": ON}, Form.ARRAY),
        ("", {"home/.claude/settings.json": '{"viewMode":"verbose"}'}, Form.ARRAY),
        (f"--settings {ON}", {"home/.claude/settings.json": '{"viewMode":"focus"}'}, Form.OBJECT),
    ],
)
def test_claudes_settings_choose_between_its_object_and_its_array(tmp_path, words, files, form):
    assert form_with(tmp_path, "claude", f"-p hello --output-format json {words}", files) is form
