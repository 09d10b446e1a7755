"""Tells whether a saved run is of this very job."""

import asyncio
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

from stopline.agents.command import Invocation
from stopline.jobs.options import JobOptions
from stopline.jobs.state.saved import SavedState

STDIN_PATIENCE = 3.0  # a CI runner may leave stdin open for ever, with nothing to come


class JobIdentity:
    """The agent, its arguments and its prompt. How it is launched, and with which key, may differ."""

    def __init__(
        self, argv: Sequence[str], prompt: str | None, options: JobOptions, found: Invocation | None
    ) -> None:
        words = [prompt, options.opencode, options.model, options.agent]
        if found:
            launcher = found.command.launcher  # `NAME=value` at the start has been given an `env`
            words += [found.spec.name, *argv[len(launcher) - (launcher[0] != argv[0]) :]]
        self.command = _hash(_hash([(word or "").encode(errors="replace")]).encode() for word in words)
        self._stdin = found.command.console.input if found and prompt is None else None
        self._stdin_hash = _hash([]), not self._stdin

    def stdin(self) -> tuple[str, bool]:
        """A hash of what it has brought so far, and whether that is all."""
        if self._stdin and not self._stdin_hash[1]:
            self._stdin_hash = _hash(self._stdin.so_far()), self._stdin.ended
        return self._stdin_hash

    async def matches(self, saved: SavedState) -> bool:
        if saved.command != self.command:
            return False
        if self._stdin:
            will_end = saved.stdin_ended and saved.stdin != _hash([])
            with suppress(TimeoutError):
                async with asyncio.timeout(None if will_end else STDIN_PATIENCE):
                    await self._stdin.read_to_the_end()
        return saved.stdin == self.stdin()[0]


def _hash(pieces: Iterable[bytes]) -> str:
    """Of the words alone: another checkout of a prompt may have a BOM, or other space between them."""
    digest, gap, begun = hashlib.sha256(), False, False
    for piece in pieces:
        piece = piece if begun else piece.removeprefix(b"\xef\xbb\xbf")
        if words := piece.split():
            digest.update(b" " * (begun and (gap or piece[:1].isspace())) + b" ".join(words))
            begun = True
        gap = piece[-1:].isspace() if piece else gap
    return digest.hexdigest()
