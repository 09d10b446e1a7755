"""Counts by time bucket, kept with the events, so that a summary never reads the runs themselves."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, TextClause, text

from stopline_gateway.journal.tables import SPANS


class Tally(NamedTuple):
    at: int
    cell: tuple[str, ...]  # the table's key, after the span and the bucket
    number: int
    reference: str | int  # the run or event that it stands for


def add_to_counts(connection: Connection, counts: Table, tallies: Iterable[Tally]) -> None:
    cells: dict[tuple[Any, ...], tuple[int, int, int, str | int]] = {}
    for at, cell, number, reference in sorted(tallies):
        for span in SPANS:
            key = (span, at // 1_000_000 // span * span, *cell)
            so_far, first_at, _, _ = cells.get(key, (0, at, at, reference))
            cells[key] = (so_far + number, first_at, at, reference)
    if cells:
        names = counts.c.keys()
        rows = [dict(zip(names, key + values, strict=True)) for key, values in cells.items()]
        connection.execute(_upsert(counts), rows)


@cache
def _upsert(counts: Table) -> TextClause:
    """Both databases read this alike, whereas SQLAlchemy has a construct for each."""
    names = counts.c.keys()
    *key, number, _, _, reference = names

    def keep(name: str, new_wins_if: str) -> str:
        return f"{name} = CASE WHEN {new_wins_if} THEN excluded.{name} ELSE old.{name} END"

    later = "excluded.last_at >= old.last_at"
    return text(
        f"INSERT INTO {counts.name} AS old ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {number} = old.{number} + excluded.{number},"
        f" {keep('first_at', 'excluded.first_at < old.first_at')},"
        f" {keep('last_at', later)}, {keep(reference, later)}"
    )
