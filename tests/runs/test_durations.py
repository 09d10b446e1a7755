import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("90", 90),
        ("1.5h", 5400),
        ("1h30m", 5400),
        (" 1H 30M\r", 5400),
        ("15 minutes", 900),
        ("250ms", 0.25),
        ("7d", 604800),
        ("None", math.inf),
    ],
)
def test_a_duration_is_read_as_people_type_it(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5s", "1h30", "5 parsecs", "1,5h", "nan", "1e9", "9" * 400])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="15m"):
        parse_duration(text)


def test_zero_is_refused_because_it_could_mean_no_limit_or_no_time():
    with pytest.raises(ValueError, match="none"):
        parse_duration("0s")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.25, "0.25s"), (2.34, "2.3s"), (59.6, "1m"), (578, "9m38s"), (17999.9, "5h"), (90000, "1d1h")],
)
def test_a_duration_is_written_in_its_two_largest_units(seconds, text):
    assert format_duration(seconds) == text


@given(st.floats(0.1, 1e9))
def test_what_is_written_reads_back_nearly_the_same(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@given(st.text() | st.text("0123456789. hmsd"))
def test_any_text_gives_a_positive_time_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert parse_duration(text) > 0
