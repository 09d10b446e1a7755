"""The failures that the gateway explains in a line, without a traceback."""

from pydantic import ValidationError

_SHOWN_FAULTS = 5
_IN_PLAIN_WORDS = {  # pydantic names Python's types, which neither TOML nor JSON has
    "tuple_type": "should be a list, in [brackets]",
    "dict_type": "should be a table or object, with keys and values",
}
_PATTERNS_IN_WORDS: dict[str, str] = {}


class StartupError(Exception):
    """The gateway cannot start as configured. The message says why and what to do."""


class JournalUnavailableError(Exception):
    """The database did not answer, or could not write."""

    def __init__(self, reason: str, *, disconnected: bool = False) -> None:
        super().__init__(reason)
        self.disconnected = disconnected


class AgentUnavailableError(Exception):
    """An agent's server, or its files, could not be asked."""


class BusyError(Exception):
    """A limit on load is reached."""


class ConflictError(Exception):
    """What was asked cannot be done to a run as it stands. The message says why."""


def pattern(expression: str, in_words: str) -> str:
    """A field's regular expression, with what an error should say in its place."""
    _PATTERNS_IN_WORDS[expression] = in_words
    return expression


def describe_faults(error: ValidationError) -> str:
    """Name each bad field and its fault, but never its value, which may be a secret."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:_SHOWN_FAULTS]:
        where = ".".join(str(part)[:64] for part in fault["loc"] if part != "[key]")
        what = _IN_PLAIN_WORDS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "string_pattern_mismatch":
            what = _PATTERNS_IN_WORDS.get(fault["ctx"]["pattern"], what)
        faults.append(f"{where}: {what}" if where else what)
    if error.error_count() > _SHOWN_FAULTS:
        faults.append(f"and {error.error_count() - _SHOWN_FAULTS} more")
    return "; ".join(faults)
