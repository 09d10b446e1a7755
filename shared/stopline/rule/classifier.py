"""Signal → verdict. docs/rule.md gives the reasons for the order of these steps."""

from typing import NamedTuple

from stopline.patterns import compiled
from stopline.redaction import NO_DETAIL, Redactor
from stopline.rule import texts
from stopline.rule.signal import TerminalSignal
from stopline.rule.tables import codes, hints, limits
from stopline.rule.tables.codes import Rank
from stopline.rule.tables.established import DISGUISES, DOUBT, ESTABLISHED
from stopline.verdict import Evidence, Kind, Verdict

HOUR = 3600.0

STOPPING = frozenset({Kind.AUTH, Kind.QUOTA, Kind.MODEL_NOT_FOUND})
PASSING = frozenset(
    {Kind.RATE_LIMIT, Kind.OVERLOADED, Kind.SERVER_ERROR, Kind.NETWORK, Kind.TRUNCATED, Kind.EMPTY}
)

_SHAPES_ONLY = Redactor()


class _RuleMatch(NamedTuple):
    kind: Kind
    evidence: Evidence
    stop: bool
    retryable: bool
    general: bool = False  # it rests on a generic type, a status or nothing, so a hint may refine it


def classify_provider_failure(signal: TerminalSignal) -> Verdict:
    """Decide what a failure means: its kind, whether to stop, and whether a retry can help."""
    kind, evidence, stop, retryable, _ = _judge(signal)
    return Verdict(kind, evidence, stop, retryable, signal.retry_after, _detail(signal))


def verdict_for(kind: Kind, detail: str) -> Verdict:
    """The verdict on a failure that stopline saw for itself, such as a stream cut short."""
    _, evidence, stop, retryable, _ = _firm(kind, Evidence.STRUCTURED)
    return Verdict(kind, evidence, stop, retryable, None, _SHAPES_ONLY.detail(detail))


def _judge(signal: TerminalSignal) -> _RuleMatch:
    ranked, unlisted = codes.sort_out(signal.codes)
    prose = "\n".join(map(texts.without_echo, signal.messages))
    # A notice stops on listed codes alone; elsewhere an unlisted code is read as the words it is made of.
    text = f"{texts.without_links(prose).lower()}\n{unlisted if signal.notice_text is None else ''}"
    found = _by_name(signal, ranked, text)
    if signal.retry_after is not None and signal.retry_after >= HOUR:
        return _with_long_wait(signal, text, found)
    if signal.notice_text is not None:  # a shorter wait is only the agent's own backoff
        return _with_hint(signal, found, _hint_in_notice(signal, signal.notice_text))
    if kind := DISGUISES.kind(prose.lower()):
        return _firm(kind, Evidence.ESTABLISHED)
    found = _by_limit(signal, text, found)
    if _open_to_hints(signal, found):
        found = _with_hint(signal, found, _hint(signal, ranked, text, found))
    rejected = found.general and found.kind is Kind.INVALID_REQUEST
    if rejected and (_asks_for_retry(signal, text) or _blames_upstream(signal, ranked, text)):
        return _RuleMatch(Kind.SERVER_ERROR, Evidence.HINT, stop=False, retryable=True)
    return found._replace(stop=False) if found.stop and _in_doubt(signal, text, found) else found


def _with_long_wait(signal: TerminalSignal, text: str, found: _RuleMatch) -> _RuleMatch:
    """An hour's wait shows a spent quota, unless the failure says that it is an outage."""
    outage = found.kind in (Kind.OVERLOADED, Kind.SERVER_ERROR) and signal.status != 429
    if outage or (signal.status or 0) >= 500:
        return found._replace(retryable=False)
    unexplained = found.kind is Kind.UNKNOWN and not any(map(text.__contains__, limits.ABOUT_A_LIMIT))
    if unexplained and hints.PASSING.kind(text) is Kind.OVERLOADED:
        return _RuleMatch(Kind.OVERLOADED, Evidence.HINT, stop=False, retryable=False)
    return _firm(Kind.QUOTA, Evidence.STRUCTURED)


