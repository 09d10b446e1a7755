"""An agent's stdout and stderr, cut into events and lines for its dialect, in bounded memory."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import orjson

from stopline.agents.command_line import Form
from stopline.agents.dialect import Dialect, without_colour
from stopline.agents.plain_output import TextOutput
from stopline.json_values import parse_json
from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.runs import observations as seen
from stopline.runs.seam import Traits
from stopline.verdict import Kind

if TYPE_CHECKING:
    from stopline.agents.long_line import LongLine

LINE_LIMIT = 2 << 20  # a longer line of stdout is kept on disk
STDERR_LINE_LIMIT = 1 << 14  # the rest of a longer line of stderr is not read
OBJECT_LIMIT = 16 << 20  # of one object printed over many lines
JSON_STARTS = (b"{", b"[{")
EVENT_START = b'{"type":'


class AgentOutput:
    """With `asked`, we put the agent on its event stream. Otherwise we read whatever comes.

    `merged` is for a saved log, where any line that is no event may have been stderr.
    """

    def __init__(self, dialect: Dialect, *, asked: bool, merged: bool = False) -> None:
        self._dialect = dialect
        self._asked = asked
        self._merged = merged
        self._plain = TextOutput(dialect.say)
        self._line = bytearray()
        self._long: LongLine | None = None
        self._overlong = False  # in a long line that is not being read
        self._object: bytearray | None = None
        self._stderr_rest = b""
        self.opened = False
        self.lines = 0
        self.on_broken_event: Callable[[], None] = lambda: None  # `lines` then numbers it

    @property
    def traits(self) -> Traits:
        return self._dialect.traits

    def stdout(self, chunk: bytes) -> None:
        start, end = 0, chunk.rfind(b"\n") + 1
        if end and (self._line or self._long or self._overlong):
            start = chunk.index(b"\n") + 1
            self._extend(chunk[: start - 1])
            self._end_line()
        if start < end:
            self._read(chunk[start : end - 1])
        self._extend(chunk[end:])
        if not self.opened:
            self._plain.keep(chunk)
            if not self._asked:
                self._dialect.progress()
        self._dialect.flush()

    def stderr(self, chunk: bytes) -> None:
        self._plain.keep_stderr(chunk)
        lines, ended, rest = (self._stderr_rest + chunk).rpartition(b"\n")
        self._stderr_rest = rest[:STDERR_LINE_LIMIT]
        if ended and self._dialect.wants_stderr(lines):
            for line in lines.split(b"\n"):
                self._stderr_line(line)

    def _stderr_line(self, line: bytes) -> None:
        self._dialect.stderr_line(without_colour(line[:STDERR_LINE_LIMIT].decode(errors="replace")).rstrip())

    def _read(self, lines: bytes) -> None:
        """Whole lines, without the last one's end."""
        json = lines.startswith(JSON_STARTS) or any(b"\n" + start in lines for start in JSON_STARTS)
        if not json and self._object is None:
            self._prose(lines)
            return
        loads, event = orjson.loads, self._dialect.event
        prose: list[bytes] = []
        for line in lines.split(b"\n"):
            sound = line[:2] == b'{"'
            if not sound and self._object is None and not line.startswith(JSON_STARTS):
                prose.append(line)
                continue
            if prose:
                self._prose(b"\n".join(prose))
                prose.clear()
            if sound and self.opened and self._object is None:
                try:
                    value = loads(line)
                except orjson.JSONDecodeError:
                    pass
                else:
                    self.lines += 1
                    event(value, (line,))
                    continue
            self._other(line)
        if prose:
            self._prose(b"\n".join(prose))

    def _other(self, line: bytes) -> None:
        """A line that may be JSON or part of some, and is no sound event in a stream already open."""
        if self._object is not None and (line[:1] not in b" \t}\r" or len(self._object) > OBJECT_LIMIT):
            self._object = None
        self.lines += 1
        if self._object is not None or line.rstrip() == b"{":
            self._gather(line)
        elif not (line.startswith(JSON_STARTS) and self._take(parse_json(line), (line,))):
            if line.startswith((b'{"', b'[{"')) and parse_json(line) is None:
                self.on_broken_event()
            self.lines -= 1
            self._prose(line)

    def _prose(self, lines: bytes) -> None:
        if self._merged and self._dialect.wants_stderr(lines):
            for line in lines.split(b"\n"):
                self.lines += 1
                self._stderr_line(line)
            return
        self.lines += lines.count(b"\n") + 1
        if (self._asked or self.opened) and not self._merged and EVENT_START in lines:
            lines = b"\n".join(map(self._without_event, lines.split(b"\n")))
        if self._dialect.form is Form.TEXT and lines.strip():  # the bare agent would print them too
            self._dialect.printout.hold(lines + b"\n")

    def _without_event(self, line: bytes) -> bytes:
        """An event can follow a terminal's control code, or a line that another program left open."""
        before, start, rest = line.partition(EVENT_START)
        taken = start and self._take(parse_json(start + rest), (start + rest,))
        return before if taken or not before else line  # half an event is no part of the answer

    def end(self, code: int | None, *, stopped: bool = False) -> None:
        """`code` is `None` if the agent was stopped, or if a saved log does not give it."""
        if self._line or self._long:
            self._end_line()
        if self._stderr_rest:
            self.stderr(b"\n")
        if self.opened:
            self._dialect.end(code)
        elif not stopped:
            self._end_plain(code)
        self._dialect.flush()

    def _end_plain(self, code: int | None) -> None:
        output = self._plain.text
        stated = output.strip() or None
        failure = self._dialect.plain_failure(without_colour(output), code)
        # A wrapper's other commands print `ERROR:` lines too, and one that means nothing leaves it its code.
        if failure and not (code and _means_nothing(failure)):
            self._dialect.say(failure)
            self._dialect.say(seen.TurnFailed(stated=stated))
        elif code or not self._asked:
            self._plain.end(code)
        else:
            self._dialect.say(seen.TurnFailed("the agent printed none of its events", stated))

    def _extend(self, piece: bytes) -> None:
        if self._overlong:
            return
        if not self._long and len(self._line) + len(piece) <= LINE_LIMIT:
            self._line += piece
        else:
            piece, self._line = bytes(self._line + piece), bytearray()
            if self._long or piece.startswith((b'{"', b"[{")):
                self._spill(piece)
            else:
                self._overlong = True

    def _spill(self, piece: bytes) -> None:
        from stopline.agents.long_line import LongLine

        try:
            self._long = self._long or LongLine()
            self._long.feed(piece)
        except OSError:  # with no room for it, the line is passed over, and the run goes on
            if self._long:
                self._long.close()
            self._long, self._overlong = None, True

    def _end_line(self) -> None:
        line, long, overlong = bytes(self._line), self._long, self._overlong
        self._line, self._long, self._overlong = bytearray(), None, False
        self.lines += bool(long or overlong)
        if long:
            try:
                self._take(long.parse(), long)
            except (ValueError, RecursionError):
                self.on_broken_event()
                self._dialect.progress()
            finally:
                long.close()
        elif not overlong:
            self._read(line)

    def _gather(self, line: bytes) -> None:
        """Gemini CLI prints its object over many lines, and so does `jq`."""
        self._object = gathered = self._object or bytearray()
        gathered += line
        if line.startswith(b"}"):
            self._object = None
            self._take(parse_json(bytes(gathered)), (bytes(gathered),))

    def _take(self, value: Any, line: Iterable[bytes]) -> bool:
        events = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        if not events or not (self.opened or self._asked or any(map(self._dialect.opens, events))):
            return False
        self.opened = True
        for event in events:
            self._dialect.event(event, line)
        return True


def _means_nothing(failure: seen.FailureReported) -> bool:
    signal = terminal_signal_from_payload(failure.payload, status=failure.status)
    return classify_provider_failure(signal).kind is Kind.UNKNOWN
