import re
from pathlib import Path

import pytest

from stopline.rule.tables import codes, hints, limits
from stopline.rule.tables.established import DISGUISES, ESTABLISHED
from tests.rule.rules_page import page
from tests.rule.verdicts import judge

FIRM = (ESTABLISHED, limits.NEVER_MET, limits.SHORT_WINDOWS, limits.LONG_WINDOWS, DISGUISES)
LOOSE = (hints.LASTING, hints.PASSING, hints.TOPICS, hints.LAST)
ROWS = [(row, table in FIRM) for table in FIRM + LOOSE for row in table.rows]


@pytest.mark.parametrize(("row", "firm"), ROWS, ids=[row.example for row, _ in ROWS])
def test_a_row_s_example_matches_it_and_gets_its_kind(row, firm):
    text = row.example.lower()
    assert any(cue in text for cue in row.cues.split("|"))
    assert re.search(row.pattern, text)
    assert not re.search(row.unless or "(?!)", text)
    verdict = judge(row.example)
    assert (verdict.kind, verdict.evidence) == (row.kind, "established" if firm else "hint")


def test_every_code_gives_its_kind():
    for rank, kinds in codes.CODES.items():
        for kind, names in kinds.items():
            for name in names.split():
                verdict = judge({"code": name.upper()})
                assert (verdict.kind, verdict.evidence.firm) == (kind, rank is not codes.Rank.LOOSE), name


def test_the_page_of_rules_is_current():
    written = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
    assert written == page(), "run: python -m tests.rule.rules_page > docs/rules.md"


def test_the_manual_s_example_runs():
    manual = (Path(__file__).parents[2] / "docs" / "rule.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {})
