"""Prints docs/rules.md from the rule's tables: python -m tests.rule.rules_page > docs/rules.md"""

from stopline.rule.tables import codes, hints, limits
from stopline.rule.tables.established import DISGUISES, ESTABLISHED

INTRODUCTION = """\
# The rule's tables

This page lists every code, status and sentence that stopline knows, with the strongest evidence first.
[The rule](rule.md) explains how they combine. Sentences are matched by patterns, and each pattern is shown
here by one sentence that it matches.

This page is generated from `shared/stopline/rule/tables/` by
`python -m tests.rule.rules_page > docs/rules.md`."""


def _table(title, about, columns, rows):
    lines = ["| " + " | ".join(row) + " |" for row in (columns, ["---"] * len(columns), *rows)]
    return "\n".join([f"## {title}", "", about, "", *lines])


def _wording(title, about, table):
    rows = [
        (f"`{row.kind}`", f"`` {row.example} ``" if "`" in row.example else f"`{row.example}`")
        for row in table.rows
    ]
    return _table(title, about, ("Kind", "For example"), rows)


def _codes(title, rank):
    rows = [
        (f"`{kind}`", ", ".join(f"`{name}`" for name in names.split()))
        for kind, names in codes.CODES[rank].items()
    ]
    return _table(title, f"Such a code {rank}.", ("Kind", "Codes, in any case and punctuation"), rows)


def _pairs(title, about, column, kinds):
    return _table(title, about, (column, "Kind"), [(f"`{key}`", f"`{kind}`") for key, kind in kinds.items()])


def page():
    sections = [
        INTRODUCTION,
        _wording(
            "Passing failures in disguise",
            "These failures pass, although they come with the code or status of one that lasts.",
            DISGUISES,
        ),
        _wording(
            "Limits that can never be met",
            "Waiting does not help with these, or with a request for more tokens than the whole limit.",
            limits.NEVER_MET,
        ),
        _wording(
            "Short windows", "These make a failure a throttle, whatever its code.", limits.SHORT_WINDOWS
        ),
        _pairs(
            "Retry reasons",
            "When OpenCode announces a retry, only these reasons stop the run.",
            "Reason",
            codes.RETRY_REASONS,
        ),
        _codes("Specific codes", codes.Rank.SPECIFIC),
        _wording("Established wording", "These are fixed sentences of providers and agents.", ESTABLISHED),
        _wording(
            "Long windows",
            "These show a spent quota, even when the code says that it is a throttle.",
            limits.LONG_WINDOWS,
        ),
        _codes("Generic types", codes.Rank.GENERIC),
        _codes("Catch-all types", codes.Rank.CATCH_ALL),
        _pairs(
            "Statuses",
            "Any other 4xx is `invalid_request`, and any other 5xx `server_error`. "
            "A 402 ranks as a specific code.",
            "Status",
            codes.STATUSES,
        ),
        _codes("Types of last resort", codes.Rank.LAST_RESORT),
        _codes("Loose codes", codes.Rank.LOOSE),
        _wording(
            "Hints at a lasting cause",
            "These name the kind, but never stop a run or rule out a retry.",
            hints.LASTING,
        ),
        _wording("Hints at a passing cause", "These name the kind, and allow a retry.", hints.PASSING),
        _wording(
            "Topics", "These name the kind of a failure that would not be retried anyway.", hints.TOPICS
        ),
        _wording(
            "Hints of last resort",
            "These count only when nothing else is known about the failure.",
            hints.LAST,
        ),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    print(page(), end="")
