"""The files that stopline has Gemini CLI write, or mends for it."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from stopline.agents.console import Console
from stopline.agents.gemini import registry_lock
from stopline.agents.gemini.recording import recording
from stopline.agents.gemini.sessions import GeminiSessions, restore_erased_turn
from stopline.agents.session_files import Place
from stopline.agents.spec import Command
from tests.support.programs import PATH, program

TURN = [{"id": "prompt"}, {"id": "reply", "toolCalls": []}, {"$set": {}}]


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        (TURN, [{"$rewindTo": "prompt"}, {"$set": {}}]),
        (TURN, [{"$patch": {"removeIds": ["prompt", "reply"]}}]),
        ([*TURN, {"id": "next"}, {"$rewindTo": "next"}], []),
        ([*TURN, {"$rewindTo": "prompt"}, {"id": "the user's own new start"}], []),
    ],
)
def test_only_a_last_turn_with_tool_calls_is_restored(tmp_path, kept, dropped):
    file = tmp_path / "session.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in (*kept, *dropped)))
    restore_erased_turn(file)
    assert list(map(json.loads, file.read_text().splitlines())) == kept


@pytest.mark.parametrize("name", ["../../../settings.json", "session-2027-01-02T09-06-bbbbbbbb.jsonl"])
def test_only_the_sessions_own_file_is_put_in_place(tmp_path, name):
    with pytest.raises(ValueError, match="not the file"):
        GeminiSessions().destination("aaaaaaaa-1", name, Place([], [], tmp_path, {}, tmp_path))


def command(folder, *arguments, **variables):
    environment = {"HOME": str(folder), "TMPDIR": str(folder), **variables}
    return Command(["gemini"], list(arguments), str(folder), environment, False, Console(False))


def test_the_users_own_recording_is_read_from_its_end_and_kept(tmp_path):
    own, given = tmp_path / "own.jsonl", command(tmp_path, "--record-responses", "own.jsonl")
    own.write_text('{"old": 1}\n')
    with recording(given, wrapped=False) as (changed, file):
        own.write_text('{"old": 1}\n{"new": 1}\n')
        assert (changed, file.read()) == (given, [{"new": 1}])
    assert "new" in own.read_text()


def test_our_recording_keeps_nothing_that_has_been_read(tmp_path):
    with recording(command(tmp_path), wrapped=False) as (_, file):
        for piece, read in (('{"answer": 1}\n{"ans', [{"answer": 1}]), ('wer": 2}\n', [{"answer": 2}])):
            with file.path.open("a") as appended:
                appended.write(piece)
            assert (file.read(), set(file.path.read_bytes())) == (read, {0})


@pytest.mark.parametrize(
    ("arguments", "variables", "mounts"),
    [
        (["-s"], {}, "{0}:{0}:rw"),
        ([], {"GEMINI_SANDBOX": "docker", "SANDBOX_MOUNTS": "/data"}, "/data,{0}:{0}:rw"),
        (["--no-sandbox"], {}, ""),
    ],
)
def test_a_container_gets_the_private_file_mounted(tmp_path, monkeypatch, arguments, variables, mounts):
    monkeypatch.setattr(sys, "platform", "linux")
    with recording(command(tmp_path, *arguments, **variables), wrapped=False) as (changed, file):
        assert changed.environment.get("SANDBOX_MOUNTS", "") == mounts.format(file.path)
        assert (changed.arguments[-1], file.path.stat().st_mode & 0o077) == (str(file.path), 0)
    assert not file.path.exists()


@pytest.mark.parametrize(
    ("source", "words", "records"),
    [
        ('"record-responses"', "-p hello", True),
        ('"record-responses"', "mcp list", False),
        ('"record-responses"', "--record-responses=own -p hello", False),
        ("an old version", "-p hello", False),
    ],
)
def test_a_wrappers_gemini_gets_the_flag_only_where_it_can_take_it(tmp_path, source, words, records):
    (tmp_path / "gemini-main.js").write_text(source)
    (tmp_path / "gemini.js").write_text("console.log(process.env.NODE_OPTIONS, ...process.argv.slice(2))")
    given = command(tmp_path, PATH=PATH, NODE_OPTIONS="--no-warnings")
    with recording(given, wrapped=True) as (changed, file):
        assert changed.environment["NODE_OPTIONS"] == "--no-warnings"  # it may be passed on to a container
        argv = ["node", tmp_path / "gemini.js", *words.split()]
        printed = subprocess.check_output(argv, env=changed.environment, text=True)
    assert printed == f"--no-warnings {f'--record-responses {file.path} ' * records}{words}\n"


def test_the_launcher_for_node_changes_nothing_that_another_program_needs(tmp_path):
    shows = "node -p 'process.env[`A-B`] + process.argv.slice(1)' one 'two words'"
    script = f'unset NODE_OPTIONS; env A-B=kept: {shows}; cd "$(dirname "$(command -v node)")/../lib"; pwd -P'
    lib = os.path.realpath(f"{program('node')}/../../lib")
    with recording(command(tmp_path, PATH=PATH), wrapped=True) as (changed, _):
        printed = subprocess.check_output(["sh", "-c", script], env=changed.environment, text=True)
    assert printed == f"kept:one,two words\n{lib}\n"


@pytest.mark.parametrize(
    ("script", "version"),
    [
        ("gemini", "old"),
        ('node --no-warnings "$(command -v gemini)"', "old"),
        ('saved=$(command -v gemini); PATH=$HOME/new:$PATH "$saved"', "old"),
        ('PATH=$(echo "$PATH" | sed s,/old:,/new:,); gemini', "new"),  # as `nvm use` does
    ],
)
def test_a_wrapper_gets_the_gemini_and_the_node_that_it_would_get_alone(tmp_path, script, version):
    for folder in (tmp_path / "old", tmp_path / "new"):
        folder.mkdir()
        shows = f'console.log("{folder.name}", process.argv[2]) // "record-responses"'
        (folder / "gemini.js").write_text(f"#!/usr/bin/env node\n{shows}")
        (folder / "gemini.js").chmod(0o755)
        (folder / "gemini").symlink_to("gemini.js")
        (folder / "node").symlink_to(program("node"))
    given = command(tmp_path, PATH=f"{tmp_path}/old:{PATH}", HOME=str(tmp_path))
    with recording(given, wrapped=True) as (changed, _):
        argv = ["sh", "-c", f"unset NODE_OPTIONS; {script}; command -v node"]
        printed = subprocess.check_output(argv, env=changed.environment, text=True)
    assert printed == f"{version} --record-responses\n{tmp_path}/{version}/node\n"


@pytest.mark.parametrize("taken_again", [False, True])
def test_only_a_lock_that_nobody_touches_is_removed(tmp_path, monkeypatch, taken_again):
    lock = tmp_path / ".gemini/projects.json.lock"
    lock.mkdir(parents=True)
    monkeypatch.setattr(registry_lock, "PATIENCE", 0)

    async def meanwhile():
        if taken_again:
            asyncio.get_running_loop().call_soon(os.utime, lock, (1, 1))
        await registry_lock.remove_abandoned_lock(command(tmp_path))

    asyncio.run(meanwhile())
    assert lock.exists() is taken_again
