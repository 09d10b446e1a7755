"""Carrying a session to another machine, in the format of `opencode export` (checked against 1.19.5)."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from stopline.agents.opencode.command_line import OpenCodeCommandLine
from stopline.agents.session_files import Place
from stopline.agents.settings import home_of
from stopline.json_values import Object

if TYPE_CHECKING:
    from sqlite3 import Connection

NAME = "session.jsonl"
COMMAND_SECONDS = 180
SETTLED_MS = 100  # a row that changed just now may change again under the same time

Row: TypeAlias = tuple[str, Object | None]  # a deleted one is `None`


class OpenCodeSessionFiles:
    """The session is kept as a log of `[ID, ROW]` lines, so that a step costs only what it changed."""

    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        """`opencode export` takes seconds, in which more tools run, so we read the database if we can."""
        import sqlite3

        log, index = place.scratch / f"{session}.jsonl", place.scratch / f"{session}.index"
        logged = json.loads(index.read_bytes()) if index.exists() else {}
        index.unlink(missing_ok=True)  # if this fails halfway, the next call starts the log again
        try:
            with contextlib.closing(_connect(_database(place))) as database:
                database.row_factory = sqlite3.Row
                _write(log, "a" if logged else "w", _changes(database, session, logged))
            draft = index.with_suffix(".draft")
            draft.write_text(json.dumps(logged))
            draft.replace(index)
        except (sqlite3.Error, LookupError, ValueError):  # another release channel, or another schema
            _write(log, "w", _exported(session, place))
        return {NAME: log}

    def destination(self, session: str, name: str, place: Place) -> Path:
        if name != NAME:
            raise ValueError(f"{name!r} is not a file of an OpenCode session")
        return place.scratch / NAME

    def load(self, session: str, place: Place) -> None:
        try:
            with (place.scratch / NAME).open("rb") as log:
                export = _as_export(session, dict(map(json.loads, log)))
        except (ValueError, LookupError, TypeError):
            raise OSError("the saved file is not an OpenCode session") from None
        (file := place.scratch / "import.json").write_text(json.dumps(export))
        _run(place, "import", str(file))

    def active_since(self, since: float, place: Place) -> set[str]:
        import sqlite3

        own = _database(place)
        elsewhere = OpenCodeCommandLine(place.arguments).options.has("--attach") or own.name == ":memory:"
        if elsewhere or (own.with_name("storage").exists() and not own.exists()):
            raise OSError("OpenCode's sessions are not in a database here")
        try:
            files = {*own.parent.glob(own.name), *own.parent.glob("opencode*.db")}  # one for each channel
            return {session for file in files for session in _sessions_with_messages(file, since)}
        except sqlite3.Error as error:
            raise OSError(f"cannot read OpenCode's database: {error}") from None


def _sessions_with_messages(file: Path, since: float) -> list[str]:
    with contextlib.closing(_connect(file)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'session'").fetchone():
            return []  # it was killed while it made its tables
        query = "SELECT DISTINCT session_id FROM message WHERE time_updated >= ?"
        return [session for (session,) in database.execute(query, [since * 1000])]


def _connect(file: Path) -> "Connection":
    import sqlite3

    return sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)


def _database(place: Place) -> Path:
    variables = place.environment
    data = variables.get("XDG_DATA_HOME") or Path(home_of(variables), ".local/share")
    return Path(place.directory, data, "opencode", variables.get("OPENCODE_DB") or "opencode.db")


def _write(log: Path, mode: str, rows: Iterable[Row]) -> None:
    with log.open(mode) as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _changes(database: "Connection", session: str, logged: dict[str, int | None]) -> Iterator[Row]:
    """`logged` says which version of each row the log has, and is brought up to date."""
    settled = time.time() * 1000 - SETTLED_MS
    database.execute("BEGIN")  # one snapshot for all three tables
    [row] = database.execute("SELECT * FROM session WHERE id = ?", [session])
    info = {key: row[key] for key in ("id", "slug", "title", "version", "agent") if row[key] is not None}
    info |= {key: json.loads(row[key]) for key in ("model", "permission") if row[key]}
    info["time"] = {"created": row["time_created"], "updated": row["time_updated"]}
    versions = {session: row["time_updated"]}
    if logged.get(session) != versions[session]:
        yield session, info
    for table in ("message", "part"):
        query = f"SELECT id, time_updated FROM {table} WHERE session_id = ?"
        for name, updated in database.execute(query, [session]).fetchall():
            versions[name] = updated
            if logged.get(name) != updated:
                [row] = database.execute(f"SELECT * FROM {table} WHERE id = ?", [name])
                owner = {"messageID": row["message_id"]} if table == "part" else {}
                yield name, {**json.loads(row["data"]), "id": name, "sessionID": session, **owner}
    yield from ((name, None) for name in logged.keys() - versions.keys())
    logged.clear()
    logged |= {name: updated if updated < settled else None for name, updated in versions.items()}


def _exported(session: str, place: Place) -> list[Row]:
    with (place.scratch / "export.json").open("w+b") as file:
        _run(place, "export", session, stdout=file)
        file.seek(0)
        try:
            export = json.load(file)
            items = [item for message in export["messages"] for item in (message["info"], *message["parts"])]
            return [(item["id"], item) for item in (export["info"], *items)]
        except (ValueError, LookupError, TypeError):
            raise OSError("`opencode export` printed no session") from None


def _as_export(session: str, rows: dict[str, Object | None]) -> Object:
    info = rows.pop(session)
    items = [item for _, item in sorted(rows.items()) if item]
    in_order = sorted((i for i in items if "messageID" not in i), key=lambda item: item["time"]["created"])
    parts: dict[str, list[Object]] = {message["id"]: [] for message in in_order}
    for part in items:
        parts.get(part.get("messageID", ""), []).append(part)
    return {"info": info, "messages": [{"info": item, "parts": parts[item["id"]]} for item in in_order]}


def _run(place: Place, *words: str, stdout: IO[bytes] | int = subprocess.DEVNULL) -> None:
    directory = place.directory / (OpenCodeCommandLine(place.arguments).options.value("--dir") or ".")
    try:
        done = subprocess.run(
            [*place.launcher, *words],
            cwd=directory,
            env={**place.environment, "PWD": str(directory)},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            timeout=COMMAND_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"`opencode {words[0]}` did not end within {COMMAND_SECONDS} s") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"`opencode {words[0]}` exited with code {done.returncode}: {said}")
