"""Printing for a terminal or a script."""

import json
import os
import shutil
import sys
from collections.abc import Iterable

import click

from stopline.json_values import Object

_WIDEST = 110


def terminal_width() -> int:
    return min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)


def show(lines: Iterable[str]) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    encoding = sys.stdout.encoding
    text = "\n".join(lines).encode(encoding, "replace").decode(encoding)
    click.echo(text, color=False if plain else None)


def show_json(document: Object) -> None:
    # Unlike orjson, this escapes the C1 and direction controls too, which a terminal would obey.
    click.echo(json.dumps(document, indent=2))
