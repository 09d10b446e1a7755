"""Pointing Gemini CLI at the tap."""

from stopline.agents.gemini.settings import settings_files
from stopline.agents.spec import Command, Route
from stopline.agents.tap_routes import GEMINI, VERTEX, Address, route_variables


def route_tap(command: Command, route: Route) -> Command:
    # 0.72 takes a base URL for a way to log in, and exits 41, unless its settings name another.
    has_a_login = "selectedType" in "".join(settings_files(command.directory or ".", command.environment))
    api = Address(("GOOGLE_GEMINI_BASE_URL",), GEMINI.default if has_a_login else None)
    return route_variables([api, VERTEX], command, route)
