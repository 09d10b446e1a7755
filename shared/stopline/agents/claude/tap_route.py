"""Claude Code and the tap.

It fetches an organisation's server-managed settings only on a direct connection to Anthropic, and nothing
on the machine need show that there are any. So the tap stays out of such a connection.
"""

from urllib.parse import urlsplit

from stopline.agents.spec import Command, Route
from stopline.agents.tap_routes import Address, route_variables

BASE_URL = "ANTHROPIC_BASE_URL"
DIRECT = (
    "the tap was not used: Claude Code would then skip your organisation's server-managed settings. "
    "If you have none, set STOPLINE_TAP_ANTHROPIC=1"
)


def why_no_tap(command: Command) -> str:
    variables = command.variables
    try:
        direct = urlsplit(variables.get(BASE_URL, "").strip()).hostname in (None, "api.anthropic.com")
    except ValueError:  # the agent will say what is wrong with its address
        direct = False
    return DIRECT if direct and variables.get("STOPLINE_TAP_ANTHROPIC") != "1" else ""


def route_tap(command: Command, route: Route) -> Command:
    return route_variables([Address((BASE_URL,), "https://api.anthropic.com")], command, route)
