"""The one place where texts from agents and providers are bounded, redacted and cut."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from stopline import known_secrets
from stopline.masking import MASK, SecretFinder, StreamMask
from stopline.patterns import compiled

__all__ = ["MASK", "NO_DETAIL", "Redactor", "StreamMask"]

NO_DETAIL = "without detail"
LONGEST_DETAIL = 2000  # characters; the tail of stderr too
LONGEST_STATED = 1000  # bytes
_WINDOW = 16_000  # characters searched for key shapes, from which a bounded text is then cut
_LONGEST_WORD = 400
_CUT = "…"

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_OPAQUE = r"(?=[\w.+/~-]{0,64}\d)[\w.+/~=-]"  # with a digit, which a word of prose lacks
# Each shape with its cues: it runs only on text that holds one. A first group is kept.
_SHAPES = (
    ("private key", r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"),
    (
        "sk-",
        rf"()(?:sk-(?:ant|proj|or|svcacct|admin)-[\w*-]{{8,}}|{_START}c?sk-(?=[\w-]{{0,64}}[\dA-Z])[\w*-]{{16,}})",
    ),
    ("aiza|ya29.", r"()(?:AIza[\w-]{30,}|ya29\.[\w.-]{20,}[\w-])"),
    ("akia|asia|absk", rf"(){_START}(?:A[KS]IA[A-Z0-9]{{16}}\b|ABSK[\w+/=]{{40,}})"),
    ("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|glpat-", r"()(?:gh[pousr]_|github_pat_|glpat-)[\w-]{20,}"),
    ("gsk_|hf_|npm_|xai-|pplx-", rf"(){_START}(?:gsk_|hf_|npm_|xai-|pplx-)[A-Za-z0-9]{{24,}}"),
    ("nvapi-|xox", r"()(?:nvapi|xox[abeprs])-[\w-]{20,}"),
    ("eyj", r"()(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    ("@", r"(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)"),
    (
        "key=|token=|sig=|signature=",
        r"(?i)([?&](?:[\w-]{0,20}[_-]|api)?(?:key|token|sig|signature)=)[\w.%+/~=-]+",
    ),
    ("authorization", r"""(?i)(authorization\\?["']?: ?\\?["']?(?:bearer|basic|token) )[\w.+/~=-]{8,}"""),
    ("bearer ", rf"(?i)(bearer ){_OPAQUE}{{16,}}"),
    (
        "key|token|secret|passw",
        rf"""(?i)((?:key|token|secret|password)\\?["']? ?[:=] ?\\?["']?){_OPAQUE}{{16,}}""",
    ),
    ("password=", r"""(?i)(password=)(?!\[redacted)[^\s&"']+"""),
)
_SHAPES_BY_CUE = [(cue, shape) for cues, shape in _SHAPES for cue in cues.split("|")]
_TERMINAL_CONTROLS = r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]|[\x01-\x08\x0b-\x1f\x7f-\x9f]"


class Redactor:
    """Masks secrets. Whatever it returns can be encoded as UTF-8 and holds no NUL."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._given = tuple(secrets)

    @classmethod
    def from_environment(cls, environ: Mapping[str, str], extra: Iterable[str] = ()) -> "Redactor":
        return cls([*known_secrets.in_environment(environ), *extra])

    def plus(self, secrets: Iterable[str]) -> "Redactor":
        more = tuple(secret for secret in secrets if secret not in self._given)
        return Redactor((*self._given, *more)) if more else self

    def without_shorter_than(self, length: int) -> "Redactor":
        return Redactor(secret for secret in self._given if len(secret) >= length)

    def learn(self, other: "Redactor") -> None:
        """Mask the other's secrets too, for everyone who holds this redactor."""
        if new := set(other._given).difference(self._given):
            self._given += tuple(new)
            vars(self).pop("_finder", None)

    @cached_property
    def _finder(self) -> SecretFinder:
        return SecretFinder(self._given)

    def mask_known(self, text: str) -> str:
        """Mask only the secrets that we know: an answer may hold example keys on purpose."""
        return self._finder.mask(text)

    def redact(self, text: str) -> str:
        """Mask known secrets, and whatever has the shape of a key."""
        text = self.mask_known(text)
        if text.endswith(_CUT):  # by the classifier, which knows no secrets
            text = self._finder.mask_cut_end(text[:-1]) + _CUT
        lowered = text.lower()
        for cue, shape in _SHAPES_BY_CUE:
            if cue in lowered:
                text = compiled(shape).sub(_mask_after_first_group, text)
        return text

    def detail(self, text: str) -> str:
        """The start of a text, as the reason for a failure. Never empty."""
        return _head(self._readable_start(text), LONGEST_DETAIL) or NO_DETAIL

    def tail(self, text: str) -> str:
        """The end of a text, as of an agent's stderr."""
        window = self.mask_known(text).rstrip()
        if len(window) > _WINDOW:
            window = _head(window[-_WINDOW - 1 :][::-1], _WINDOW)[::-1]
        return self._readable(window)[-LONGEST_DETAIL:]

    def stated(self, text: str) -> str:
        """The start of what a failed agent left where its answer would be."""
        return self._readable_start(text).encode()[:LONGEST_STATED].decode(errors="ignore")

    def stream(self) -> StreamMask:
        return self._finder.stream()

    def _readable_start(self, text: str) -> str:
        return self._readable(_head(self.mask_known(text).strip(), _WINDOW))

    def _readable(self, text: str) -> str:
        if not text.isprintable():
            text = compiled(_TERMINAL_CONTROLS).sub("", text)
        return self.redact(text).strip()


def _head(text: str, limit: int) -> str:
    """Cut between words where possible: half a secret would get past a later redactor that knows it."""
    if len(text) <= limit:
        return text
    space = max(text.rfind(blank, limit - _LONGEST_WORD, limit) for blank in " \n")
    return text[: space if space > 0 else limit - 1] + _CUT


def _mask_after_first_group(found: re.Match[str]) -> str:
    return found[1] + MASK
