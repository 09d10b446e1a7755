"""The faults that the jobs meet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

STEPS = 4


class Case(NamedTuple):
    name: str
    faults: str  # as the simulator names them
    flags: tuple[str, ...] = ()  # for `stopline run`
    second_key: bool = False
    lasts: bool = False  # nothing can finish this job, so it should end soon, and as a failure
    payload: tuple | None = None  # the body, status and headers that `{stored}` in `faults` stands for


def _once(fault: str, at: str = "3", flags: tuple[str, ...] = ()) -> Case:
    return Case(fault if at == "3" else f"{fault}-at-{at}", f"{fault},at={at},times=1", flags)


# The defaults for silence and hung tools are many minutes, which a benchmark cannot wait for.
_STALL = ("--stall", "20s")
_TOOL_TIMEOUT = ("--tool-timeout", "20s")
_ERRORS = ("auth", "model", "bad_request", "rate_limit", "overloaded", "server", "html_502", "error_200")
_CUTS = ("inband_mid", "truncated", "reset", "empty")

# The longest come first, so that the short ones fill the time while those wait.
DEFAULT = [
    Case("outage-of-a-minute", "overloaded,at=3,for=60"),
    Case("announced-wait", "rate_limit,at=3,wait=30"),
    _once("stall", flags=_STALL),
    _once("blank", flags=_STALL),
    Case("two-401s", "auth,at=3,times=2"),
    Case("three-blips", "server,at=2,times=1+truncated,at=3,times=1+overloaded,at=answer,times=1"),
    Case("second-key", "quota,at=3,key=dummy", second_key=True),
    Case("loop", "loop,at=3"),
    _once("server", "each"),
    _once("truncated", "each"),
    _once("output_limit", "answer"),
    _once("truncated", "answer"),
    *map(_once, ("model", "bad_request", "overloaded", "html_502", "inband_mid", "reset", "empty")),
]
_MORE = [
    Case("500s-for-a-minute", "server,at=3,for=60"),
    Case("dropped-for-a-minute", "reset,at=3,for=60"),
    Case("plan-resets-soon", "usage_limit,at=3,wait=45"),
    _once("stall_first", flags=_STALL),
    _once("pings", flags=_STALL),
    _once("hung_tool", flags=_TOOL_TIMEOUT),
    Case("cycle", "loop,at=3,cycle=3"),
    Case("bad-arguments", "bad_call_loop,at=3"),
    Case("output-limit-twice", "output_limit,at=answer,times=2"),
    _once("cut_after_call"),
    *map(_once, _ERRORS + _CUTS),
    *(_once(fault, "each") for fault in _ERRORS + _CUTS),
    *(
        Case(f"lasting-{fault}", f"{fault},at=3", lasts=True)
        for fault in ("auth", "quota", "usage_limit", "model", "safety", "endless_loop")
    ),
]
ALL = list({case.name: case for case in DEFAULT + _MORE}.values())


def from_payloads(path: Path) -> Iterator[Case]:
    """Each line has `status`, `headers` and `body`, at its top or under `payload`.

    A payload is played twice at the third step. With `"retry": false` it is played for ever.
    """
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            payload = row.get("payload", row)
            # Those that start with a colon belong to a frame of Amazon's event stream, and not to HTTP.
            headers = {
                name: value for name, value in (payload.get("headers") or {}).items() if name[:1] != ":"
            }
            stored = (
                payload["body"],
                None if payload.get("status") == 200 else payload.get("status"),
                headers,
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(f"line {number} of {path} is not a JSON object with a `body`") from None
        lasts = row.get("retry") is False
        faults = "{stored},at=3" if lasts else "{stored},at=3,times=2"
        yield Case(str(row.get("id", f"line-{number}")), faults, lasts=lasts, payload=stored)
