"""A table of wording. Its patterns see a message in lower case, without its links.

The first row that matches wins. Every repeat in a pattern is bounded, which keeps matching linear.
"""

from typing import NamedTuple

from stopline.patterns import compiled
from stopline.verdict import Kind

SPENT = r"(?:reached|exceed(?:ed|s)?|exhausted|hit|used up|depleted|spent|breached)"
NOT_SPENT = r"approaching|not your usage limit|temporar"
NEAR = r"(?:[^.\n]|\.\d){0,50}"  # further on in the same sentence
MODEL = r"""(?:[`'"][^`'"]{1,200}[`'"]|(?=\S{0,200}[\d/-])\S{1,200})"""  # quoted, or unlike a plain word


class Wording(NamedTuple):
    kind: Kind
    example: str  # shown in the docs, and tested against its row
    cues: str  # a|b: the pattern runs only on text that holds one of these
    pattern: str = ""  # none: the cue is enough
    unless: str = ""  # looked for in the text and in the payload's codes


class Wordings:
    def __init__(self, *rows: Wording) -> None:
        self.rows = rows
        self._by_cue = [(cue, row) for row in rows for cue in row.cues.split("|")]

    def kind(self, text: str, codes: tuple[str, ...] = ()) -> Kind | None:
        if text.isspace():  # as that of a retry notice is
            return None
        for cue, row in self._by_cue:
            if cue not in text or not compiled(row.pattern).search(text):
                continue
            if not row.unless or not compiled(row.unless).search(" ".join((text, *codes)).lower()):
                return row.kind
        return None
