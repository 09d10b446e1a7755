"""Encrypts a state folder, since whoever can read a repository can download its CI's caches and artifacts.

The files are encrypted with a random key. The state holds that key once for each of the job's secrets,
encrypted with that secret, so any one of them opens the folder.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from stopline.jobs.options import STATE_KEY
from stopline.jobs.state.saved import DamagedError, EncryptedState, SavedState, decode, encode

# Not every secret in the environment: one may be a test's password that the workflow file shows to all,
# and one may last for a single job, as a cloud's session token does.
PROVIDER_KEYS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("OPENAI_API_KEY", "CODEX_API_KEY", "AZURE_OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "DASHSCOPE_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY"),
)
SHORTEST_REAL_KEY = 16  # a local proxy may take a placeholder, which is no secret
_NONCE = 12


class WrongKeyError(ValueError):
    pass


class StateCipher:
    """Its methods block, and the first call is slow."""

    def __init__(self, environ: Mapping[str, str], fallback_env: Iterable[tuple[str, str]] = ()) -> None:
        """Raises ValueError if the folder must be encrypted and the job has no secret for that."""
        names = [STATE_KEY, *PROVIDER_KEYS, *(other for name, other in fallback_env if name in PROVIDER_KEYS)]
        self._secrets = {name: value for name in names if (value := environ.get(name, "").strip())}
        in_ci = "true" in (environ.get("GITHUB_ACTIONS"), environ.get("GITLAB_CI"))
        self.active = in_ci or STATE_KEY in self._secrets
        if self.active and not self._secrets:
            raise ValueError(
                "--state: in CI the saved session is encrypted, and this job has no provider's key to do "
                f"that with. Set {STATE_KEY}, or the Action's state-key, to a secret of your own"
            )
        self._key, self._salt = os.urandom(32), os.urandom(16)

    @property
    def opened_by(self) -> list[str]:
        """The variables whose values can open what we write. A placeholder beside a real key cannot."""
        if STATE_KEY in self._secrets:
            return [STATE_KEY]
        real = [name for name, value in self._secrets.items() if len(value) >= SHORTEST_REAL_KEY]
        return real or list(self._secrets)

    @property
    def is_guessable(self) -> bool:
        own = STATE_KEY in self._secrets
        return self.active and not own and max(map(len, self._secrets.values())) < SHORTEST_REAL_KEY

    def encrypt_state(self, state: SavedState) -> SavedState | EncryptedState:
        if not self.active:
            return state
        content = self.encrypt(encode(state), "state").hex()
        job = state.command, state.stdin, state.stdin_ended, state.worked
        return EncryptedState(*job, self._salt.hex(), self._stored_keys, content)

    def decrypt_state(self, stored: SavedState | EncryptedState) -> SavedState:
        """What is written afterwards is encrypted too, and with the same key as the copies that stay."""
        if isinstance(stored, SavedState):
            return stored
        self._key, self.active = self._key_of(stored), True
        state = decode(self.decrypt(bytes.fromhex(stored.content), "state"))
        if not isinstance(state, SavedState):
            raise DamagedError("it is encrypted twice")
        return state

    def encrypt(self, content: bytes, place: str) -> bytes:
        """It can be decrypted only for the same `place`."""
        return _encrypt(self._key, content, place)

    def decrypt(self, content: bytes, place: str) -> bytes:
        return _decrypt(self._key, content, place)

    @cached_property
    def _stored_keys(self) -> dict[str, str]:
        return {
            name: _encrypt(_stretched(self._secrets[name], self._salt), self._key, "key").hex()
            for name in self.opened_by
        }

    def _key_of(self, stored: EncryptedState) -> bytes:
        for secret in self._secrets.values():
            outer = _stretched(secret, bytes.fromhex(stored.salt))
            for key in stored.keys.values():
                with suppress(DamagedError):
                    return _decrypt(outer, bytes.fromhex(key), "key")
        raise WrongKeyError(" or ".join(stored.keys))


def _stretched(secret: str, salt: bytes) -> bytes:
    """Slow on purpose, since a person may have chosen the secret."""
    return hashlib.scrypt(secret.encode(errors="replace"), salt=salt, n=1 << 14, r=8, p=1, dklen=32)


def _encrypt(key: bytes, content: bytes, place: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # by now the agent has started

    nonce = os.urandom(_NONCE)
    return nonce + AESGCM(key).encrypt(nonce, content, place.encode())


def _decrypt(key: bytes, content: bytes, place: str) -> bytes:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        return AESGCM(key).decrypt(content[:_NONCE], content[_NONCE:], place.encode())
    except (InvalidTag, ValueError):
        raise DamagedError("a part of it cannot be decrypted") from None
