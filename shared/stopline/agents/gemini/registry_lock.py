"""The lock on Gemini CLI's list of projects, which a short attempt can leave behind (checked against 0.72.0).

Gemini takes it for a few milliseconds, also in the background, and may exit meanwhile. The next Gemini waits
until the lock is 10 s old, in pauses that double, and so starts 13 s late or more.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

from stopline.agents.gemini.settings import gemini_home
from stopline.agents.spec import Command

PATIENCE = 1.0  # for a Gemini that really holds it


async def remove_abandoned_lock(command: Command) -> None:
    lock = Path(command.directory or ".", gemini_home(command.variables), ".gemini/projects.json.lock")
    with suppress(OSError):
        taken_at = lock.stat().st_mtime_ns  # noqa: ASYNC240
        await asyncio.sleep(PATIENCE)
        if lock.stat().st_mtime_ns == taken_at:  # noqa: ASYNC240
            lock.rmdir()  # noqa: ASYNC240
