"""Signal → verdict. docs/rule.md gives the reasons for the order of these steps."""

from typing import NamedTuple

from stopline.patterns import compiled
from stopline.redaction import Redactor
from stopline.rule import codes, texts, wordings
from stopline.rule.codes import Rank
from stopline.rule.signal import TerminalSignal
from stopline.verdict import LABELS, Evidence, Kind, Label, Verdict

HOUR = 3600.0
BRIEF_WAIT = 300.0

STOPPING = frozenset({Kind.AUTH, Kind.QUOTA, Kind.MODEL_NOT_FOUND})
PASSING = frozenset(
    kind
    for kind, label in LABELS.items()
    if label in (Label.PROVIDER_RATE_LIMITED, Label.PROVIDER_UNAVAILABLE)
)

_IDENTIFIER = r"\b(?:[A-Za-z]{1,40}(?:_\w{1,60}|Error|Exception)|E[A-Z]{4,12})\b"
_SHAPES_ONLY = Redactor()


class _Finding(NamedTuple):
    kind: Kind
    evidence: Evidence
    stop: bool
    retryable: bool
    general: bool = False  # it rests on a generic type or a status, which a hint may refine


def classify_provider_failure(signal: TerminalSignal) -> Verdict:
    """Decide what a failure means: its kind, whether to stop, and whether a retry can help."""
    kind, evidence, stop, retryable, _ = _judge(signal)
    return Verdict(kind, evidence, stop, retryable, signal.retry_after, _detail(signal))


def verdict_for(kind: Kind, detail: str) -> Verdict:
    """The verdict on a failure that stopline saw for itself, such as a stream cut short."""
    _, evidence, stop, retryable, _ = _firm(kind, Evidence.STRUCTURED)
    return Verdict(kind, evidence, stop, retryable, None, _SHAPES_ONLY.detail(detail))


def _judge(signal: TerminalSignal) -> _Finding:
    prose = texts.without_links("\n".join(map(texts.without_echo, signal.messages)))
    text = prose.lower()
    known = [code for code in map(codes.look_up, signal.codes) if code]
    found = _specific(signal, text, known) or _general(signal, known)
    if signal.retry_after is not None and signal.retry_after >= HOUR:
        if signal.status and signal.status >= 500:
            return found._replace(retryable=False)
        return _firm(Kind.QUOTA, Evidence.STRUCTURED)
    found = _by_limit(signal, text, found)
    return _with_hint(signal, prose, known, found) if found.general else found


def _firm(kind: Kind, evidence: Evidence, *, general: bool = False) -> _Finding:
    return _Finding(kind, evidence, kind in STOPPING, kind in PASSING, general)


def _ranked(known: list[codes.Code], rank: Rank) -> Kind | None:
    for code in known:
        if code.rank is rank:
            return code.kind
    return None


def _specific(signal: TerminalSignal, text: str, known: list[codes.Code]) -> _Finding | None:
    kind = codes.RETRY_REASONS.get(signal.retry_reason or "") or _ranked(known, Rank.SPECIFIC)
    if kind or signal.status == 402:
        return _firm(kind or Kind.QUOTA, _evidence_of_status(signal) if not kind else Evidence.STRUCTURED)
    if kind := wordings.ESTABLISHED.kind(text, signal.codes):
        # Wording that only repeats the status leaves the evidence structured.
        general = _general(signal, known)
        return _firm(kind, general.evidence if general.kind is kind else Evidence.ESTABLISHED)
    return None


def _general(signal: TerminalSignal, known: list[codes.Code]) -> _Finding:
    kind = _ranked(known, Rank.GENERIC)
    if not kind and signal.status in (None, 400, 500):
        kind = _ranked(known, Rank.CATCH_ALL)
    if not kind and signal.status:
        return _firm(codes.kind_of_status(signal.status), _evidence_of_status(signal), general=True)
    if kind := kind or next(filter(None, map(codes.LAST_RESORTS.get, signal.codes)), None):
        return _firm(kind, Evidence.STRUCTURED, general=True)
    agent_retries = signal.notice_text is not None or signal.is_retryable is True
    return _Finding(Kind.UNKNOWN, Evidence.NONE, stop=False, retryable=agent_retries, general=True)


def _evidence_of_status(signal: TerminalSignal) -> Evidence:
    return Evidence.ESTABLISHED if signal.status_is_quoted else Evidence.STRUCTURED


