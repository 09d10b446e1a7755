"""The filters that choose runs, for the list and for resuming many at once."""

import re
from typing import Annotated, Literal

from pydantic import AwareDatetime, BeforeValidator, Field

from stopline.runs.record import Surface
from stopline_gateway.access.tokens import Identity
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import NO_NUL, Input
from stopline_gateway.errors import pattern
from stopline_gateway.journal.queries import RunFilter

_PAIR = pattern(r"^[^\x00=]+=[^\x00]*$", "should be KEY=VALUE")


def _rfc_3339(text: str) -> str:
    """pydantic would also take a bare number, so that `since=2027` meant some time in 1970."""
    if not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt]", text):
        raise ValueError("should be a time like 2027-01-31T14:00:00Z")
    return text.replace(" ", "+")  # the plus of an offset, in a URL that was typed by hand


Time = Annotated[AwareDatetime, BeforeValidator(_rfc_3339)]


class Filters(Input):
    state: Literal["queued", "running", "active", "succeeded", "failed", "cancelled"] | None = None
    label: str | None = Field(None, pattern=NO_NUL)
    agent: str | None = Field(None, pattern=NO_NUL)
    surface: Surface | None = None
    q: str | None = Field(None, pattern=NO_NUL, max_length=300, description="Text to find, in any case.")
    since: Time | None = Field(None, description="Created at or after this time.")
    until: Time | None = Field(None, description="Created before this time.")
    ended_since: Time | None = None
    ended_until: Time | None = None
    caller: str | None = Field(None, pattern=NO_NUL, description="Empty for the runs of no caller.")
    repository: str | None = Field(None, pattern=NO_NUL, description="Empty for the runs with none.")
    parent: str | None = Field(None, pattern=NO_NUL, description="Empty for the runs with none.")
    rescued: bool | None = Field(None, description="Whether it succeeded after more than one attempt.")
    metadata: list[Annotated[str, Field(pattern=_PAIR)]] = Field(
        [], max_length=16, description="KEY=VALUE. If it is given several times, all must match."
    )

    def for_identity(self, identity: Identity) -> RunFilter:
        """A caller finds its own runs only."""
        wanted = RunFilter(**{name: getattr(self, name) for name in RunFilter._fields})
        if identity.caller is None:
            return wanted
        if self.caller not in (None, identity.caller):
            raise Problem(403, "a caller's token reaches only its own runs")
        return wanted._replace(caller=identity.caller)
