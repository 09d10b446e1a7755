"""What the real agents printed under each scenario, and what stopline must make of it.

A name is SCENARIO, recorded on the agent's events, or SCENARIO.FORM. `None` is success. Each line of a
recording is ["stdout" or "stderr", TEXT], and the last is ["exit", CODE], null if the agent hung.
"""

import json
import shlex
from typing import NamedTuple

from tests.support.agents import RECIPES
from tests.support.programs import ROOT

EXPECTED = {agent: recipe.EXPECTED for agent, recipe in RECIPES.items()}


class Recording(NamedTuple):
    agent: str
    name: str

    def __str__(self):
        return f"{self.agent}-{self.name}"

    @property
    def label(self):
        return EXPECTED[self.agent][self.name]

    @property
    def path(self):
        return ROOT / "tests/agents" / self.agent / "recordings" / f"{self.name}.jsonl"

    @property
    def lines(self):
        return self._rows()[:-1]

    @property
    def code(self):
        return self._rows()[-1][1]

    def text(self, *streams):
        return "".join(text for stream, text in self.lines if stream in streams)

    def script(self, path):
        """Write a program that prints the same, and then exits or hangs as the agent did."""
        prints = [
            f"printf %s {shlex.quote(text)}{' >&2' * (stream == 'stderr')}" for stream, text in self.lines
        ]
        ending = "exec sleep 600" if self.code is None else f"exit {self.code}"
        path.write_text("\n".join(["#!/bin/sh", *prints, ending, ""]))
        path.chmod(0o755)
        return str(path)

    def _rows(self):
        return [json.loads(row) for row in self.path.read_text().split("\n")[:-1]]


RECORDINGS = [Recording(agent, name) for agent, names in EXPECTED.items() for name in names]
