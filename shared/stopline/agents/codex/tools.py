"""Codex's tool calls, as its session files and its events show them (checked against 0.177.4)."""

import shlex
from contextlib import suppress

from stopline.agents.dialect import Event
from stopline.agents.tool_calls import input_line, json_hash
from stopline.json_values import object_at, objects_in, parse_json, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.policy.loops import POLLING_SECONDS
from stopline.runs.record import ToolState

# `exec` runs a script that calls the other tools, and `wait` waits for such a script.
MAY_RUN_LONG = """exec wait exec_command write_stdin shell shell_command local_shell sleep wait_agent
    command_execution collab_tool_call"""
COMMAND_IN_SCRIPT = r"""\bcmd["']?\s?:\s?(["'`])((?:(?!\1)[^\\]|\\.){1,2000}+)\1"""
PATCHED_FILE = r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]{1,500})"
CHANGING = r'(?m)^(?:Chunk ID|Wall time)\b.*|"(?:chunk_id|wall_time_seconds)":[^,}]{1,40}'
WALL_TIME = r"(?m)^Wall time:? (\d{1,9})"
EXIT_CODE = r'(?m)(?:^Process exited with code |^Exit code: |(?<!\\)"exit_code":)(-?\d{1,9})'
REFUSAL = (
    r"(?:Script failed\n.*\nOutput:\n+Script error:\n)?"
    r"(?:\w+ failed: .{0,40}Rejected\(|approval request failed|approval policy is |\w+ rejected:"
    r"|[\w ]{1,30} rejected by user|[\w ]{1,20} blocked by PreToolUse hook|MCP tool call requires approval)"
)
FAILURE = r"Script failed|failed to parse |unsupported [\w ]{0,20}call|[\w ]{1,30} failed\b"
ABORTED = r"(?:Wall time.*\n)?aborted (?:by user|before dispatch)"
SANDBOX_WORDS = r"(?i)read-only file system|operation not permitted|permission denied"
HEADER_SIZE = 300  # Codex's own lines stand before a tool's output
ITEM_STATES = {"failed": ToolState.FAILED, "declined": ToolState.REFUSED}


def call_started(call: str, item: Event, descendant: str | None) -> seen.ToolStarted:
    """From a session file, which holds the whole input, an edit's too."""
    name = text_at(item, "name") or text_at(item, "type").removesuffix("_call")
    given = item.get("arguments") or item.get("input") or item.get("action")
    arguments = parse_json(given.encode(errors="replace")) if isinstance(given, str) else given
    shown = input_line(arguments) if isinstance(arguments, dict) else _in_short(str(given or ""))
    return seen.ToolStarted(call, False, descendant, name, shown, json_hash(given), _may_run_long(name))


def call_ended(call: str, item: Event, descendant: str | None, *, logged: bool) -> seen.ToolEnded:
    """`logged`: Codex logged a command during the call. It logs none that its sandbox has blocked."""
    output = item.get("output")
    parts = objects_in(output)
    text = output if isinstance(output, str) else "".join(text_at(part, "text") for part in parts)
    header = text[:HEADER_SIZE]
    codes = compiled(EXIT_CODE).findall(text if parts else header.partition("\nOutput:")[0])
    failed = bool(codes) and codes[-1] != "0"
    if compiled(REFUSAL).match(header) or (failed and not logged and compiled(SANDBOX_WORDS).search(text)):
        state = ToolState.REFUSED
    elif compiled(ABORTED).match(header):
        state = ToolState.INTERRUPTED
    else:
        state = ToolState.FAILED if failed or compiled(FAILURE).match(header) else ToolState.SUCCEEDED
    # Codex's shortest poll is just that long, and we see its start a little late.
    waited = (took := compiled(WALL_TIME).search(header)) and int(took[1]) >= POLLING_SECONDS
    rest = [part for part in parts if "text" not in part] or item.get("tools")
    result = None if waited else json_hash([compiled(CHANGING).sub("", text), rest])
    return seen.ToolEnded(call, descendant, state, result)


def item_started(item: Event) -> seen.ToolStarted:
    """From an event, which shows the whole input only of a command and of an MCP call."""
    kind = text_at(item, "type")
    given = item.get("command") if kind == "command_execution" else item.get("arguments")
    if changes := objects_in(item.get("changes")):
        shown = " ".join(text_at(change, "path") for change in changes)
    elif isinstance(given, dict):
        shown = input_line(given)
    else:
        shown = _without_shell(text_at(item, "command")) or text_at(item, "query") or text_at(item, "prompt")
    name = ".".join(filter(None, (text_at(item, "server"), text_at(item, "tool")))) or kind
    whole = None if given is None else json_hash(given)
    return seen.ToolStarted(text_at(item, "id"), False, None, name, shown, whole, _may_run_long(kind))


def item_ended(item: Event) -> seen.ToolEnded:
    state = ITEM_STATES.get(text_at(item, "status"), ToolState.SUCCEEDED)
    if state is ToolState.FAILED and item.get("exit_code", 0) is None:  # its approval was refused
        state = ToolState.REFUSED
    result = [
        item.get("aggregated_output"),
        item.get("exit_code"),
        item.get("result"),
        object_at(item, "error"),
    ]
    return seen.ToolEnded(text_at(item, "id"), None, state, json_hash(result))


def _may_run_long(name: str) -> bool:
    return name in MAY_RUN_LONG.split()


def _in_short(script: str) -> str:
    """The commands and the patched files that a script or a patch names, or else all of it."""
    commands = [command for _, command in compiled(COMMAND_IN_SCRIPT).findall(script)]
    unescaped = [compiled(r"""\\(["'`\\])""").sub(r"\1", command) for command in commands]
    return "; ".join(unescaped + compiled(PATCHED_FILE).findall(script)) or script


def _without_shell(command: str) -> str:
    """Events give a command as `/bin/bash -lc 'make test'`."""
    if compiled(r"\S{1,100} -l?c ").match(command) and len(command) < 10_000:
        with suppress(ValueError):
            return shlex.split(command)[-1]
    return command
