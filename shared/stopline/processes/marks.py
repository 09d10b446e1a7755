"""The marks by which a command's descendants are known.

Agents run tools in other process groups, and daemons leave their session and their parent too. So a
command is started with a number that its descendants inherit twice over: in a variable of the environment
and, on Linux, in the soft `RLIMIT_LOCKS`. The kernel has not enforced that limit since 2.4, and it survives
`env -i` and a rewritten process title. The limit holds one mark; the variable also holds those of every
stopline around us.
"""

import itertools
import os
import resource
import sys
import threading
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

VARIABLE = "STOPLINE_TREE"
_RLIMIT_LOCKS = 10
_MARKS_PER_RUN = 1 << 22
_RUN_MODULUS = (1 << 40) - 87  # a prime, which folds a run's id into the rest of a 62-bit mark
_serials = itertools.count(os.getpid())
_marking = threading.Lock()


def marks_of_run(run: str) -> range:
    first = (int.from_bytes(run.encode()) % _RUN_MODULUS + 1) * _MARKS_PER_RUN
    return range(first, first + _MARKS_PER_RUN)


def new_mark(run: str) -> int:
    return marks_of_run(run)[next(_serials) % _MARKS_PER_RUN]


@contextmanager
def marking(mark: int, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Start a command inside this block, with the environment that it gives."""
    marks = f"{environment.get(VARIABLE, '')} {mark}".lstrip()
    with _marking:
        limit = _swap_limit(mark)
        try:
            yield {**environment, VARIABLE: marks}
        finally:
            if limit is not None:
                _swap_limit(limit)


def marks_in(environment: Mapping[str, str]) -> set[int]:
    return {int(word[:20]) for word in environment.get(VARIABLE, "").split() if word.isdecimal()}


def mark_in_limit(pid: int) -> int | None:
    if sys.platform == "linux":
        with suppress(OSError):
            limit = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
            return limit if limit >= _MARKS_PER_RUN else None
    return None


def nobody_has(mark: int, unrelated: Container[int]) -> bool:
    """A quick proof that a command left nothing behind; `False` means that a full search must tell.

    Processes with an `unrelated` mark in their limit are known to belong to our other commands.
    """
    if not _limit_takes_marks():
        return False
    try:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208
        for pid in pids:
            found = mark_in_limit(pid)
            if found == mark or (found and found not in unrelated and _may_be_nested(pid, mark)):
                return False
    except OSError:
        return False
    return True


def _may_be_nested(pid: int, mark: int) -> bool:
    gone_or_not_ours = (FileNotFoundError, ProcessLookupError, PermissionError)
    with suppress(*gone_or_not_ours):
        return b"%d" % mark in Path(f"/proc/{pid}/environ").read_bytes()
    return False


def _limit_takes_marks() -> bool:
    with suppress(OSError, ValueError):
        return sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
    return False


def _swap_limit(soft: int) -> int | None:
    """Set our own soft limit, for a child to inherit, and give the old one. `None` where we cannot."""
    if _limit_takes_marks():
        with suppress(OSError):
            old, hard = resource.getrlimit(_RLIMIT_LOCKS)
            resource.setrlimit(_RLIMIT_LOCKS, (soft, hard))
            return old
    return None
