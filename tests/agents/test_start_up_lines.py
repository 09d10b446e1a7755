"""An agent's warnings at its start are shown once, however its writes are split."""

from hypothesis import given
from hypothesis import strategies as st

from stopline.agents.start_up_lines import StartUpLines


@given(st.integers(1, 30))
def test_only_the_repeated_lines_at_the_start_are_left_out(size):
    lines = StartUpLines()

    def shown(text):
        lines.begin_attempt()
        return b"".join(lines.without_repeats(text[at : at + size]) for at in range(0, len(text), size))

    assert shown(b"Warning\nWarning\nNote\n") == b"Warning\nWarning\nNote\n"
    assert shown(b"Note\nWarning\nWarned\nNote\n") == b"Warned\nNote\n"
    assert shown(b"Warning\nWarned\n") == b""
