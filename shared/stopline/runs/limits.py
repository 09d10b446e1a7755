"""The bounds on a run. They have the same names in flags and in the gateway's config."""

from typing import NamedTuple

DEFAULT_ATTEMPTS = 3
DEFAULT_PATIENCE = 15 * 60.0
DEFAULT_TOOL_TIMEOUT = 2 * 3600.0


class Limits(NamedTuple):
    """Times are in seconds. `None` leaves a limit at the agent's default; `math.inf` lifts it."""

    attempts: int | None = None
    inactivity: float | None = None
    deadline: float | None = None
    restart_on_overflow: bool = False
    patience: float | None = None
    stall: float | None = None
    tool_timeout: float | None = None
    max_tokens: int | None = None
