"""Qwen Code."""

from stopline.agents.qwen.agent import QwenAgent
from stopline.agents.qwen.command_line import QwenCommandLine
from stopline.agents.qwen.dialect import QwenDialect
from stopline.agents.qwen.sessions import QwenSessions
from stopline.agents.qwen.settings import with_settings
from stopline.agents.qwen.tap_route import route_tap
from stopline.agents.spec import AgentSpec

SPEC = AgentSpec(
    name="qwen",
    build=QwenAgent,
    route_tap=route_tap,
    command_line=QwenCommandLine,
    dialect=QwenDialect,
    with_settings=with_settings,
    session_files=QwenSessions(),
)
