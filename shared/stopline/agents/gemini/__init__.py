"""Gemini CLI."""

from stopline.agents.gemini.agent import GeminiAgent
from stopline.agents.gemini.command_line import GeminiCommandLine
from stopline.agents.gemini.dialect import GeminiDialect
from stopline.agents.gemini.sessions import GeminiSessions
from stopline.agents.gemini.settings import with_settings
from stopline.agents.gemini.tap_route import route_tap
from stopline.agents.spec import AgentSpec

SPEC = AgentSpec(
    name="gemini",
    build=GeminiAgent,
    route_tap=route_tap,
    command_line=GeminiCommandLine,
    dialect=GeminiDialect,
    with_settings=with_settings,
    session_files=GeminiSessions(),
)
