"""Pointing Qwen Code at the tap. Its default provider depends on its login, so no default is routed."""

from stopline.agents.qwen.command_line import QwenCommandLine
from stopline.agents.spec import Command, Route
from stopline.agents.tap_routes import Address, route_variables
from stopline.patterns import compiled

_BASE_URL = "--openai-base-url"
_DASHSCOPE = r"https://[\w.-]*dashscope[\w.-]*\.aliyuncs\.com/"


def route_tap(command: Command, route: Route) -> Command:
    options = QwenCommandLine(command.arguments).options
    url = options.value(_BASE_URL) or command.environment.get("OPENAI_BASE_URL", "")
    if options.has(_BASE_URL):
        command = command._replace(arguments=options.replacing([_BASE_URL], _BASE_URL, route(url)).words())
    if compiled(_DASHSCOPE).match(url):  # Qwen knows this provider by its address, and shapes requests for it
        command = command.with_variables({"DASHSCOPE_PROXY_BASE_URL": route(url)})
    return route_variables([Address(("OPENAI_BASE_URL",)), Address(("ANTHROPIC_BASE_URL",))], command, route)
