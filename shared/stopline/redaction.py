"""The one place where texts from agents and providers are bounded, redacted and cut."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from stopline import known_secrets
from stopline.patterns import compiled

MASK = "[redacted]"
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
        return Redactor([*self._given, *secrets])

    @cached_property
    def _secrets(self) -> list[str]:
        """Longest first, so that a secret which holds another is masked whole."""
        forms = {_storable(form) for secret in self._given for form in known_secrets.spellings(secret)}
        return sorted(forms, key=lambda form: (-len(form), form))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self._secrets)))

    def mask_known(self, text: str) -> str:
        """Mask only the secrets that we know: an answer may hold example keys on purpose."""
        text = _storable(text)
        return self._pattern.sub(MASK, text) if any(map(text.__contains__, self._secrets)) else text

    def redact(self, text: str) -> str:
        """Mask known secrets, and whatever has the shape of a key."""
        text = self.mask_known(text)
        if text.endswith(_CUT):  # by the classifier, which knows no secrets
            text = self.stream().mask_unfinished(text[:-1]) + _CUT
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

    def stream(self) -> "StreamMask":
        return StreamMask(self._secrets, self._pattern)

    def _readable_start(self, text: str) -> str:
        return self._readable(_head(self.mask_known(text).strip(), _WINDOW))

    def _readable(self, text: str) -> str:
        if not text.isprintable():
            text = compiled(_TERMINAL_CONTROLS).sub("", text)
        return self.redact(text).strip()


class StreamMask:
    """Masks known secrets in text that arrives in pieces, holding back only what may begin one."""

    def __init__(self, secrets: list[str], pattern: re.Pattern[str]) -> None:
        self._secrets = secrets
        self._pattern = pattern
        self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + _storable(text)
        pieces, done, undecided = [], 0, self._undecided_from(text, 0)
        if any(map(text.__contains__, self._secrets)):
            for found in self._pattern.finditer(text):
                if found.start() >= undecided:
                    break
                pieces += [text[done : found.start()], MASK]
                done = found.end()
                if done > undecided:
                    undecided = self._undecided_from(text, done)
        self._held = text[undecided:]
        return "".join([*pieces, text[done:undecided]])

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._pattern.sub(MASK, held) if held else ""

    def mask_unfinished(self, text: str) -> str:
        """Mask the beginning of a secret at the end of a text that was cut there."""
        start = self._undecided_from(text, 0)
        return text[:start] + MASK if len(text) - start >= known_secrets.SHORTEST_SECRET else text

    def _undecided_from(self, text: str, start: int) -> int:
        """Where the end of the text could be the beginning of a secret."""
        earliest = len(text)
        for secret in self._secrets:
            position = text.find(secret[0], max(start, len(text) - len(secret) + 1), earliest)
            while position >= 0 and not secret.startswith(text[position:]):
                position = text.find(secret[0], position + 1, earliest)
            if position >= 0:
                earliest = position
        return earliest


def _storable(text: str) -> str:
    """PostgreSQL refuses NUL, and UTF-8 has no lone surrogates."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", "\ufffd")


def _head(text: str, limit: int) -> str:
    """Cut between words where possible: half a secret would get past a later redactor that knows it."""
    if len(text) <= limit:
        return text
    space = max(text.rfind(blank, limit - _LONGEST_WORD, limit) for blank in " \n")
    return text[: space if space > 0 else limit - 1] + _CUT


def _mask_after_first_group(found: re.Match[str]) -> str:
    return found[1] + MASK
