"""An attempt's `handle`: what another gateway needs to adopt it."""

from typing import NamedTuple, Self


class Handle(NamedTuple):
    for_agent: str
    calls_before: int  # in earlier attempts; the record, which keeps only the last calls, may not show it

    @classmethod
    def parse(cls, text: str | None) -> Self:
        for_agent, _, calls = (text or "").partition(" after ")
        return cls(for_agent, int(calls or 0))

    def __str__(self) -> str:
        return f"{self.for_agent} after {self.calls_before}" if self.calls_before else self.for_agent
