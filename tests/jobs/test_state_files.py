"""The files in a state folder: reading them, keeping them up to date, and bringing them back."""

import json
import subprocess
import tempfile
import zlib
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.jobs.state.copies import SessionCopies
from stopline.jobs.state.folder import StateFolder
from stopline.jobs.state.saved import DamagedError, SavedSession, SavedState, SessionCopy, decode, encode
from stopline.jobs.state.session_masking import masked
from stopline.jobs.state.working_tree import WorkingTree, note_on_changes
from stopline.redaction import Redactor
from stopline.runs.record import Attempt, Record, Surface, Usage

SECRET = "correct-horse-battery"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
RECORD = Record(
    id="r",
    surface=Surface.ACTION,
    agent="claude",
    created_at=NOW,
    attempts=(Attempt(1, NOW, session="s-1", wait=0.1),),
    usage=Usage(1, 2, cost_usd=1e-7),
)
COPY = "session-" + "0" * 16
SESSION = SavedSession(None, "s-1", (SessionCopy("a/s.jsonl", COPY),))
STATE = SavedState("c", "s", True, RECORD, True, (SESSION,), {"é": "1"})
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.parametrize(
    "saved_as",
    [
        lambda content: content,
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
        lambda content: json.dumps(json.loads(content), indent=2).encode(),
    ],
)
def test_a_state_reads_back_however_its_text_was_saved(saved_as):
    assert decode(saved_as(encode(STATE))) == STATE


@given(st.integers(0, len(encode(STATE))), st.integers(0, 40), st.binary(max_size=8))
@settings(deadline=None)
def test_damaged_bytes_never_read_as_another_state(at, length, patch):
    content = encode(STATE)
    with suppress(DamagedError):
        assert decode(content[:at] + patch + content[at + length :]) == STATE


@given(st.data(), JSON)
@settings(deadline=None)
def test_an_edited_state_with_a_right_checksum_is_read_or_refused(data, value):
    body = place = json.loads(encode(STATE))["state"]
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.booleans())):
            break
        place = place[key]
    place[key] = value
    with suppress(DamagedError):
        state = decode(orjson.dumps({"format": 1, "checksum": zlib.crc32(orjson.dumps(body)), "state": body}))
        assert decode(encode(state)) == state


@pytest.mark.parametrize(
    "change",
    [
        {"copies": (SessionCopy("../.bashrc", COPY),)},
        {"copies": (SessionCopy("/etc/passwd", COPY),)},
        {"copies": (SessionCopy("s.jsonl", "../../.ssh/id_rsa"),)},
        {"id": "--yolo"},
    ],
)
def test_a_state_cannot_name_another_file_or_a_flag(change):
    with pytest.raises(DamagedError):
        decode(encode(replace(STATE, sessions=(replace(SESSION, **change),))))


PIECES = st.lists(st.sampled_from(["a", "é", "\n", SECRET, SECRET[:9], SECRET[9:], "x" * 5000]), max_size=5)


@given(st.lists(st.tuples(st.sampled_from("aaaw"), PIECES.map("".join)), min_size=1, max_size=6))
@settings(max_examples=40, deadline=None)
def test_the_copy_is_always_the_files_whole_lines_with_secrets_masked(writes):
    with tempfile.TemporaryDirectory() as name:
        source, elsewhere = Path(name, "s.jsonl"), Path(name, "home/s.jsonl")
        copies = SessionCopies(Path(name), Redactor([SECRET]))
        for number, (mode, text) in enumerate(writes):
            with source.open(mode, encoding="utf-8") as file:
                file.write(f"{number}:" * (number + 1) * (mode == "w") + text)
            [copy] = copies.update({"s.jsonl": source})
        reader = SessionCopies(Path(name), Redactor())
        reader.check(copy)
        reader.put_back(copy, elsewhere)
        lines, end, _ = source.read_text("utf-8").rpartition("\n")
        assert elsewhere.read_text("utf-8") == (lines + end).replace(SECRET, "[redacted]")


WEAK = ["message", "123456", "nested"]


