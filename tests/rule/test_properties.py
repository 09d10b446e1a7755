import json

from hypothesis import example, given
from hypothesis import strategies as st

from stopline import Evidence, Kind, Label
from stopline.rule.extractor import _FIELDS
from stopline.rule.tables import codes, hints, limits
from stopline.rule.tables.established import ESTABLISHED
from tests.rule.verdicts import brief, judge
from tests.support.payloads import FIXTURES

NOW = 1_800_000_000
TABLES = (
    ESTABLISHED,
    limits.NEVER_MET,
    limits.SHORT_WINDOWS,
    limits.LONG_WINDOWS,
    hints.LASTING,
    hints.PASSING,
)
CODES = [name for kinds in codes.CODES.values() for names in kinds.values() for name in names.split()]

sentences = st.lists(
    st.sampled_from(
        [row.example for table in TABLES for row in table.rows] + ["retry in 2h", "wait 1s", "HTTP 401"]
    )
    | st.sampled_from(CODES)
    | st.text(max_size=12),
    max_size=3,
).map(" ".join)
statuses = st.sampled_from([None, 200, 400, 401, 402, 403, 404, 408, 413, 429, 500, 503, 529])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | statuses | sentences | st.just("retry"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*_FIELDS, "next", "action"]), inner, max_size=4)
    ),
    max_leaves=12,
)
hint_rows = st.sampled_from(
    [row for table in (hints.LASTING, hints.PASSING, hints.TOPICS, hints.LAST) for row in table.rows]
)
ENVELOPES = [
    lambda payload: {"error": payload},
    lambda payload: [payload],
    json.dumps,
    lambda payload: {"name": "APIError", "data": {"responseBody": json.dumps(payload)}},
    lambda payload: {"error": {"metadata": {"raw": json.dumps(payload)}}},
]


@given(values | st.text() | st.binary(), statuses, st.dictionaries(st.just("retry-after"), st.text()))
@example("\ud800 \0", None, {})
def test_anything_gets_a_verdict_that_keeps_the_rule(payload, status, headers):
    verdict = judge(payload, status, headers)
    assert 0 < len(verdict.detail) <= 2000
    assert b"\0" not in verdict.detail.encode()
    assert verdict.retry_after is None or 0 <= verdict.retry_after < float("inf")
    assert (verdict.kind is Kind.UNKNOWN) == (verdict.evidence is Evidence.NONE)
    if verdict.stop:
        assert verdict.evidence.firm
        assert verdict.kind in (Kind.AUTH, Kind.QUOTA, Kind.MODEL_NOT_FOUND)
        assert not verdict.retryable
    if verdict.label in (Label.PROVIDER_RATE_LIMITED, Label.PROVIDER_UNAVAILABLE):
        assert verdict.retryable or verdict.retry_after >= 3600


@given(
    hint_rows,
    statuses,
    st.sampled_from(["", "fetch failed", "Not now"]),
    st.none() | st.booleans(),
    st.none() | st.sampled_from(CODES),
)
def test_a_hint_never_stops_and_never_takes_a_retry_away(hint, status, message, is_retryable, code):
    def error(text):
        return {"name": "APIError", "data": {"message": text, "isRetryable": is_retryable, "code": code}}

    without = judge(error(message), status)
    hinted = judge(error(f"{message}: {hint.example}"), status)
    assert hinted.stop <= without.stop
    assert hinted.retryable >= without.retryable


@given(sentences | values.map(json.dumps), st.integers(0, 3599))
def test_no_text_makes_a_retry_notice_stop(text, wait):
    verdict = judge({"type": "retry", "message": text, "next": (NOW + wait) * 1000}, now=NOW)
    assert (verdict.stop, verdict.retryable, verdict.evidence.firm) == (False, True, False)


@given(values, st.sampled_from([400, 401, 429]), st.integers(3600, 10**7))
def test_a_wait_of_an_hour_is_quota_whatever_else_is_said(payload, status, wait):
    verdict = judge(payload, status, {"retry-after": str(wait)})
    assert brief(verdict) == "quota structured stop"


@given(st.sampled_from(FIXTURES), st.lists(st.sampled_from(ENVELOPES), min_size=1, max_size=3))
def test_an_envelope_keeps_the_verdict(fixture, envelopes):
    wrapped = fixture.payload(NOW)
    for envelope in envelopes:
        wrapped = envelope(wrapped)
    expected = judge(fixture.payload(NOW), fixture.status, fixture.headers, NOW)
    assert judge(wrapped, fixture.status, fixture.headers, NOW) == expected


@given(st.dictionaries(st.sampled_from(list(_FIELDS)), values, max_size=5), statuses)
def test_the_order_of_fields_does_not_matter(payload, status):
    assert judge(dict(reversed(payload.items())), status, now=NOW) == judge(payload, status, now=NOW)
