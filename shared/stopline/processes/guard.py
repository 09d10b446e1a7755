"""Ends our commands if we are killed outright.

One shell, in a session of its own, reads a pipe that only we can write. When the pipe closes, it kills the
commands that it was told of, and then has Python look for their descendants and remove our temporary files.
A shell starts in about a millisecond, so a healthy run pays nothing for a second interpreter.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

TREE_PREFIX = "TREE_"
PATH_MARK = "path"  # with a path in hexadecimal after it, it stands where a tree's mark would
# Each line is `MARK TARGET` to guard a tree, or `MARK` to release it. The shell ignores the signals that
# ask everything to stop, since a SIGKILL may follow for us alone.
_SCRIPT = f"""
trap '' HUP INT QUIT TERM
marks=' '
while read -r mark target; do
  if [ -n "$target" ]; then
    case $marks in *" $mark "*) ;; *) marks="$marks$mark " ;; esac
    export "{TREE_PREFIX}$mark=$target"
  else
    case $marks in *" $mark "*) marks="${{marks%% $mark *}} ${{marks#* $mark }}" ;; esac
    unset "{TREE_PREFIX}$mark"
  fi
done
[ "$marks" != ' ' ] || exit 0
for mark in $marks; do
  eval "target=\\${TREE_PREFIX}$mark"
  [ "$target" = none ] || kill -s KILL -- "$target"
done
exec "$PYTHON" -P -m "$MODULE"
"""


class Guard:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shell: subprocess.Popen[bytes] | None = None
        self._targets: dict[int | str, str] = {}

    def __contains__(self, mark: object) -> bool:
        return mark in self._targets

    def protect(self, mark: int | str, target: int | None = None) -> None:
        """`target` is a pid, or a group's id negated, to kill before the search for the marked begins."""
        with self._lock:
            self._targets[mark] = str(target or "none")
            self._send(f"{mark} {self._targets[mark]}\n")

    def release(self, mark: int | str) -> None:
        with self._lock, suppress(OSError):
            if self._targets.pop(mark, None) and self._targets:
                self._send(f"{mark}\n")
            elif not self._targets:  # a program that runs no agent has no child of ours
                self._dismiss()

    def protect_path(self, path: os.PathLike[str]) -> None:
        with suppress(OSError):  # then no command can be started either
            self.protect(PATH_MARK + os.fsencode(path).hex())

    def release_path(self, path: os.PathLike[str]) -> None:
        self.release(PATH_MARK + os.fsencode(path).hex())

    def forget(self) -> None:
        """In a forked child, whose copy of the pipe would hide its parent's death."""
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()
            self._shell.poll()
        self._lock, self._shell, self._targets = threading.Lock(), None, {}

    def _dismiss(self) -> None:
        if shell := self._shell:
            self._shell = None
            with shell:
                shell.kill()

    def _send(self, line: str) -> None:
        if self._shell and self._shell.stdin:
            with suppress(BrokenPipeError):
                if self._shell.stdin.write(line.encode()):
                    return
            self._dismiss()  # it has died, or has stopped reading
        self._shell = shell = _start_shell()
        if shell.stdin:
            shell.stdin.write("".join(f"{mark} {to}\n" for mark, to in self._targets.items()).encode())
            os.set_blocking(shell.stdin.fileno(), False)


def _start_shell() -> "subprocess.Popen[bytes]":
    # Our name stays off its command line, where a `pkill -f stopline` would find it.
    environment = {
        "PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "MODULE": "stopline.processes.ending",
    }
    for name in ("LD_LIBRARY_PATH", "PYTHONHOME"):
        if name in os.environ and not (name == "PYTHONHOME" and sys.flags.ignore_environment):
            environment[name] = os.environ[name]
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=environment,
        start_new_session=True,
    )


GUARD = Guard()
os.register_at_fork(after_in_child=GUARD.forget)
