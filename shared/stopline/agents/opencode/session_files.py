"""Carrying a session to another machine, in the format of `opencode export` (checked against 1.19.5)."""

import contextlib
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

from stopline.agents.opencode.command_line import OpenCodeCommandLine
from stopline.agents.session_files import Place
from stopline.json_values import Object

if TYPE_CHECKING:
    from sqlite3 import Connection

NAME = "session.json"
COMMAND_SECONDS = 180


class OpenCodeSessionFiles:
    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        """`opencode export` takes seconds, in which more tools run, so we read the database if we can."""
        import sqlite3

        file = place.scratch / f"exported-{NAME}"
        with file.open("wb") as output:
            try:
                with contextlib.closing(sqlite3.connect(_database(place), uri=True)) as database:
                    database.row_factory = sqlite3.Row
                    output.write(json.dumps(_exported(database, session)).encode())
            except (sqlite3.Error, LookupError, ValueError):  # another release channel, or another schema
                _run(place, "export", session, stdout=output)
        return {NAME: file}

    def destination(self, session: str, name: str, place: Place) -> Path:
        if name != NAME:
            raise ValueError(f"{name!r} is not a file of an OpenCode session")
        return place.scratch / NAME

    def load(self, session: str, place: Place) -> None:
        _run(place, "import", str(place.scratch / NAME))


def _database(place: Place) -> str:
    variables = place.environment
    data = variables.get("XDG_DATA_HOME") or Path(variables.get("HOME") or Path.home(), ".local/share")
    path = Path(place.directory, data, "opencode", variables.get("OPENCODE_DB") or "opencode.db")
    return f"{path.as_uri()}?mode=ro"


def _exported(database: "Connection", session: str) -> Object:
    database.execute("BEGIN")  # one snapshot for all three tables
    [row] = database.execute("SELECT * FROM session WHERE id = ?", [session])
    info = {key: row[key] for key in ("id", "slug", "title", "version", "agent") if row[key] is not None}
    info |= {key: json.loads(row[key]) for key in ("model", "permission") if row[key]}
    info["time"] = {"created": row["time_created"], "updated": row["time_updated"]}
    messages: dict[str, Object] = {}
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for name, data in database.execute(query, [session]):
        messages[name] = {"info": {**json.loads(data), "id": name, "sessionID": session}, "parts": []}
    query = "SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for name, message, data in database.execute(query, [session]):
        part = {**json.loads(data), "id": name, "sessionID": session, "messageID": message}
        messages[message]["parts"].append(part)
    return {"info": info, "messages": list(messages.values())}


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
