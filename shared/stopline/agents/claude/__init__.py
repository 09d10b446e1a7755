"""Claude Code."""

from functools import partial

from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.claude.dialect import ClaudeDialect
from stopline.agents.claude.settings import with_settings
from stopline.agents.process_agent import ProcessAgent
from stopline.agents.spec import AgentSpec
from stopline.agents.tap_routes import ANTHROPIC, Address, route_variables

SPEC = AgentSpec(
    name="claude",
    build=ProcessAgent,
    route_tap=partial(route_variables, [Address(("ANTHROPIC_BASE_URL",), ANTHROPIC.default)]),
    command_line=ClaudeCommandLine,
    dialect=ClaudeDialect,
    with_settings=with_settings,
)
