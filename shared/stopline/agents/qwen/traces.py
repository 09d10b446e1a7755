"""Has Qwen Code write its traces to a private file, to learn why its last response ended (0.24.4).

After a tool result, its request log gives "stop" whatever the provider said. Its traces have the truth.
With a file to write to, its telemetry sends nothing anywhere. If the user's telemetry is on, it is left
as it is, and a script in Qwen's process copies the reasons to our file.
"""

import mmap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stopline.agents.node_preload import with_preload
from stopline.agents.qwen.command_line import QwenCommandLine
from stopline.agents.qwen.responses import ROOT_PROMPT
from stopline.agents.qwen.settings import settings_files
from stopline.agents.settings import setting
from stopline.agents.spec import Command
from stopline.agents.tap_routes import in_an_env_file
from stopline.patterns import compiled
from stopline.processes.temporary import temporary_folder

_PRELOAD = Path(__file__).with_name("copy_finish_reasons.js")
_PROMPT_ID, _REASON = b'\n    "qwen-code.prompt_id": "', b'\n    "finish_reason": "'
_AT_THE_LIMIT = r"length|max_(?:output_)?tokens"
_FILTERED = r"content_filter|refusal|(?:image_)?(?:safety|recitation|prohibited_content)|blocklist|spii"


@contextmanager
def tracing(command: Command, file: Path, *, wrapped: bool) -> Iterator[Command]:
    """Gives the command that writes the reasons to `file`."""
    variables, users_own = command.variables, _has_telemetry(command, wrapped)
    if not (users_own or wrapped):  # our file sends nothing, so `--no-telemetry` loses nothing
        options = QwenCommandLine(command.arguments).options
        command = command._replace(arguments=options.without("--telemetry").words())
    if not users_own:
        # With "1", the script can tell when a wrapper has set the usual "true".
        ours = {"ENABLED": "1", "OUTFILE": str(file), "LOG_PROMPTS": "false"}
        command = _with_variables_in_sandbox(command, {f"QWEN_TELEMETRY_{name}": ours[name] for name in ours})
    with ExitStack() as stack:
        if users_own or wrapped:
            values = {"file": str(file), "earlierEndpoint": variables.get("QWEN_TELEMETRY_OTLP_ENDPOINT", "")}
            with suppress(OSError):
                folder = stack.enter_context(temporary_folder())
                agent = "qwen" if wrapped else None
                command = with_preload(command, folder, _PRELOAD, values, agent, only_launchers=not users_own)
        yield command


def _with_variables_in_sandbox(command: Command, variables: dict[str, str]) -> Command:
    """Its container has the temporary folder mounted, but gets only the variables that SANDBOX_ENV lists."""
    listed = command.variables.get("SANDBOX_ENV", "")
    if "," not in "".join(variables.values()) and (listed or not in_an_env_file(("SANDBOX_ENV",), command)):
        pairs = [f"{name}={value}" for name, value in variables.items()]
        variables = variables | {"SANDBOX_ENV": ",".join(filter(None, [listed, *pairs]))}
    return command.with_variables(variables)


def _has_telemetry(command: Command, wrapped: bool) -> bool:
    """As in Qwen, an option wins over the variable, and the variable over the settings."""
    options = QwenCommandLine([] if wrapped else command.arguments).options
    if options.without("--telemetry") != options:
        return options.has("--telemetry")
    if (said := command.variables.get("QWEN_TELEMETRY_ENABLED")) is not None:
        return said in ("1", "true")
    files = settings_files(command.directory or ".", command.variables)
    return bool(setting(files, "telemetry", "enabled", comments=True))


def last_finish_reason(file: Path, session: str) -> str:
    """In OpenAI's words, for the root of `session` or, if that is empty, of any session."""
    with (
        suppress(OSError, ValueError),  # there is no file, or it is empty
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as traces,
    ):
        at = len(traces)
        while (at := traces.rfind(_REASON, 0, at)) > 0:
            prompt = _text_after(traces, traces.rfind(_PROMPT_ID, 0, at) + len(_PROMPT_ID))
            if f"{session}{ROOT_PROMPT}" in prompt:
                reason = _text_after(traces, at + len(_REASON)).lower()
                if compiled(_AT_THE_LIMIT).fullmatch(reason):
                    return "length"
                return "content_filter" if compiled(_FILTERED).fullmatch(reason) else reason
    return ""


def _text_after(traces: mmap.mmap, start: int) -> str:
    return traces[start : start + 200].partition(b'"')[0].decode(errors="replace")
