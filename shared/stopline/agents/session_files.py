"""An agent's saved sessions: for `--state` to carry one elsewhere, and for a gateway after a crash."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class Place(NamedTuple):
    """Where and how the agent runs."""

    launcher: Sequence[str]  # up to and with the agent's own name, such as `npx opencode-ai`
    arguments: Sequence[str]
    directory: Path  # absolute
    environment: Mapping[str, str]  # holds HOME, and any variable that moves the agent's own folder
    scratch: Path  # a private folder that lasts as long as the run, for exports and imports


class SessionFiles(Protocol):
    """Says where a session's files are. The caller copies and masks them.

    Every method is called in a thread, may block, and may raise OSError.
    """

    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        """The session's files as they stand, by names of the agent's choice, such as relative paths.

        It is called about once a second while the agent works, and less often if it is slow.
        Of a `.jsonl` file that has only grown, only the new lines are copied.
        """

    def destination(self, session: str, name: str, place: Place) -> Path:
        """Where the file that `find` gave this name belongs here.

        The name comes from a folder that anyone may have edited: raise ValueError for one that `find`
        would not give, so that no settings file can be replaced this way.
        """

    def load(self, session: str, place: Place) -> None:
        """Called once the files are in place. Afterwards the agent can resume under the same id."""

    def active_since(self, since: float, place: Place) -> set[str]:
        """Every session that may have begun work from then on, in seconds since the epoch.

        Raise OSError if this command could work without leaving a trace here.
        """


def written_since(since: float, files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.stat().st_mtime >= since]
