import pytest

from stopline.redaction import MASK, Redactor
from stopline.runs.live_text import GAP, LiveText
from stopline.runs.observations import MAX_ANSWER

SECRET = "QZ7-known-secret-WX9"


def shown(text, piece):
    live = LiveText(Redactor.from_environment({"API_KEY": SECRET}))
    return "".join(live.feed(text[at : at + piece]) for at in range(0, len(text), piece)) + live.finish()


@pytest.mark.parametrize("piece", [999, 3 * MAX_ANSWER])
def test_a_text_past_the_bound_keeps_its_start_and_its_end(piece):
    start, end = shown(f"first {'.' * 2 * MAX_ANSWER} {SECRET} last", piece).split(GAP)
    assert start.startswith("first ")
    assert end.endswith(f"... {MASK} last")
    assert len(start) + len(end) < MAX_ANSWER + 50_000


def test_a_text_just_past_the_bound_is_whole_even_with_a_secret_across_it():
    text = f"{'.' * (MAX_ANSWER - 8)}{SECRET} last"
    assert shown(text, 999) == text.replace(SECRET, MASK)


@pytest.mark.parametrize("filler", [40_000 - 8, 50_000])
def test_no_half_of_a_secret_shows_at_either_edge_of_the_gap(filler):
    text = shown(f"{'.' * (MAX_ANSWER - 8)}{SECRET}{'.' * 100_000}{SECRET}{'.' * filler}", 3 * MAX_ANSWER)
    assert "QZ7" not in text
    assert "WX9" not in text
