"""A CI job's log may hold several runs, of one agent or of different ones. Each has a session of its own."""

from collections.abc import Iterable, Iterator

from stopline.agents.catalog import all_specs
from stopline.explain.readers import recognise
from stopline.explain.saved_log import Block
from stopline.json_values import parse_json, text_at

_SESSION_KEYS = ("session_id", "sessionID", "thread_id")


def by_run(blocks: Iterable[Block]) -> Iterator[tuple[int, Block]]:
    """The same lines, cut where a run begins, with the number of their run."""
    signs = {spec.dialect.session_sign for spec in all_specs() if spec.dialect}
    run, session = 1, b""
    for block in blocks:
        text = block.text
        for start in sorted({start for sign in signs for start in _lines_with(sign, text)}):
            line = text[start : text.find(b"\n", start) + 1 or None]
            if (session and session in line) or not (named := _session_in(line)):
                continue
            if session:
                before, block = block.cut_at(start - len(text) + len(block.text))
                yield run, before
                run += 1
            session = named
        yield run, block


def _lines_with(sign: bytes, text: bytes) -> Iterator[int]:
    end = 0
    while (at := text.find(sign, end)) >= 0:
        yield text.rfind(b"\n", 0, at) + 1
        end = text.find(b"\n", at) + 1 or len(text)


def _session_in(line: bytes) -> bytes | None:
    event = parse_json(line) if line.startswith(b"{") and recognise(line) else None
    return next(
        (text.encode(errors="replace") for key in _SESSION_KEYS if (text := text_at(event, key))), None
    )
