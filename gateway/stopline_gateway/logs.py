"""Logs: one redacted JSON object a line, on stderr."""

import contextlib
import logging
import os
import queue
import threading
from collections.abc import Iterator
from datetime import UTC, datetime

from stopline.redaction import Redactor
from stopline.runs.events import EventType, RunEvent
from stopline_gateway.contract import to_json

log = logging.getLogger("stopline.gateway")

_WAITING_LINES = 10_000
_LOGGED = {EventType.RUN_QUEUED, EventType.VERDICT, EventType.ATTEMPT_ENDED, EventType.RUN_ENDED}


def fields(**values: object) -> dict[str, object]:
    """For a log call's `extra`."""
    return {"fields": values}


def log_event(event: object) -> None:
    if not isinstance(event, RunEvent) or event.type not in _LOGGED:
        return
    record, failure, decision = event.record, event.failure, event.decision
    if record and event.type is EventType.ATTEMPT_ENDED:
        failure, decision = record.attempts[-1].failure, record.attempts[-1].decision
        if not failure:
            return
    elif record:
        failure = record.failure
    about = fields(
        run=event.run,
        agent=record and record.agent,
        state=record and record.state,
        attempt=event.attempt,
        decision=decision,
        label=failure and failure.label,
        detail=failure and failure.detail,
    )
    log.log(logging.WARNING if failure else logging.INFO, event.type, extra=about)


@contextlib.contextmanager
def json_logs(redactor: Redactor) -> Iterator[None]:
    handler = _JsonLines(redactor)
    logging.getLogger().addHandler(handler)
    logging.getLogger("stopline").setLevel(logging.INFO)
    # It logs a traceback when it tidies up a lost connection, and the journal reports that outage itself.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        handler.finish()


class _JsonLines(logging.Handler):
    """Writes from a thread and drops what it cannot hold, so a stuck log reader never stalls a run."""

    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self._redactor = redactor
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": self._redactor.redact(record.getMessage()),
        }
        line |= {name: value for name, value in getattr(record, "fields", {}).items() if value is not None}
        if record.exc_info and (error := record.exc_info[1]):
            # aiohttp quotes the bytes of a malformed request, and those may hold a caller's key.
            quotes_request = type(error).__module__ == "aiohttp.http_exceptions"
            text = (
                type(error).__name__
                if quotes_request
                else logging.Formatter().formatException(record.exc_info)
            )
            line["exception"] = self._redactor.redact(text)
        self._put(to_json(line) + b"\n")

    def finish(self) -> None:
        self._put(b"")
        self._thread.join(timeout=1)

    def _put(self, line: bytes) -> None:
        if self._lines.qsize() < _WAITING_LINES:
            self._lines.put(line)

    def _write(self) -> None:
        lines = [b"\n"]
        while all(lines):  # an empty one is the sign to finish
            lines = [self._lines.get() for _ in range(max(1, self._lines.qsize()))]
            unwritten = memoryview(b"".join(lines))
            with contextlib.suppress(OSError):
                while unwritten:
                    unwritten = unwritten[os.write(2, unwritten) :]