def _blames_upstream(signal: TerminalSignal, ranked: codes.Ranked, text: str) -> bool:
    """Whether a rejected request is a router's word for its upstream's failure."""
    quotes_a_rejection = len(signal.messages) > 1 and ranked.get(Rank.CATCH_ALL) is Kind.INVALID_REQUEST
    if quotes_a_rejection or compiled(hints.FINDS_FAULT).search(text):
        return False
    return bool(compiled(hints.BLAMES_UPSTREAM).search(text))


def _asks_for_retry(signal: TerminalSignal, text: str) -> bool:
    if signal.invites_retry or compiled(hints.ASKS_FOR_TIME).search(text):
        return True
    return bool(compiled(hints.ASKS_FOR_RETRY).search(text)) and not compiled(hints.FINDS_FAULT).search(text)


def _in_doubt(signal: TerminalSignal, text: str, found: _RuleMatch) -> bool:
    if found.general and not hints.LASTING.kind(text) and _asks_for_retry(signal, text):
        return True
    challenged = signal.status == 403 and signal.page_title  # by a firewall, which never saw the key
    return bool(challenged or compiled(DOUBT).search(text))


def _firm(kind: Kind, evidence: Evidence, *, general: bool = False) -> _RuleMatch:
    return _RuleMatch(kind, evidence, kind in STOPPING, kind in PASSING, general)


def _by_name(signal: TerminalSignal, ranked: codes.Ranked, text: str) -> _RuleMatch:
    """What the failure calls itself, from the specific to the general."""
    if kind := codes.RETRY_REASONS.get(signal.retry_reason or "") or ranked.get(Rank.SPECIFIC):
        return _firm(kind, Evidence.STRUCTURED)
    if signal.status == 402:
        return _firm(Kind.QUOTA, _evidence_of_status(signal))
    general = _by_type_or_status(signal, ranked)
    if kind := ESTABLISHED.kind(text, signal.codes):
        return _firm(kind, general.evidence if kind is general.kind else Evidence.ESTABLISHED)
    return general


def _by_type_or_status(signal: TerminalSignal, ranked: codes.Ranked) -> _RuleMatch:
    kind = ranked.get(Rank.GENERIC)
    if not kind and signal.status in (None, 400, 500):
        kind = ranked.get(Rank.CATCH_ALL)
    if not kind and signal.status:
        return _firm(codes.kind_of_status(signal.status), _evidence_of_status(signal), general=True)
    if kind := kind or ranked.get(Rank.LAST_RESORT):
        return _firm(kind, Evidence.STRUCTURED, general=True)
    agent_retries = signal.notice_text is not None or signal.is_retryable is True
    return _RuleMatch(Kind.UNKNOWN, Evidence.NONE, stop=False, retryable=agent_retries, general=True)


def _evidence_of_status(signal: TerminalSignal) -> Evidence:
    return Evidence.ESTABLISHED if signal.status_is_quoted else Evidence.STRUCTURED


def _by_limit(signal: TerminalSignal, text: str, found: _RuleMatch) -> _RuleMatch:
    """Let the size, window or wait of a limit overrule what the failure calls itself."""
    wait = signal.retry_after
    if signal.status != 429 and not any(map(text.__contains__, limits.ABOUT_A_LIMIT)):
        text = ""
    if signal.limit_is_zero:
        return _firm(Kind.QUOTA, Evidence.STRUCTURED)
    if kind := limits.NEVER_MET.kind(text) or _larger_than_its_limit(text):
        return _firm(kind, Evidence.ESTABLISHED)
    # A spent day that comes with a wait of seconds or minutes is doubt enough not to stop.
    if _names_limit(signal, limits.LONG_LIMIT_NAME):
        return _RuleMatch(Kind.QUOTA, Evidence.STRUCTURED, stop=not wait, retryable=False)
    if _names_limit(signal, limits.SHORT_LIMIT_NAME):
        return _throttle(found, Evidence.STRUCTURED)._replace(general=False)
    if limits.SHORT_WINDOWS.kind(text):
        return _throttle(found, Evidence.STRUCTURED if wait else Evidence.ESTABLISHED)._replace(general=False)
    if wait and wait <= limits.BRIEF_WAIT:
        return _throttle(found, Evidence.STRUCTURED)
    if (found.general or found.kind is Kind.RATE_LIMIT) and limits.LONG_WINDOWS.kind(text):
        return _RuleMatch(Kind.QUOTA, Evidence.ESTABLISHED, stop=not wait, retryable=False)
    if not wait:
        return found
    # A longer wait is too long to make a throttle of another kind, and too short to stop on.
    return _throttle(found, Evidence.STRUCTURED) if found.kind is Kind.UNKNOWN else found._replace(stop=False)


