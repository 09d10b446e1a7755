"""What a saved log can be, how each is recognised, and how it reaches its dialect."""

import re
from collections.abc import Callable
from json import dumps
from typing import Protocol

from stopline.agents.catalog import AGENTS, spec_of
from stopline.agents.command_line import STREAMING
from stopline.agents.console import Console
from stopline.agents.opencode.server_dialect import OpenCodeDialect
from stopline.agents.output import JSON_STARTS, AgentOutput
from stopline.agents.plain_output import TextOutput
from stopline.json_values import number_at, object_at, parse_json
from stopline.runs import observations as seen
from stopline.runs.seam import Traits

SERVER = "opencode server"
_SERVER_SIGN = r'data: ?\{[^\n]{0,300}?"type": ?"(?:server|session|message)\.[\w.]+", ?"properties"'


class Reader(Protocol):
    lines: int  # read so far, with the one being read
    opened: bool  # it has shown events, so what else the log holds does not matter
    on_broken_event: Callable[[], None]

    @property
    def traits(self) -> Traits: ...

    def stdout(self, chunk: bytes) -> None: ...

    def end(self, code: int | None) -> None: ...


def recognise(text: bytes) -> tuple[str, int] | None:
    """Whose log this is, and where in `text` that first shows."""
    lines = (b"\n" + text).replace(b"\n[{", b"\n{ ")  # an array on one line starts with its first event
    dialects = {name: dialect for name in AGENTS if (dialect := spec_of(name).dialect)}
    events = {SERVER: _SERVER_SIGN} | {name: dialect.event_sign for name, dialect in dialects.items()}
    plain = {name: dialect.plain_sign for name, dialect in dialects.items()}
    # Most of a job's log is no JSON at all, and a search for bytes is many times faster than the pattern.
    json = b"{" in text and any(b"\n" + start in lines for start in (*JSON_STARTS, b"data:"))
    for signs in (events, plain) if json else (plain,):
        if found := _at_a_line_start("|".join(signs.values())).search(lines):
            name = _longest(signs, lines, found.start())
            return (name, found.start()) if name else None
    for name, dialect in dialects.items():
        if dialect.mid_line_sign and (found := re.search(dialect.mid_line_sign.encode(), text)):
            return name, found.start()
    if json and (found := re.search(rb'(?m)^\{ ?"(?!type")[^\n]*"type":[^\n]*', text)):
        line = _in_the_usual_order(parse_json(found[0]))
        name = _longest(events, b"\n" + line.encode(), 0)
        return (name, found.start()) if name else None
    return None


def _longest(signs: dict[str, str], lines: bytes, at: int) -> str | None:
    """Whose sign starts the line after `at`. An agent that copies another's events has the longer sign."""
    matches = {name: _at_a_line_start(sign).match(lines, at) for name, sign in signs.items()}
    ends = {name: match.end() for name, match in matches.items() if match}
    return max(ends, key=ends.__getitem__, default=None)


def _in_the_usual_order(event: object) -> str:
    """An event whose keys were sorted, as by `jq -S`, with those first that the agents put first."""
    if not isinstance(event, dict):
        return ""
    first = ("type", "timestamp", *(key for key in event if key.startswith("session")))
    return dumps({key: event[key] for key in first if key in event} | event)


def _at_a_line_start(sign: str) -> re.Pattern[bytes]:
    return re.compile(rf"\n(?:{sign})".encode())


def open_reader(name: str, observe: seen.Observe) -> Reader:
    if name == SERVER:
        return _Capture(observe)
    if not (dialect := spec_of(name).dialect):
        return _PlainReader(observe)
    return AgentOutput(dialect(observe, Console(attached=False)), asked=False, merged=True)


class _PlainReader(TextOutput):
    lines = 0
    opened = False
    on_broken_event: Callable[[], None]

    def stdout(self, chunk: bytes) -> None:
        self.keep_stderr(chunk)


class _Capture:
    """An OpenCode server's `/event` or `/global/event` stream, which has one event on each `data:` line."""

    traits = STREAMING
    opened = True
    on_broken_event: Callable[[], None]

    def __init__(self, observe: seen.Observe) -> None:
        self.lines = 0
        self._observe = observe
        self._dialect = OpenCodeDialect(None, self._as_it_was)
        self._dated: object = None  # the last event that tells the time
        self._now = 0.0

    def stdout(self, chunk: bytes) -> None:
        for self.lines, line in enumerate(chunk.removesuffix(b"\n").split(b"\n"), self.lines + 1):  # noqa: B020
            if line.startswith(b"data:") and type(event := parse_json(line[5:])) is dict:
                event = object_at(event, "payload") if "payload" in event else event
                self._dated = event if event.get("type") == "message.updated" else self._dated
                self._dialect.event(event)
            elif line.startswith((b"data:{", b"data: {")):
                self.on_broken_event()

    def end(self, code: int | None) -> None:
        self._dialect.close()

    def _as_it_was(self, observation: seen.Observation) -> None:
        """A retry's `next` is a point in time, which makes a wait only beside the time that it was then."""
        match observation:
            case seen.FailureReported(payload=dict(notice)) if retry_at := number_at(notice, "next"):
                info = object_at(object_at(self._dated, "properties"), "info")
                now = max(self._now, number_at(object_at(info, "time"), "created") or 0)
                wait = max(retry_at - now, 0) / 1000 if now else None
                observation = observation._replace(payload={**notice, "next": None, "retry_after": wait})
                self._now = retry_at if observation.descendant is None else self._now
        self._observe(observation)
