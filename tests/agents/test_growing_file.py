import json

from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.agents import growing_file
from stopline.agents.growing_file import GrowingFile


def read_all(file):
    return [value for values in iter(file.read, None) for value in values]


@settings(max_examples=30)
@given(st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=9)), max_size=5), st.integers(1, 30))
def test_each_line_is_read_once_however_it_was_written(tmp_path_factory, values, piece):
    file = GrowingFile(tmp_path_factory.mktemp("file") / "lines")
    data = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()
    found = read_all(file)  # before there is a file
    for end in range(piece, len(data) + piece, piece):
        file.path.write_bytes(data[:end])
        found += read_all(file)
    assert found == values


def test_a_line_that_is_too_long_or_no_object_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(growing_file, "READ_SIZE", 16)
    monkeypatch.setattr(growing_file, "LINE_LIMIT", 64)
    (tmp_path / "lines").write_text(json.dumps({"long": ["x"] * 100}) + '\n[1]\nnonsense\n{"a": 1}\n')
    assert read_all(GrowingFile(tmp_path / "lines")) == [{"a": 1}]