def _by_limit(signal: TerminalSignal, text: str, found: _Finding) -> _Finding:
    """Let the size, window or wait of a limit overrule what the failure calls itself."""
    if signal.notice_text is not None:
        return found  # its wait is the agent's own backoff
    if signal.limit_is_zero:
        return _firm(Kind.QUOTA, Evidence.STRUCTURED)
    if kind := wordings.NEVER_MET.kind(text) or _larger_than_limit(text):
        return _firm(kind, Evidence.ESTABLISHED)
    wait = signal.retry_after
    limit_names = " ".join(signal.limit_names)
    if limit_names and compiled(wordings.LONG_LIMIT_NAME).search(limit_names):
        # Google offers a wait of seconds on a spent day too. That is doubt enough not to stop.
        return _Finding(Kind.QUOTA, Evidence.STRUCTURED, stop=not wait, retryable=False)
    if limit_names and compiled(wordings.SHORT_LIMIT_NAME).search(limit_names):
        return _throttle(found, Evidence.STRUCTURED)
    if wordings.SHORT_WINDOWS.kind(text):
        return _throttle(found, Evidence.STRUCTURED if wait else Evidence.ESTABLISHED)
    if wait and wait <= BRIEF_WAIT:
        return _throttle(found, Evidence.STRUCTURED)
    if (found.general or found.kind is Kind.RATE_LIMIT) and wordings.LONG_WINDOWS.kind(text):
        # A rolling day that frees room for one request in ten minutes is spent, but not dead.
        return _Finding(Kind.QUOTA, Evidence.ESTABLISHED, stop=not wait, retryable=False)
    return _throttle(found, Evidence.STRUCTURED) if wait else found


def _larger_than_limit(text: str) -> Kind | None:
    sizes = compiled(wordings.LIMIT_AND_REQUEST).search(text) if "requested" in text else None
    return Kind.CONTEXT_OVERFLOW if sizes and int(sizes[2]) > int(sizes[1]) else None


def _throttle(found: _Finding, evidence: Evidence) -> _Finding:
    if found.kind in PASSING:
        return found
    return _firm(Kind.RATE_LIMIT, evidence, general=found.kind is Kind.UNKNOWN)


def _with_hint(signal: TerminalSignal, prose: str, known: list[codes.Code], found: _Finding) -> _Finding:
    """Let loose wording name the kind. It never stops a run, and never takes a retry away."""
    if found.stop and signal.status != 403:
        return found
    if signal.notice_text is None:
        kind, passing = _hints_in_text(signal, prose, known, found)
    else:
        kind, passing = _hints_in_notice(signal, signal.notice_text)
    # Providers send a 403 for throttles and moderation too, so wording of that sort is doubt.
    if kind is None or kind is found.kind or (found.stop and kind in STOPPING):
        return found
    return _Finding(kind, Evidence.HINT, stop=False, retryable=found.retryable or passing)


def _hints_in_text(
    signal: TerminalSignal, prose: str, known: list[codes.Code], found: _Finding
) -> tuple[Kind | None, bool]:
    """The kind that is hinted at, and whether anything points to a passing cause."""
    text = prose.lower()
    lasting = _ranked(known, Rank.LOOSE) or wordings.LASTING_HINTS.kind(text, signal.codes)
    passing = wordings.PASSING_HINTS.kind(text)
    mentioned = _mentioned_codes(prose)
    if found.kind is Kind.UNKNOWN:
        last = _ranked(mentioned, Rank.GENERIC) or _ranked(mentioned, Rank.CATCH_ALL)
        passing = passing or last or wordings.LAST_HINTS.kind(text)
    elif signal.status == 404 and "model" in text and "support" not in text:
        lasting = lasting or Kind.MODEL_NOT_FOUND
    kind = _ranked(mentioned, Rank.SPECIFIC) or lasting or passing
    if found.stop and passing:
        kind = passing
    # Beside a hint at a lasting cause, only a failure that nothing else explains gains a retry.
    return kind, kind in PASSING or (found.kind is Kind.UNKNOWN and passing in PASSING)


def _hints_in_notice(signal: TerminalSignal, text: TerminalSignal) -> tuple[Kind | None, bool]:
    said = _judge(text._replace(status=signal.status or text.status)).kind
    reason = codes.look_up(signal.retry_reason or "")
    kind = reason.kind if reason else said
    return None if kind is Kind.UNKNOWN else kind, kind in PASSING


def _mentioned_codes(prose: str) -> list[codes.Code]:
    if "_" not in prose and "E" not in prose:
        return []
    return [code for code in map(codes.look_up, compiled(_IDENTIFIER).findall(prose)) if code]


def _detail(signal: TerminalSignal) -> str:
    said = signal.notice_text or signal
    parts: list[str] = []
    for message in (*said.messages, said.page_title):
        if message and not any(message in part for part in parts):
            parts.append(message)
    if parts:
        return _SHAPES_ONLY.detail(": ".join(parts))
    names = [
        f"HTTP {signal.status}" if signal.status else None,
        signal.retry_reason,
        *signal.codes,
        *said.codes,
    ]
    named = ", ".join(dict.fromkeys(name for name in names if name and name != "error"))
    return _SHAPES_ONLY.detail(f"{named} without detail")