def _larger_than_its_limit(text: str) -> Kind | None:
    sizes = compiled(limits.LIMIT_AND_REQUEST).search(text) if "requested" in text else None
    return Kind.CONTEXT_OVERFLOW if sizes and int(sizes[2]) > int(sizes[1]) else None


def _names_limit(signal: TerminalSignal, pattern: str) -> bool:
    return any(compiled(pattern).search(name) for name in signal.limit_names)


def _throttle(found: _RuleMatch, evidence: Evidence) -> _RuleMatch:
    if found.kind in PASSING:
        return found
    return _firm(Kind.RATE_LIMIT, evidence, general=found.kind is Kind.UNKNOWN)


class _Hint(NamedTuple):
    kind: Kind
    passing: bool  # something points to a cause that passes


def _open_to_hints(signal: TerminalSignal, found: _RuleMatch) -> bool:
    # Providers send a 403 for throttles, outages and moderation too, so wording of that sort is doubt.
    return found.general and (not found.stop or signal.status == 403)


def _with_hint(signal: TerminalSignal, found: _RuleMatch, hint: _Hint) -> _RuleMatch:
    if hint.kind in (Kind.UNKNOWN, found.kind) or not _open_to_hints(signal, found):
        return found
    if found.stop and hint.kind in (Kind.MODEL_NOT_FOUND, Kind.INVALID_REQUEST):
        return found  # the key may not use that model or feature
    return _RuleMatch(hint.kind, Evidence.HINT, stop=False, retryable=found.retryable or hint.passing)


def _hint(signal: TerminalSignal, ranked: codes.Ranked, text: str, found: _RuleMatch) -> _Hint:
    mentioned = codes.mentioned_in(text)
    lasting = mentioned.get(Rank.SPECIFIC) or ranked.get(Rank.LOOSE) or mentioned.get(Rank.LOOSE)
    lasting = lasting or hints.LASTING.kind(text, signal.codes)
    if lasting is Kind.QUOTA and signal.retry_after:
        lasting = None  # the wait has shown it to be a throttle
    if not lasting and signal.status == 404 and "model" in text and "support" not in text:
        lasting = Kind.MODEL_NOT_FOUND
    passing = hints.PASSING.kind(text)
    if not passing and found.kind is Kind.UNKNOWN:
        passing = mentioned.get(Rank.GENERIC) or mentioned.get(Rank.CATCH_ALL) or hints.LAST.kind(text)
    elif not passing and not lasting and found.stop:  # a router's 403 may quote its upstream's outage
        named = (mentioned.get(Rank.GENERIC), mentioned.get(Rank.CATCH_ALL), ranked.get(Rank.CATCH_ALL))
        passing = next((kind for kind in named if kind in PASSING), None)
    if (
        lasting in (None, found.kind)
        and passing in (None, Kind.INVALID_REQUEST)
        and found.kind not in PASSING
    ):
        lasting = hints.TOPICS.kind(text)
    kind = (passing or lasting) if found.stop else (lasting or passing)
    return _Hint(kind or Kind.UNKNOWN, lasting in PASSING or passing in PASSING)


def _hint_in_notice(signal: TerminalSignal, said: TerminalSignal) -> _Hint:
    reason = codes.sort_out((signal.retry_reason or "",)).ranked
    kind = (
        next(iter(reason.values()), None) or _judge(said._replace(status=signal.status or said.status)).kind
    )
    return _Hint(kind, kind in PASSING)


def _detail(signal: TerminalSignal) -> str:
    said = signal.notice_text or signal
    parts: list[str] = []
    for message in (*said.messages, said.page_title):
        if message and not any(message in part for part in parts):
            parts.append(message)
    if parts:
        return _SHAPES_ONLY.detail(": ".join(parts))
    names = [signal.status and f"HTTP {signal.status}", signal.retry_reason, *signal.codes, *said.codes]
    named = ", ".join(dict.fromkeys(name for name in names if name and name != "error"))
    return _SHAPES_ONLY.detail(f"{named} {NO_DETAIL}")
