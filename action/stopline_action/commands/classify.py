"""`stopline classify`: one payload in, its verdict out."""

import os
import re
from typing import BinaryIO

import click
import orjson

from stopline.explain.pasted import classify_pasted, split_header
from stopline.redaction import Redactor

LARGEST_PAYLOAD = 16 * 2**20  # bytes


def _headers(_context: click.Context, _option: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    # The line itself is not shown: it may be a key.
    if not all(re.match(r"\s*[\w-]+\s*:", line) for line in lines):
        raise click.BadParameter("write it as 'Name: value', for example 'Retry-After: 30'.")
    return dict(map(split_header, lines))


@click.command()
@click.option("--status", type=click.IntRange(100, 599), metavar="N", help="The response's HTTP status.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'K: V'",
    callback=_headers,
    help="A response header. Repeatable.",
)
@click.argument("file", type=click.File("rb"), default="-")
def command(status: int | None, headers: dict[str, str], file: BinaryIO) -> None:
    """Give the verdict on one error payload, as JSON.

    FILE (default: standard input) holds a provider's error body, an agent's error object, plain
    error text, a whole response as `curl -i` prints it, a Python traceback, or lines of a JSON log.
    The exit code is 0 whatever the verdict.

    \b
      stopline classify --status 429 --header 'Retry-After: 30' error.json
      echo 'Model not found: acme/nope' | stopline classify
    """
    text = "" if file.isatty() else _read(file)
    if (not text or text.isspace()) and status is None:
        raise click.UsageError("there is no payload. Name a FILE, pipe one in, or give --status.")
    verdict = classify_pasted(text, status=status, headers=headers)
    fields = verdict.as_json() | {"detail": Redactor.from_environment(os.environ).detail(verdict.detail)}
    # GitHub's runner obeys `##[` anywhere in a line. The escape leaves the JSON's value as it is.
    click.echo(orjson.dumps(fields, option=orjson.OPT_INDENT_2).replace(b"##[", rb"#\u0023["))


def _read(file: BinaryIO) -> str:
    content = file.read(LARGEST_PAYLOAD + 1)
    if len(content) > LARGEST_PAYLOAD:
        raise click.UsageError("a payload holds at most 16 MiB. For a whole log, use `stopline explain`.")
    if b"\0" in content:
        raise click.UsageError("the payload is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    return content.decode("utf-8-sig", errors="replace")