@given(
    st.lists(st.sampled_from([*WEAK, SECRET, "\nested", '"', "\\", ": ", "é"])).map("".join), st.booleans()
)
def test_masking_changes_no_key_number_or_id_of_a_session_and_leaves_no_secret_in_a_text(text, indented):
    row = {"type": "message", "message": {"parentUuid": "a-123456", "tokens": 1234567}, "content": [text]}
    content = json.dumps(row | {"id": SECRET, SECRET: 1}, indent=2 if indented else None).encode()
    redactor = Redactor([*WEAK, SECRET])
    after = json.loads(masked("s.json", content, redactor))
    assert after == row | {"content": [redactor.mask_known(text)], "id": "[redacted]", "[redacted]": 1}


def test_a_session_that_grows_costs_only_its_new_lines(tmp_path):
    class Counting(Redactor):
        read = 0

        def mask_known(self, text):
            Counting.read += len(text)
            return text

    source, copies = tmp_path / "s.jsonl", SessionCopies(tmp_path, Counting())
    for step in range(20):
        with source.open("a") as file:
            file.write(f"{step}" * 50_000 + "\n")
        copies.update({"s.jsonl": source})
    assert Counting.read == source.stat().st_size


def test_a_file_that_is_no_text_comes_back_byte_for_byte(tmp_path):
    (source := tmp_path / "page.pdf").write_bytes(bytes(range(256)))
    copies = SessionCopies(tmp_path, Redactor([SECRET]))
    copies.put_back(*copies.update({"page.pdf": source}), source)
    assert source.read_bytes() == bytes(range(256))


def test_the_agents_own_file_stays_if_it_is_ahead_of_the_copy(tmp_path):
    (source := tmp_path / "s.jsonl").write_text(f"{SECRET}\n")
    [copy] = SessionCopies(tmp_path, Redactor([SECRET])).update({"s.jsonl": source})
    source.write_text(f"{SECRET}\nthe last tool call\n")
    SessionCopies(tmp_path, Redactor()).put_back(copy, source)
    assert source.read_text() == f"{SECRET}\nthe last tool call\n"


@pytest.mark.parametrize(
    ("content", "cause"), [(b"onf\n", "checksum"), (b"o", "cut short"), (None, "missing")]
)
def test_a_damaged_copy_is_noticed(tmp_path, content, cause):
    (source := tmp_path / "s.jsonl").write_text("one\n")
    copies = SessionCopies(tmp_path, Redactor())
    [copy] = copies.update({"s.jsonl": source})
    (tmp_path / copy.file).unlink() if content is None else (tmp_path / copy.file).write_bytes(content)
    with pytest.raises(DamagedError, match=cause):
        copies.check(copy)


def test_the_folder_is_private_has_one_user_and_is_cleared_of_our_files_alone(tmp_path):
    folder = StateFolder(tmp_path)
    folder.write(STATE)
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []
    with pytest.raises(BlockingIOError):
        StateFolder(tmp_path)
    theirs = {tmp_path / "state.json", folder.path / "notes.txt"}
    for path in theirs:
        path.touch()
    folder.clear()
    folder.release()
    assert set(filter(Path.is_file, tmp_path.rglob("*"))) == theirs


@pytest.mark.parametrize("in_git", [True, False])
def test_a_tree_is_compared_by_content_wherever_it_lies(tmp_path, in_git):
    def shell(script):
        subprocess.run(script, shell=True, cwd=tmp_path, check=True)

    def fingerprint(name):
        return WorkingTree(tmp_path / name, [tmp_path / name / "state"], Redactor()).fingerprint()

    shell("mkdir -p a/src a/state; echo old > a/src/main.py")
    if in_git:
        shell("cd a; git init -q; git add .; git -c user.name=a -c user.email=a@b commit --no-gpg-sign -qm a")
    shell("echo new > a/src/main.py; echo new > 'a/a note'; cp -R a b; touch b/state/x")
    assert note_on_changes(fingerprint("a"), fingerprint("b")) == ""
    shell("echo old > b/src/main.py; rm 'b/a note'")
    assert "These files differ: a note, src/main.py." in note_on_changes(fingerprint("a"), fingerprint("b"))
