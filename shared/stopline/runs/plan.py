"""What a run may do beyond asking its own agent: where it starts, its fallbacks and its check."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, TypeAlias

from stopline.runs.record import Record
from stopline.runs.seam import Agent


class CheckFailed(NamedTuple):
    summary: str  # such as "`make test` exited with code 2"
    output: str  # its end
    ran: bool = True  # if not, the agent can do nothing about it


Verify: TypeAlias = Callable[[str], Awaitable[CheckFailed | None]]  # takes the run's id; may be cancelled


class Continuation(NamedTuple):
    """The run goes on in the session of an earlier one."""

    earlier: Record
    follow_up: bool = False  # the run's prompt is a new one for that session, and not the earlier job's
    note: str = ""  # more to tell the agent, such as that its working tree has changed
    # The sessions that are here, by fallback agent and under `None` for its own. By default, just its own.
    sessions: Mapping[str | None, str] | None = None


class Plan(NamedTuple):
    """Fallbacks are tried in the order of these fields, and are known in the record by their keys."""

    fallback_env: Mapping[str, Mapping[str, str]] = {}  # "VAR=OTHER_VAR": {"VAR": its value}
    fallback_models: tuple[str, ...] = ()
    fallback_agents: Mapping[str, Agent] = {}
    verify: Verify | None = None
    continuation: Continuation | None = None
    # Where the prompt is in the command's own arguments or stdin: all of it, for a fallback agent.
    read_prompt: Callable[[], Awaitable[str | None]] | None = None
