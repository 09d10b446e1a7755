"""Any other command. It has no events, so its exit code decides, and it may call any provider."""

from functools import partial

from stopline.agents.process_agent import ProcessAgent
from stopline.agents.spec import AgentSpec
from stopline.agents.tap_routes import ANTHROPIC, GEMINI, OPENAI, VERTEX, route_variables

SPEC = AgentSpec(
    name="text",
    build=ProcessAgent,
    route_tap=partial(route_variables, [ANTHROPIC, OPENAI, GEMINI, VERTEX]),
)
