"""An agent's stdout and stderr, cut into events and lines for its dialect, in bounded memory."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import orjson

from stopline import observations as seen
from stopline.dialects.command import Dialect, Form, without_colour
from stopline.dialects.text import TextOutput
from stopline.seam import Traits
from stopline.wires.wire import parse_json

if TYPE_CHECKING:
    from stopline.agents.long_line import LongLine

LINE_LIMIT = 2 << 20  # a longer line of stdout is kept on disk
REMARK_LIMIT = 1 << 14  # the rest of a longer line of stderr is not read
OBJECT_LIMIT = 16 << 20  # of one object printed over many lines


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
        self._remark = b""
        self.opened = False
        self.lines = 0

    @property
    def traits(self) -> Traits:
        return self._dialect.traits

    def stdout(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        if lines and (self._line or self._long or self._overlong):
            self._extend(lines.pop(0))
            self._end_line()
        self._read(lines)
        self._extend(rest)
        if not self.opened:
            self._plain.keep(chunk)
            if not self._asked:
                self._dialect.progress()
        self._dialect.flush()

    def stderr(self, chunk: bytes) -> None:
        self._plain.keep_stderr(chunk)
        *lines, rest = (self._remark + chunk).split(b"\n")
        self._remark = rest[:REMARK_LIMIT]
        for line in lines:
            self._remark_on(line)

    def _remark_on(self, line: bytes) -> None:
        self._dialect.remark(without_colour(line[:REMARK_LIMIT].decode(errors="replace")).rstrip())

    def _read(self, lines: list[bytes]) -> None:
        loads, event = orjson.loads, self._dialect.event
        for self.lines, line in enumerate(lines, self.lines + 1):  # noqa: B020
            if self.opened and line[:2] == b'{"' and self._object is None:
                try:
                    value = loads(line)
                except orjson.JSONDecodeError:
                    self._other(line)
                else:
                    event(value, (line,))
            else:
                self._other(line)

    def _other(self, line: bytes) -> None:
        """Any line but a sound event in a stream that is already open."""
        if self._object is not None or line.rstrip() == b"{":
            self._gather(line)
        elif not (line.startswith((b"{", b"[{")) and self._take(parse_json(line), (line,))):
            if self._merged:
                self._remark_on(line)
            elif self._dialect.form is Form.TEXT and line.strip():  # the bare agent would print it too
                self._dialect.printout.hold(line + b"\n")

    def end(self, code: int | None, *, stopped: bool = False) -> None:
        """`code` is `None` if the agent was stopped, or if a saved log does not give it."""
        if self._line or self._long:
            self._end_line()
        if self._remark:
            self.stderr(b"\n")
        if self.opened:
            self._dialect.end(code)
        elif not stopped:
            self._end_plain(code)
        self._dialect.flush()

    def _end_plain(self, code: int | None) -> None:
        output = self._plain.text
        stated = output.strip() or None
        if failure := self._dialect.plain_failure(without_colour(output), code):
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
                self._dialect.progress()
            finally:
                long.close()
        elif not overlong:
            self._read([line])

    def _gather(self, line: bytes) -> None:
        """Gemini CLI prints its object over many lines, and so does `jq`."""
        if line[:1] not in b" \t}\r" or len(self._object or b"") > OBJECT_LIMIT:
            self._object = None
            if line.rstrip() != b"{":
                self._other(line)
                return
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
