"""Errors as people paste them: a response from `curl -i`, a traceback, or lines of a JSON log."""

import builtins
from collections.abc import Mapping

from stopline.json_values import Object, parse_json
from stopline.patterns import compiled
from stopline.rule import exceptions, texts, waits
from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.verdict import Verdict

_RESPONSE_HEAD = r"HTTP/[\d.]+ (\d{3})[^\n{]*+((?:\n:?[\w-]++:[^\n]*+)*+)(?:\n\s*|\Z)"
_PYTHON_FRAME = r'File "[^"\n]{1,500}", line \d'
_PYTHON_EXCEPTION = r"((?:[\w<>]++\.)*+)(_?[A-Z]\w*+|gaierror|timeout)(?::\s*+(.*)|\s*$)"
_JAVASCRIPT_FRAME = r"(?m)^[ \t]{1,40}at (?:[^\n]{1,500}:\d+:\d+|[^\n]{0,200}\((?:<anonymous>|native))\)?$"
_DIRECT_CAUSE = "The above exception was the direct cause of the following exception:"
_MOST_CAUSES = 4
_MOST_LINES = 2000  # read from the end of a log, or after a traceback's last frame

_LEVEL_FIELDS = ("level", "levelname", "severity", "log.level", "lvl", "@l")
_MESSAGE_FIELDS = ("message", "msg", "event", "text", "textPayload", "@m")
_ERROR_FIELDS = ("error", "err", "exception", "exc_info", "exc", "error.message", "@x")
_STATUS_FIELDS = ("status", "status_code", "statusCode", "http_status")
_RESPONSE_FIELDS = (*_STATUS_FIELDS, "headers", "body", "response")
_ERROR_LEVEL = r"(?i)err|crit|fatal|panic|alert|emerg|[56]0$"  # pino counts its levels


def classify_pasted(
    pasted: object,
    *,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    now: float | None = None,
) -> Verdict:
    """The verdict on a payload, or on text that holds one. `status` and `headers` beat those in the text."""
    named = {name.lower(): value for name, value in (headers or {}).items()}
    if isinstance(pasted, str):
        text = texts.shortened(pasted).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").strip()
        # `curl -i` prints a head for a proxy and for each redirect too; the last is the response's own.
        head, start = None, 0
        while found := compiled(_RESPONSE_HEAD).match(text, start):
            head, start = found, found.end()
        if head:
            status, named = status or int(head[1]), dict(map(split_header, head[2].splitlines())) | named
        pasted = text[start:] if head else _error_in_log(_json_values(text)) or _exception(text)
    else:
        pasted = _error_in_log(pasted) or pasted
    return classify_provider_failure(
        terminal_signal_from_payload(pasted, status=status, headers=named, now=now)
    )


def split_header(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    return name.strip().lower(), value.strip()


def _exception(text: str) -> object:
    """A stack trace without its frames, whose source lines may say anything. Other text stays as it is."""
    exception: Object | None = None
    for traceback in text.rsplit(_DIRECT_CAUSE, _MOST_CAUSES):
        if found := _last_python_exception(traceback):
            exception = found | {"cause": exception}
    return exception or compiled(_JAVASCRIPT_FRAME).sub("", text)


def _last_python_exception(text: str) -> Object | None:
    frame = max((found.start() for found in compiled(_PYTHON_FRAME).finditer(text)), default=None)
    if frame is None:
        return None
    # A CI log's timestamps, a container's name and an exception group's bars all stand left of the frames.
    margin = max(0, frame - text.rfind("\n", 0, frame) - len("\n  "))
    lines = [line[margin:] for line in text[frame:].split("\n", _MOST_LINES)[1:]]
    for number, line in enumerate(lines):
        if found := compiled(_PYTHON_EXCEPTION).match(line):
            module, name, first_line = found.groups("")
            builtin = None if module else getattr(builtins, name, None)
            names = exceptions.class_names(builtin) if isinstance(builtin, type) else [name]
            message = _paragraph([first_line, *lines[number + 1 :]]) or name
            return {"message": message, "errors": [{"name": name} for name in names]}
    return {"message": "a traceback that ends before its exception"}


def _paragraph(lines: list[str]) -> str:
    """The lines up to a blank one or a rule, unless a body's braces are still open there."""
    open_braces = 0
    for number, line in enumerate(lines):
        if number and open_braces <= 0 and not line.strip(" -+"):
            return "\n".join(lines[:number]).strip()
        open_braces += line.count("{") - line.count("}")
    return "\n".join(lines).strip()


def _json_values(text: str) -> object:
    """The text as JSON, or else the JSON on each of its lines."""
    if (whole := _parse(text)) is not None:
        return whole
    if compiled(_PYTHON_FRAME).search(text):  # a plain traceback, since JSON would escape its quotes
        return None
    return [_parse(line[line.find("{") :]) for line in text.rsplit("\n", _MOST_LINES) if "{" in line]


def _error_in_log(values: object) -> object:
    """What the last record that tells of an error says. None if these are no records of a log."""
    values = values[::-1] if isinstance(values, list) else [values]
    records = [value for value in values if isinstance(value, dict) and _level(value)]
    errors = (record for record in records if compiled(_ERROR_LEVEL).match(_level(record)))
    with_cause = (record for record in records if any(map(record.get, _ERROR_FIELDS)))
    record = next(errors, None) or next(with_cause, None) or next(iter(records), None)
    return record and _error_in_record(record)


def _parse(text: str) -> object:
    return parse_json(text.encode(errors="replace")) if text.startswith(("{", "[")) else None


def _level(record: Object) -> str:
    levels = (record.get(name) for name in _LEVEL_FIELDS)
    return next((str(level) for level in levels if isinstance(level, str | int)), "")


def _error_in_record(record: Object) -> object:
    """Only what tells of the error: a logger's name or a request's path is no evidence."""
    nested = (value for field in record.values() if isinstance(field, dict) for value in field.values())
    for value in (*record.values(), *nested):
        if isinstance(value, str) and compiled(_PYTHON_FRAME).search(text := texts.shortened(value)):
            return _exception(text)
    told = [record[name] for name in (*_ERROR_FIELDS, *_MESSAGE_FIELDS) if record.get(name)]
    kept = {name: record[name] for name in (*_RESPONSE_FIELDS, "code", "retry_after") if name in record}
    return _error_part(kept | {"errors": [_error_part(part) for part in told]})


def _error_part(part: object) -> object:
    if isinstance(part, dict):  # loggers often write a status as text
        numbers = {name: waits.number(part.get(name)) for name in _STATUS_FIELDS}
        return part | {name: int(number) for name, number in numbers.items() if number}
    return _exception(texts.shortened(part)) if isinstance(part, str) else part
