"""Tells whether a working tree is as a run left it, by content, so that a copy on another machine is."""

import os
import stat
import subprocess
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from stopline.redaction import Redactor
from stopline.runs.advice import one_line

MAX_FILES = 5000
MAX_NAMED = 20
SAMPLE = 1 << 20  # of a larger file, only the size and the start count
_COMMIT, _ANY = "/commit", "*"  # no relative path starts with a slash
_SKIPPED = ("node_modules", "__pycache__")


class WorkingTree:
    """In a git repository it looks at the commit and at what differs from it; elsewhere, at the files."""

    def __init__(self, directory: Path, ignored: Collection[Path], redactor: Redactor) -> None:
        self._directory, self._redactor = directory.resolve(), redactor
        self._ignored = {path.resolve() for path in ignored}
        self._known: dict[Path, tuple[tuple[int, int], str]] = {}
        self._our_output = set()
        for descriptor in (1, 2):
            with suppress(OSError):
                self._our_output.add(os.fstat(descriptor)[1:3])

    def fingerprint(self) -> dict[str, str]:
        """Blocks."""
        root, commit, paths = self._from_git() or (self._directory, "", self._walk())
        found = {_COMMIT: commit}
        for path in islice(paths, MAX_FILES):
            if self._ignored.isdisjoint((path, *path.parents)):
                name = self._redactor.mask_known(str(path.relative_to(root)))
                found[name] = self._digest(path)
        return found

    def _from_git(self) -> tuple[Path, str, Iterator[Path]] | None:
        if not (top := self._git("rev-parse", "--show-toplevel")):
            return None
        status = self._git("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        if status is None:
            return None
        root, commit = Path(top.removesuffix("\n")), self._git("rev-parse", "--verify", "--quiet", "HEAD")
        return root, (commit or "").strip(), (root / entry[3:] for entry in status.split("\0") if entry)

    def _git(self, *arguments: str) -> str | None:
        # The agent's own git commands must find no lock of ours, and no watcher may be left running.
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                command,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=30,
                check=True,
                start_new_session=True,
            )
            return os.fsdecode(done.stdout)
        return None

    def _walk(self) -> Iterator[Path]:
        for parent, folders, files in islice(os.walk(self._directory), MAX_FILES):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
            yield from (Path(parent, name) for name in sorted(files))

    def _digest(self, path: Path) -> str:
        try:
            status = path.lstat()
            if status[1:3] in self._our_output:
                return _ANY
            if not stat.S_ISREG(status.st_mode):
                return "other"
            version = status.st_size, status.st_ctime_ns
            if path not in self._known or self._known[path][0] != version:
                with path.open("rb") as file:
                    self._known[path] = version, f"{status.st_size}:{zlib.crc32(file.read(SAMPLE)):x}"
            return self._known[path][1]
        except OSError:
            return "missing"


def note_on_changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """What to tell the agent, which is nothing if the tree is as it was."""
    pairs = {name: (before.get(name), now.get(name)) for name in sorted({*before, *now})}
    changed = [name for name, (old, new) in pairs.items() if old != new and _ANY not in (old, new)]
    if not before or not changed:
        return ""
    sentences = ["The working tree has changed since you stopped, so some of your work may be missing."]
    if _COMMIT in changed:
        changed.remove(_COMMIT)
        sentences.append("It is at another commit.")
    if changed:
        more = f", and {len(changed) - MAX_NAMED} more" if len(changed) > MAX_NAMED else ""
        sentences.append(f"These files differ: {', '.join(map(one_line, changed[:MAX_NAMED]))}{more}.")
    return " ".join([*sentences, "Check what is in place, and redo only what is missing."])
