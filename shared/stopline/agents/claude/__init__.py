"""Claude Code."""

from stopline.agents.claude.agent import ClaudeAgent
from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.claude.dialect import ClaudeDialect
from stopline.agents.claude.sessions import ClaudeSessions
from stopline.agents.claude.settings import with_settings
from stopline.agents.claude.tap_route import route_tap, why_no_tap
from stopline.agents.command_line import CommandLine, Form
from stopline.agents.spec import AgentSpec, Command


def build(spec: AgentSpec, command: Command, line: CommandLine | None) -> ClaudeAgent:
    if isinstance(line, ClaudeCommandLine) and line.converses and line.form is Form.EVENTS:
        from stopline.agents.claude.conversing_agent import ConversingAgent

        return ConversingAgent(spec, command, line)
    return ClaudeAgent(spec, command, line)


SPEC = AgentSpec(
    name="claude",
    build=build,
    route_tap=route_tap,
    why_no_tap=why_no_tap,
    command_line=ClaudeCommandLine,
    dialect=ClaudeDialect,
    with_settings=with_settings,
    session_files=ClaudeSessions(),
)
