"""OpenCode: `opencode run`, and its server, which the surfaces can also prompt directly."""

from functools import partial

from stopline.agents.command_line import CommandLine
from stopline.agents.opencode.command_line import OpenCodeCommandLine, UnattachedCommandLine
from stopline.agents.opencode.dialect import OpenCodeRunDialect
from stopline.agents.opencode.session_files import OpenCodeSessionFiles
from stopline.agents.process_agent import ProcessAgent
from stopline.agents.spec import AgentSpec, Command, CommandAgent
from stopline.agents.tap_routes import ANTHROPIC, OPENAI, Address, route_variables


def _build(spec: AgentSpec, command: Command, line: CommandLine | None) -> CommandAgent:
    if line and not line.options.has("--attach"):
        from stopline.agents.opencode.run_agent import OpenCodeRunAgent, can_attach

        if can_attach(command):
            return OpenCodeRunAgent(spec, command)
        line = UnattachedCommandLine(command.arguments)
    return ProcessAgent(spec, command, line)


SPEC = AgentSpec(
    name="opencode",
    build=_build,
    route_tap=partial(route_variables, [Address(("ANTHROPIC_BASE_URL",), f"{ANTHROPIC.default}/v1"), OPENAI]),
    command_line=OpenCodeCommandLine,
    dialect=OpenCodeRunDialect,
    session_files=OpenCodeSessionFiles(),
)
