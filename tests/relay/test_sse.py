import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.sse import MAX_FRAME_LINES, EventReader, Framer, FrameTooLargeError, encode_event, read_events

CASES = [
    (b"data: a\n\n", [(b"", b"a")]),
    (b"data: a\r\n\r\ndata: b\r\rdata: c\n\r", [(b"", b"a"), (b"", b"b"), (b"", b"c")]),
    (b"\xef\xbb\xbfdata: a\n\n", [(b"", b"a")]),
    (b"\xef\xbb\xbf\xef\xbb\xbfdata: a\n\ndata: b\n\n", [(b"", b"b")]),
    (b"data: a\n\n\xef\xbb\xbfdata: b\n\n", [(b"", b"a")]),
    (b": hello\ndata: a\n:\n\n: alone\n\n", [(b"", b"a")]),
    (b"data: a\r\ndata:b\r\ndata:  c\r\ndata\r\n\r\n", [(b"", b"a\nb\n c\n")]),
    (b"data\n\ndata:\ndata\n\n", [(b"", b""), (b"", b"\n")]),
    (b"event: x\nevent:y\ndata: a: b\n\ndata: c\n\n", [(b"y", b"a: b"), (b"", b"c")]),
    (b"event: x\n\ndata: a\n\n", [(b"", b"a")]),
    (b"Data: a\ndata : b\n data: c\nid: 1\nretry: 5\n\n", []),
    ("data: a\u2028b\x0b\x0c\x1c\x85é\n\n".encode(), [(b"", "a\u2028b\x0b\x0c\x1c\x85é".encode())]),
    (b"data: a\n\ndata: never dispatched\n", [(b"", b"a")]),
]


def read(pieces):
    framer = Framer()
    frames = [frame for piece in pieces for frame in framer.feed(piece)]
    last = framer.finish()
    assert b"".join(raw for raw, _, _ in frames) + (last[0] if last else b"") == b"".join(pieces)
    return [(name, data) for _, name, data in frames if data is not None]


def by_the_standard(stream):
    events, name, data = [], b"", b""
    for line in re.split(rb"\r\n|\n|\r", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        field, value = re.fullmatch(rb"([^:]*)(?:: ?(.*))?", line).groups(b"")
        if not line:
            events += [(name, data[:-1])] if data else []
            name, data = b"", b""
        elif field == b"data":
            data += value + b"\n"
        elif field == b"event":
            name = value
    return events


@pytest.mark.parametrize(("stream", "events"), CASES)
def test_a_stream_gives_the_same_events_wherever_it_is_split(stream, events):
    for at in range(len(stream) + 1):
        assert read([stream[:at], b"", stream[at:]]) == events
    assert read([bytes([byte]) for byte in stream]) == events


@given(
    st.lists(
        st.lists(
            st.sampled_from(
                [
                    b"data: x\n\n",
                    b"data: ",
                    b"event: ",
                    b"data",
                    b"event",
                    b":",
                    b" ",
                    b"x",
                    b"\r",
                    b"\n",
                    b"\n\n",
                    b"\xef\xbb",
                    b"\xbf",
                ]
            )
        ).map(b"".join)
    )
)
def test_any_stream_is_read_as_the_standard_says(pieces):
    assert read(pieces) == by_the_standard(b"".join(pieces))


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r", b"\r\n"])
def test_a_last_frame_without_its_blank_line_can_be_asked_for(ending):
    framer = Framer()
    assert framer.feed(b"event: e\ndata: z" + ending) == []
    assert framer.finish() == (b"event: e\ndata: z" + ending, b"e", b"z")


@pytest.mark.parametrize("piece", [b"x" * 30, b"data: x\n" * 4, b"data: " + b"x" * 100 + b"\n\n"])
def test_a_frame_past_the_limit_is_refused(piece):
    framer = Framer(limit=100)
    with pytest.raises(FrameTooLargeError, match="longer than 100 bytes"):
        [framer.feed(piece) for _ in range(4)]


def test_the_limit_is_on_a_frame_and_not_on_the_stream():
    assert len(Framer(limit=100).feed(b"data: x\n\n" * 1000)) == 1000


def test_endless_short_lines_are_refused_before_they_fill_memory():
    with pytest.raises(FrameTooLargeError, match="lines"):
        Framer().feed(b":\n" * (MAX_FRAME_LINES + 1))


def test_a_reader_gives_whole_events_with_the_last_id_however_the_bytes_are_split():
    stream = (
        encode_event(b"a", "first", id=7)
        + b": ping\n\ndata: id: 9\nvalid: 9\n\nid: 8\rid: \0\r\r"
        + encode_event(b"c", newline=b"\r\n")
        + b"id\ndata: d\n\ndata: unfinished\n"
    )
    expected = [
        ("7", "first", b"a"),
        ("7", "message", b"id: 9"),
        ("8", "message", b"c"),
        ("", "message", b"d"),
    ]
    for at in range(len(stream)):
        reader = EventReader()
        assert reader.feed(stream[:at]) + reader.feed(stream[at:]) == expected


async def test_events_can_be_read_from_a_response():
    async def chunks():
        yield b"event: x\nda"
        yield b"ta: 1\n\n"

    assert [event async for event in read_events(chunks())] == [("", "x", b"1")]
