"""A known secret is masked however it is encoded, in a whole text and in a stream."""

import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.redaction import MASK, Redactor

KEY = "q7/Lm+Xv-93_" + "".join(f"{number:x}Zk~?" for number in range(16))
RED, PLAIN = "\x1b[01;31m", "\x1b[m\x1b[K"
SPELLINGS = [
    str,
    lambda letter: f"%{ord(letter):02X}",
    lambda letter: f"%25{ord(letter):02x}",
    lambda letter: f"\\u{ord(letter):04x}",
    lambda letter: f"\\\\u{ord(letter):04X}",
    lambda letter: letter.replace("/", "\\/"),
]


def streamed(text, size):
    mask = Redactor([KEY]).stream()
    return "".join(mask.feed(text[at : at + size]) for at in range(0, len(text), size)) + mask.finish()


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("before", ["", "a:", "api:", "user:x" * 9])
@pytest.mark.parametrize("after", ["", "\n", "; and more"])
def test_base64_is_masked_at_any_alignment_and_across_its_line_breaks(encode, before, after):
    text = encode(f"{before}{KEY}{after}".encode()).decode()
    for written in (text, json.dumps(text)[1:-1], text.replace("\n", "\r\n"), quote(text.replace("\n", ""))):
        masked = Redactor([KEY]).mask_known(written)
        assert masked.count(MASK) == 1
        assert len(masked) <= len(before + after) * 4 // 3 + len(MASK) + 12
        assert streamed(written, 1) == streamed(written, 7) == masked


@given(
    st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=5),
    st.sampled_from(["", RED, PLAIN, json.dumps(RED)[1:-1]]),
    st.integers(1, len(KEY) - 1),
    st.integers(1, 40),
)
def test_escapes_and_colour_codes_hide_nothing(spellings, colour, at, size):
    letters = [spellings[number % len(spellings)](letter) for number, letter in enumerate(KEY)]
    text = f"5%20 {RED}{''.join(letters[:at])}{colour}{''.join(letters[at:])}{PLAIN} 100%"
    assert Redactor([KEY]).mask_known(text) == streamed(text, size) == f"5%20 {RED}{MASK}{PLAIN} 100%"


@given(st.text("q7/%25\\u0a\x1b[m\n\r"), st.integers(1, 5))
def test_text_without_a_secret_passes_unchanged(text, size):
    assert streamed(text, size) == text


@pytest.mark.parametrize("secret", ['pä"ss wörd\\1', "41-starts-like-an-escape"])
def test_awkward_secrets_are_masked(secret):
    for written in (f"%{secret}", quote(secret).replace("%C3", "%c3"), json.dumps(json.dumps(secret))):
        assert len(Redactor([secret]).mask_known(written).replace(MASK, "")) <= 6


def test_a_stream_holds_back_no_finished_line_and_no_endless_colours():
    mask = Redactor([KEY]).stream()
    assert mask.feed("ends in q\n") == "ends in q\n"
    assert mask.feed("q" + RED * 10_000).startswith("q")
