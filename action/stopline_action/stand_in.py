"""`stopline-claude`: stands in for the `claude` executable where a program starts it."""

import os
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

from stopline_action.collector import collect_rarely

PROGRAM = "claude"
PROGRAM_VARIABLE = "STOPLINE_CLAUDE"
USAGE_ERROR, NOT_FOUND = 2, 127
_REFUSED = {
    "fallback_command": "its caller cannot read another agent's output",
    **dict.fromkeys(("agent", "opencode"), "it always runs Claude Code"),
}


def main() -> int:
    collect_rarely()
    try:
        return _stand_in(sys.argv[1:], os.environ)
    except (OSError, ValueError) as error:
        print(f"stopline-claude: {error}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, OSError) else USAGE_ERROR


def _stand_in(arguments: list[str], environ: Mapping[str, str]) -> int:
    from stopline.agents.command import invocation
    from stopline.agents.console import Console
    from stopline.jobs.options import as_variable, options_in_environment
    from stopline_action.run import run

    argv = [_real_program(environ), *arguments]
    if invocation(argv, None, None, environ, False, Console(attached=True)).line is None:
        os.execv(argv[0], argv)  # it runs no job, as with `--version` or `plugin install`
    options = options_in_environment(environ)
    for name, why in _REFUSED.items():
        if getattr(options, name):
            raise ValueError(f"{as_variable(name)} cannot be used here, because {why}")
    return run(argv, options, environ, standing_in=True)


def _real_program(environ: Mapping[str, str]) -> str:
    given = environ.get(PROGRAM_VARIABLE, "").strip()
    if given and Path(given).name != PROGRAM:
        raise ValueError(f"{PROGRAM_VARIABLE} must be the path of a file named {PROGRAM}; a link will do")
    us = Path(sys.argv[0]).resolve()
    for path in [Path(given).expanduser()] if given else _usual_places(environ):
        if path.is_file() and os.access(path, os.X_OK) and path.resolve() != us:
            return str(path.absolute())
    where = f"{given} is not Claude Code's executable" if given else f"{PROGRAM} is not on PATH"
    raise FileNotFoundError(f"{where}: install Claude Code, or set {PROGRAM_VARIABLE} to its path")


def _usual_places(environ: Mapping[str, str]) -> Iterator[Path]:
    """The Python SDK brings its own copy, and would have started that."""
    sdk = environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-py") and find_spec("claude_agent_sdk")
    if sdk and sdk.origin:
        yield Path(sdk.origin).parent / "_bundled" / PROGRAM
    yield from (Path(folder, PROGRAM) for folder in os.get_exec_path(environ))
