"""Codex."""

from stopline.agents.codex.agent import CodexAgent
from stopline.agents.codex.command_line import CodexCommandLine
from stopline.agents.codex.dialect import CodexDialect
from stopline.agents.codex.sessions import CodexSessions
from stopline.agents.codex.tap_route import route_tap
from stopline.agents.spec import AgentSpec

SPEC = AgentSpec(
    name="codex",
    build=CodexAgent,
    route_tap=route_tap,
    command_line=CodexCommandLine,
    dialect=CodexDialect,
    session_files=CodexSessions(),
)
