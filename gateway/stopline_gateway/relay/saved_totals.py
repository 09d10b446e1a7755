"""Totals that a stopping gateway could not write, kept on disk for the next one."""

import contextlib
import os
import secrets
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from pydantic import TypeAdapter, ValidationError

from stopline_gateway.contract import to_json
from stopline_gateway.journal.backlog_file import FILE_ERRORS, left_files, new_file
from stopline_gateway.logs import fields, log
from stopline_gateway.relay.stories import Story

Cells: TypeAlias = dict[tuple[int | str, ...], list[int]]  # by the minute and the table's key
_SavedCells: TypeAlias = list[tuple[tuple[int | str, ...], list[int]]]

_SUFFIX = ".totals.json"


@dataclass
class Batch:
    requests: Cells = field(default_factory=dict)
    tries: Cells = field(default_factory=dict)
    stories: list[Story] = field(default_factory=list)


def save_batch(journal_name: str, batch: Batch) -> None:
    try:
        with new_file(journal_name, secrets.token_hex(8) + _SUFFIX) as file:
            file.write(to_json([list(batch.requests.items()), list(batch.tries.items()), batch.stories]))
            file.flush()
            os.fsync(file.fileno())
    except FILE_ERRORS as error:
        log.error("the relay's totals cannot be saved to disk", extra=fields(reason=str(error)))


def saved_batches(journal_name: str) -> Generator[Batch, None, None]:
    """Each one's file is deleted when the next is asked for."""
    with contextlib.suppress(*FILE_ERRORS), contextlib.closing(left_files(journal_name, _SUFFIX)) as files:
        for file in files:
            shape = TypeAdapter(tuple[_SavedCells, _SavedCells, list[Story]])
            try:
                requests, tries, stories = shape.validate_json(file.read())
            except ValidationError:  # a full disk has cut it short
                continue
            yield Batch(dict(requests), dict(tries), stories)
            Path(file.name).unlink()
