"""A whole prompt must outlive a crash, yet no secret may enter the journal: so those are encrypted."""

import asyncio
import base64
import hmac
from typing import TYPE_CHECKING, NamedTuple

from stopline.redaction import Redactor

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

UNREADABLE = "is encrypted under an earlier STOPLINE_TOKEN: start the gateway with that one to resume the run"
_PIECE = 1 << 16  # characters, which take milliseconds to search
_LONGEST_SECRET = 1 << 15  # by which the pieces overlap


class StoredPrompt(NamedTuple):
    content: bytes
    sealed: bool


class Sealer:
    def __init__(self, token: str, redactor: Redactor) -> None:
        self._key = hmac.digest(token.encode(errors="surrogatepass"), b"stopline prompt", "sha256")
        self._redactor = redactor

    async def store(self, prompt: str) -> StoredPrompt:
        """Searching megabytes of code for keys takes seconds, which would hold up the event loop."""
        return await asyncio.to_thread(self._store, prompt) if len(prompt) > _PIECE else self._store(prompt)

    def _store(self, prompt: str) -> StoredPrompt:
        if not self._holds_a_secret(prompt):
            return StoredPrompt(prompt.encode(), sealed=False)
        return StoredPrompt(self._cipher().encrypt(prompt.encode()), sealed=True)

    def open(self, stored: StoredPrompt) -> str | None:
        """`None` if it was sealed under another token."""
        if not stored.sealed:
            return stored.content.decode()
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher().decrypt(stored.content).decode()
        except InvalidToken:
            return None

    def _holds_a_secret(self, prompt: str) -> bool:
        # In pieces, since a search holds the GIL to its end.
        pieces = (prompt[at : at + _PIECE + _LONGEST_SECRET] for at in range(0, len(prompt), _PIECE))
        return any(self._redactor.redact(piece) != piece for piece in pieces)

    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet  # megabytes that most gateways never need

        return Fernet(base64.urlsafe_b64encode(self._key))
