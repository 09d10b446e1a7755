import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rule.verdicts import brief, judge

NOW = 1_800_000_000  # Friday 15 January 2027, 08:00:00 UTC, which is 03:00 in New York
HOUR, DAY = 3600, 86400


@pytest.fixture(autouse=True, scope="module")
def _in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Upgrade to Pro or try again at 7:30 AM.", 4.5 * HOUR),  # Codex
        ("Try again at 12:05 PM.", 9 * HOUR + 300),
        ("Try again at Jan 17th, 2027 12:00 AM.", 2 * DAY - 3 * HOUR),
        ("Try again at Mar 15th, 2027 3:00 AM.", 59 * DAY - HOUR),  # summer time has begun
        ("resets 3pm (Europe/Paris)", 6 * HOUR),  # Claude Code
        ("resets 2am", 23 * HOUR),
        ("resets 8:30am (UTC)", 1800),
        ("resets 6am (America/Argentina/Buenos_Aires)", HOUR),
        ("resets Jan 16, 9am (Asia/Tokyo)", 16 * HOUR),
        ("resets Jan 16 at 9:30am (Etc/GMT-9)", 16.5 * HOUR),
        ("resets Jan 16", 21 * HOUR),
        ("resets Mon 3:00am", 3 * DAY),
        ("Your limit will reset at 5am (America/Chicago).", 3 * HOUR),
        (f"Claude AI usage limit reached|{NOW + 7200}", 7200),
        ("Access resets at 10:57\u202fPM GMT-3.", 17 * HOUR + 57 * 60),  # Gemini CLI
        ("Access resets at 3:30 PM GMT+5:30.", 2 * HOUR),
        ("Access resets at 1:00 AM PST.", HOUR),
        ("It will reset in 1 day 2 hours.", DAY + 2 * HOUR),  # OpenCode
        ("It will reset in less than a minute.", 60),
        ("The quota will reset at 01-16 09:25:00 UTC.", DAY + 85 * 60),  # Qwen Code
        ("You will regain access on 2027-02-01 at 00:00 UTC.", 17 * DAY - 8 * HOUR),
        ("resets at 2027-01-15T15:00:00Z (2056)", 7 * HOUR),
        ("It will reset at 2027-01-15 18:00:00 +0800 CST", 2 * HOUR),
        ("It will reset at 2027-01-15 21:01:21", None),  # on whose clock?
        ("Try again at 14:05", None),
        ("Try again at Jan 14th, 2027 3:00 AM.", None),
        ("resets Jan 3, 9am", None),
        ("resets Feb 30, 9am", None),
        ("resets 3pm (Atlantis/Harbour)", None),
        ("Try again. 500 requests were made", None),
    ],
)
def test_a_reset_is_read_as_each_agent_names_it(words, seconds):
    assert judge(f"You've hit your usage limit. {words}", now=NOW).retry_after == seconds


@pytest.mark.parametrize(("late", "seconds"), [(0, 60), (20, 40), (200, 5), (400, DAY - 400)])
def test_a_minute_that_has_just_begun_is_not_taken_for_tomorrow_s(late, seconds):
    assert judge("You've hit your limit · resets 3am", now=NOW + late).retry_after == seconds


def test_a_date_in_january_is_next_year_s_in_december():
    assert judge("Limit reached · resets Jan 1, 8am (UTC)", now=NOW - 16 * DAY).retry_after == 2 * DAY


def test_a_throttle_that_mentions_the_day_s_reset_stays_a_throttle():
    verdict = judge("Only 20 requests per minute. The daily allowance resets at 00:00 UTC", 429, now=NOW)
    assert (brief(verdict), verdict.retry_after) == ("rate_limit structured retry", None)


@given(st.integers(1, 23 * 60))
def test_any_minute_of_the_coming_day_is_found_again(minutes):
    reset = datetime.fromtimestamp(NOW + minutes * 60, UTC).astimezone()
    assert judge(f"Try again at {reset:%-I:%M %p}.", now=NOW).retry_after == minutes * 60
