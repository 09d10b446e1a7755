"""What a command has saved of its sessions on this machine."""

from pathlib import Path

from stopline.agents.command import Invocation
from stopline.agents.session_files import Place
from stopline.processes.temporary import temporary_folder


def place_of(found: Invocation, scratch: Path) -> Place:
    launcher, arguments, directory, *_ = found.command
    return Place(launcher, arguments, Path(directory or ".").absolute(), found.command.variables, scratch)


def session_is_here(session: str, found: Invocation) -> bool:
    """It blocks, and may raise OSError."""
    if not (found.line and found.spec.session_files):
        return False
    with temporary_folder() as scratch:
        return bool(found.spec.session_files.find(session, place_of(found, scratch)))


def sessions_active_since(since: float, found: Invocation) -> set[str]:
    """It blocks, and raises OSError if the command could have worked without saving a session."""
    if not (found.line and found.line.resumable and found.spec.session_files):
        raise OSError("the command keeps no sessions")
    with temporary_folder() as scratch:
        return found.spec.session_files.active_since(since, place_of(found, scratch))
