"""The bounds on a run. They have the same names in flags and in the gateway's config."""

from typing import NamedTuple

DEFAULT_ATTEMPTS = 3


class Limits(NamedTuple):
    """Times are in seconds. `None` leaves a limit at the agent's default; `math.inf` lifts it."""

    attempts: int | None = None
    inactivity: float | None = None
    deadline: float | None = None
    restart_on_overflow: bool = False
