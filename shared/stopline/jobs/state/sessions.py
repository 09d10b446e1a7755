"""The session of each of a run's agents, in the state folder. All of it blocks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from stopline.agents.command import Invocation
from stopline.agents.sessions import place_of
from stopline.jobs.state.copies import SessionCopies
from stopline.jobs.state.saved import DamagedError, SavedSession, SessionCopy
from stopline.redaction import Redactor
from stopline.runs.record import Record


class SavedSessions:
    def __init__(
        self,
        agents: Mapping[str | None, Invocation | None],
        folder: Path,
        scratch: Path,
        redactor: Redactor,
    ) -> None:
        """`agents` has the run's own under `None`, and its fallbacks by name. A server has no command."""
        self._folder, self._redactor = folder, redactor
        self._servers = {agent for agent, found in agents.items() if not found}
        self._files = {
            agent: (found.spec.session_files, place_of(found, scratch))
            for agent, found in agents.items()
            if found and found.spec.session_files and found.line and found.line.resumable
        }
        self._saved: dict[str | None, SavedSession] = {}
        self._copies: dict[str | None, SessionCopies] = {}

    def put_back(self, sessions: Sequence[SavedSession]) -> dict[str | None, str]:
        """Gives those that can now be resumed, by agent. If one is damaged, none is put back."""
        self._saved = {session.agent: session for session in sessions}
        with_files = [session for session in sessions if session.agent in self._files and session.copies]
        destinations = [self._checked_destinations(session) for session in with_files]
        for session, paths in zip(with_files, destinations, strict=True):
            for copy, path in zip(session.copies, paths, strict=True):
                self._copies_of(session.agent).put_back(copy, path)
            files, place = self._files[session.agent]
            files.load(session.id, place)
        return {each.agent: each.id for each in sessions if each in with_files or each.agent in self._servers}

    def update(self, record: Record) -> tuple[SavedSession, ...]:
        """An agent that this run has not used keeps the session that an earlier run left."""
        latest = {a.changed.agent if a.changed else None: a.session for a in record.attempts if a.session}
        for agent, session in latest.items():
            if agent in self._saved and self._saved[agent].id != session:
                self._copies.pop(agent, None)
            copies: tuple[SessionCopy, ...] = ()
            if agent in self._files:
                files, place = self._files[agent]
                copies = self._copies_of(agent).update(files.find(session, place))
            self._saved[agent] = SavedSession(agent, session, copies)
        return tuple(self._saved.values())

    def _checked_destinations(self, session: SavedSession) -> list[Path]:
        files, place = self._files[session.agent]
        try:
            paths = [files.destination(session.id, copy.name, place) for copy in session.copies]
        except ValueError:
            raise DamagedError("it names a file that is no part of a session") from None
        for copy in session.copies:
            self._copies_of(session.agent).check(copy)
        return paths

    def _copies_of(self, agent: str | None) -> SessionCopies:
        return self._copies.setdefault(agent, SessionCopies(self._folder, self._redactor))
