"""A whole state folder, saved and brought back, whatever may happen to it in between."""

import asyncio
import fcntl
import os
import shutil
import tempfile
import zlib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.agents.command import invocation
from stopline.agents.console import Console
from stopline.jobs.options import read_options
from stopline.jobs.state import identity
from stopline.jobs.state.keeper import StateKeeper
from stopline.redaction import Redactor
from stopline.runs.record import Attempt, Record, State, Surface, ToolCall, ToolState

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CALL = ToolCall(
    number=1, name="Bash", input="cat plans", state=ToolState.SUCCEEDED, attempt=1, started_at=NOW
)
RECORD = Record(
    id="r",
    surface=Surface.ACTION,
    agent="claude",
    created_at=NOW,
    state=State.FAILED,
    tools_ran=True,
    attempts=(Attempt(1, NOW, session="s-1"),),
    tool_calls=(CALL,),
)
TRANSCRIPT = ".claude/projects/work/s-1.jsonl"
SESSION = {TRANSCRIPT: b'{"type":"user","plans":1}\n' * 3, ".claude/projects/work/s-1/result.txt": b"plans"}


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def run(root, home, *, writes=(), prompt="Do it", ends=RECORD):
    """One run, whose agent appends `writes` to its files. Gives what it could go on from."""

    async def keep():
        variables, argv = {"HOME": str(root / home)}, ["claude", "-p"]
        agents = {None: invocation(argv, None, None, variables, False, Console(attached=False))}
        keeper = StateKeeper(root / "state", read_options({}), argv, prompt, agents, Redactor())
        async with keeper:
            keeper._tree = None  # git takes most of the time, and has a test of its own
            continuation = await keeper.restore()
            for name, content in dict(writes).items():
                (root / home / name).parent.mkdir(parents=True, exist_ok=True)
                with (root / home / name).open("ab") as file:
                    file.write(content)
            await keeper.finish(ends)
        return continuation

    return asyncio.run(keep())


def test_a_session_is_carried_from_one_home_to_the_next_as_it_grows(tmp_path):
    run(tmp_path, "a", writes=SESSION)
    assert run(tmp_path, "b", writes={TRANSCRIPT: b"more plans\n"}).sessions == {None: "s-1"}
    run(tmp_path, "c")
    assert files_in(tmp_path / "c") == SESSION | {TRANSCRIPT: SESSION[TRANSCRIPT] + b"more plans\n"}


@pytest.mark.parametrize(
    ("later", "same"), [("\ufeffFix  1\r\n2 ", True), ("Fix 12", False), ("Fi x 1 2", False)]
)
def test_a_prompt_is_the_same_if_its_words_are(tmp_path, later, same):
    run(tmp_path, "a", writes=SESSION, prompt="Fix 1 2")
    assert bool(run(tmp_path, "b", prompt=later)) is same


@given(st.lists(st.text("ab \n", max_size=3).map(str.encode)))
def test_a_prompt_is_the_same_in_whatever_pieces_it_arrives(pieces):
    assert identity._hash(pieces) == identity._hash([b" ".join(b"".join(pieces).split())])


def test_a_session_that_lacks_even_its_prompt_is_not_resumed_and_its_calls_are_handed_on(tmp_path):
    run(tmp_path, "a", writes={TRANSCRIPT: b'{"type":"call-started"}\n'})
    continuation = run(tmp_path, "b")
    assert (continuation.sessions, continuation.earlier.tool_calls) == ({}, (CALL,))


def test_a_run_is_refused_while_a_file_of_the_folder_is_locked_as_from_another_nfs_client(tmp_path):
    run(tmp_path, "a", writes=SESSION)
    with (tmp_path / "state/stopline-state/.gitignore").open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(ValueError, match="another run is using"):
            run(tmp_path, "b")


ODD_VALUES = st.sampled_from(
    [
        *(None, True, 0, -1, 2**63 - 1, 2**64 - 1, 1e308, [], {}, "", "x" * 300, "0001-01-01T00:00:00"),
        *(
            "..",
            "../../outside/kept",
            "work/s-1/../../../../../outside/kept",
            "work/../s-1.jsonl",
            "/",
            "a\0",
        ),
        *("work/s-1.jsonl/x", "work/s-1", "work/s-2.jsonl", "work/s-1.jsonl\n", "state.json"),
    ]
)


def edit_the_state(path, data):
    """With a right checksum, as no accident would."""
    document = place = orjson.loads(path.read_bytes())
    key = data.draw(st.sampled_from(["format", *["state"] * 9]))
    while isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 9)):
        place = place[key]
        keys = list(place) if isinstance(place, dict) else range(len(place))
        key = data.draw(st.sampled_from([*keys, *(key for key in ("sessions", "copies") * 9 if key in keys)]))
    place[key] = data.draw(ODD_VALUES)
    path.write_bytes(orjson.dumps(document | {"checksum": zlib.crc32(orjson.dumps(document["state"]))}))


def damage(path, outside, data):
    content = path.read_bytes() if path.exists() else b"foreign"
    at = int(data.draw(st.floats(0, 1)) * len(content))
    (outside / "twin").write_bytes(content)
    path.unlink(missing_ok=True)
    ways = [
        lambda: None,
        lambda: path.write_bytes(content[:at]),
        lambda: path.write_bytes(content[:at] + data.draw(st.binary(min_size=1)) + content[at + 1 :]),
        lambda: path.write_bytes(content + b"an unfinished write"),
        lambda: path.symlink_to(outside / data.draw(st.sampled_from(["twin", "kept", "absent", "."]))),
        lambda: path.hardlink_to(outside / data.draw(st.sampled_from(["twin", "kept"]))),
        lambda: os.mkfifo(path),
        path.mkdir,
    ]
    data.draw(st.sampled_from(ways))()


@given(st.data(), st.booleans())
@settings(max_examples=int(os.environ.get("STATE_EXAMPLES", 150)))
def test_a_damaged_folder_goes_on_whole_or_is_refused_and_nothing_outside_changes(data, edited):
    with tempfile.TemporaryDirectory() as name:
        root, folder, outside = Path(name), Path(name, "state/stopline-state"), Path(name, "outside")
        run(root, "a", writes=SESSION)
        shutil.rmtree(root / "a")
        outside.mkdir()
        (outside / "kept").write_text("kept")
        if edited:
            edit_the_state(folder / "state.json", data)
        else:
            own = sorted(folder.iterdir(), key=lambda path: path.stat().st_size)
            damage(
                data.draw(st.sampled_from([*own, folder / "state.draft", folder / f"session-{0:016}"])),
                outside,
                data,
            )
        before = files_in(outside), [path.stat().st_mode for path in outside.iterdir()]
        ends = replace(RECORD, state=data.draw(st.sampled_from([State.FAILED, State.SUCCEEDED])))
        try:
            continuation = run(root, "b", writes={TRANSCRIPT: b"more\n"}, ends=ends)
        except ValueError as error:
            refusal = str(error)
        else:
            refusal = None
        assert (files_in(outside), [path.stat().st_mode for path in outside.iterdir()]) == before
        assert all(path.startswith(("state/", "outside/", "b/.claude/projects/")) for path in files_in(root))
        if refusal:
            assert refusal.startswith("--state: ")
        elif not edited:  # anything less than the whole session would repeat a tool call
            assert continuation.sessions == {None: "s-1"}
            assert files_in(root / "b") == SESSION | {TRANSCRIPT: SESSION[TRANSCRIPT] + b"more\n"}
