"""Counts by time bucket, kept with the events, so that a summary never reads the runs themselves."""

from collections.abc import Iterable
from functools import cache
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, TextClause, text

from stopline_gateway.journal.tables import SPANS


class Tally(NamedTuple):
    at: int
    cell: tuple[str | bool, ...]  # the table's key, after the span and the bucket
    figures: tuple[int, ...]  # what to add to the columns after the key
    reference: str | int  # the run or event that it stands for


def add_to_counts(connection: Connection, counts: Table, tallies: Iterable[Tally]) -> None:
    cells: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for at, cell, figures, reference in sorted(tallies, key=lambda tally: (tally.at, tally.reference)):
        for span in SPANS:
            key = (span, at // 1_000_000 // span * span, *cell)
            *so_far, first_at, _, _ = cells.get(key) or (*(0 for _ in figures), at, at, reference)
            cells[key] = (*map(add, so_far, figures), first_at, at, reference)
    if cells:
        names = counts.c.keys()
        rows = [dict(zip(names, key + values, strict=True)) for key, values in cells.items()]
        connection.execute(_upsert(counts), rows)


@cache
def _upsert(counts: Table) -> TextClause:
    """Both databases read this alike, whereas SQLAlchemy has a construct for each."""
    names, key = counts.c.keys(), counts.primary_key.columns.keys()
    *figures, _, _, reference = names[len(key) :]

    def keep(name: str, new_wins_if: str) -> str:
        return f"{name} = CASE WHEN {new_wins_if} THEN excluded.{name} ELSE old.{name} END"

    sums = ", ".join(f"{name} = old.{name} + excluded.{name}" for name in figures)
    later = "excluded.last_at >= old.last_at"
    return text(
        f"INSERT INTO {counts.name} AS old ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {sums},"
        f" {keep('first_at', 'excluded.first_at < old.first_at')},"
        f" {keep('last_at', later)}, {keep(reference, later)}"
    )
