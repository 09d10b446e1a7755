import json

import pytest

from tests.rule.verdicts import judge
from tests.support.payloads import FIXTURES


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_the_library_gives_a_fixture_its_verdict_whether_parsed_text_or_bytes(fixture):
    parsed = fixture.payload()
    text = parsed if isinstance(parsed, str) else json.dumps(parsed)
    for payload in (parsed, text, text.encode()):
        verdict = judge(payload, fixture.status, fixture.headers)
        assert {field: getattr(verdict, field) for field in fixture.verdict} == fixture.verdict


def test_a_fixture_s_name_says_its_shape():
    assert len(FIXTURES) >= 80
    for fixture in FIXTURES:
        assert fixture.is_retry_status == (fixture.next_in is not None), fixture.name
        assert fixture.is_provider_body == (fixture.status is not None), fixture.name
        assert fixture.is_retry_status or fixture.is_provider_body or fixture.is_opencode_error, fixture.name
