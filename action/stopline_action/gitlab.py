"""Folded sections in the log of a GitLab job."""

import os
import time


class GitLabSections:
    def __init__(self) -> None:
        self._name = ""

    def start(self, title: str) -> str:
        self._name = f"stopline_{os.urandom(6).hex()}"  # so that nothing which an agent prints can end it
        return f"\x1b[0Ksection_start:{int(time.time())}:{self._name}[collapsed=true]\r\x1b[0K{title}"

    def end(self) -> str:
        return f"\x1b[0Ksection_end:{int(time.time())}:{self._name}\r\x1b[0K"
