"""Has Qwen Code write its traces to a private file, to learn why its last response ended (0.24.4).

After a tool result, its request log gives "stop" whatever the provider said. Its traces have the truth.
With a file to write to, its telemetry sends nothing anywhere.
"""

import mmap
from contextlib import suppress
from pathlib import Path

from stopline.agents.qwen.command_line import QwenCommandLine
from stopline.agents.qwen.responses import ROOT_PROMPT
from stopline.agents.qwen.settings import settings_files
from stopline.agents.settings import setting
from stopline.agents.spec import Command
from stopline.patterns import compiled

_PROMPT_ID, _REASON = b'\n    "qwen-code.prompt_id": "', b'\n    "finish_reason": "'
_AT_THE_LIMIT = r"length|max_(?:output_)?tokens"
_FILTERED = r"content_filter|refusal|(?:image_)?(?:safety|recitation|prohibited_content)|blocklist|spii"


def tracing(command: Command, file: Path, *, wrapped: bool) -> tuple[Command, Path | None]:
    """Gives the command and the file of its traces. Telemetry that the user has set up is left as it is."""
    options, variables = QwenCommandLine([] if wrapped else command.arguments).options, command.variables
    files = settings_files(command.directory or ".", variables)
    if not (
        options.has("--telemetry")
        or variables.get("QWEN_TELEMETRY_ENABLED", "").lower() in ("1", "true")
        or setting(files, "telemetry", "enabled", comments=True)
    ):
        ours = {"ENABLED": "true", "OUTFILE": str(file), "LOG_PROMPTS": "false"}
        return command.with_variables({f"QWEN_TELEMETRY_{name}": ours[name] for name in ours}), file
    users = (
        options.value("--telemetry-outfile")
        or variables.get("QWEN_TELEMETRY_OUTFILE")
        or setting(files, "telemetry", "outfile", comments=True)
    )
    return command, Path(command.directory or ".", str(users)) if users else None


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
