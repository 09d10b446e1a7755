"""How the `opencode serve` of one attempt is started."""

import json
import os
import socket
from pathlib import Path

from stopline.agents.options import Options
from stopline.agents.spec import Command
from stopline.urls import bypassing_proxies

READY = b"listening on"
_PRELOAD = Path(__file__).with_name("forget_password.js")


class PrivateServer:
    def __init__(self, command: Command) -> None:
        self.password = os.urandom(24).hex()
        with socket.create_server(("127.0.0.1", 0)) as probe:  # `--port 0` would take a person's 4096
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._users = command.environment
        self._ours = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": self.password}
        self._environment = {
            **bypassing_proxies(command.environment),
            **self._ours,
            "PWD": str(Path(command.directory or ".").resolve()),  # OpenCode trusts it over the real one
        }

    def words(self, options: Options) -> list[str]:
        """`options` are those of the user's `opencode run`."""
        words = ["serve", "--hostname", "127.0.0.1", "--port", str(self._port)]
        words += [flag for flag in ("--pure", "--print-logs") if options.has(flag)]
        return words + (["--log-level", level] if (level := options.value("--log-level")) else [])

    def environment(self) -> dict[str, str]:
        """OpenCode takes its password only from a variable, which the preloaded script then removes.

        A plugin could do that too, but OpenCode waits for an npm install before it loads any.
        """
        ours = (*self._ours, "BUN_INSPECT_PRELOAD", "STOPLINE_RESTORE")
        restore = json.dumps({name: self._users.get(name) for name in ours})
        return {**self._environment, "BUN_INSPECT_PRELOAD": str(_PRELOAD), "STOPLINE_RESTORE": restore}

    def client_environment(self) -> dict[str, str]:
        """Attached, it needs no database, and in a new home it would race the server to create the one."""
        return {**self._environment, "OPENCODE_DB": ":memory:"}
