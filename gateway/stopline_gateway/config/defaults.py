"""Where a gateway listens and keeps its files unless told otherwise. Its clients look there too."""

import os
from pathlib import Path

HOST = "127.0.0.1"
PORT = 7867


def state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stopline"


def token_file() -> Path:
    return state_directory() / "token"


def database() -> str:
    return f"sqlite:///{state_directory() / 'journal.db'}"
