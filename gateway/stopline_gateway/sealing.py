"""A whole prompt must outlive a crash, yet no secret may enter the journal: so those are encrypted."""

import base64
import hmac
from typing import TYPE_CHECKING, NamedTuple

from stopline.redaction import Redactor

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class StoredPrompt(NamedTuple):
    content: bytes
    sealed: bool


class Sealer:
    def __init__(self, token: str, redactor: Redactor) -> None:
        self._key = hmac.digest(token.encode(errors="surrogatepass"), b"stopline prompt", "sha256")
        self._redactor = redactor

    def store(self, prompt: str) -> StoredPrompt:
        if self._redactor.redact(prompt) == prompt:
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

    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet  # megabytes that most gateways never need

        return Fernet(base64.urlsafe_b64encode(self._key))
