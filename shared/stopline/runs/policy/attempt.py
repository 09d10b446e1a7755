"""What has been seen in one attempt, and the decisions that can be made about one."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from stopline.runs.observations import Source
from stopline.runs.policy.trouble import Trouble
from stopline.runs.policy.turns import TurnEnd
from stopline.runs.record import Decision, EndedBy, Failure, Reason
from stopline.runs.usage import AttemptUsage


class Ruling(NamedTuple):
    """What to do, in mid-attempt, about a report, a limit or a cancel."""

    failure: Failure
    decision: Decision
    ended_by: EndedBy | None = None  # set when the attempt must end now
    source: Source | None = None
    descendant: str | None = None
    reason: Reason | None = None  # the kind of runaway, if it is one
    again: bool = False  # that runaway has happened once too often


class Ending(NamedTuple):
    """How an attempt ended, and what follows."""

    failure: Failure | None
    decision: Decision
    ended_by: EndedBy
    wait: float | None = None  # set when another attempt follows
    answer: str | None = None
    answer_cut: bool = False
    reason: Reason | None = None  # why another follows
    why_not: str = ""  # why none does


@dataclass(slots=True)
class AttemptState:
    troubles: defaultdict[str | None, Trouble] = field(default_factory=lambda: defaultdict(Trouble))
    usage: AttemptUsage = field(default_factory=AttemptUsage)
    waits: set[str] = field(default_factory=set)
    descendants: set[str] = field(default_factory=set)  # still at work
    doomed: set[str] = field(default_factory=set)
    started_at: float = 0
    resumed: bool = False  # it goes on in an earlier attempt's session
    turn: TurnEnd | None = None
    turn_over: bool = False  # no work has begun since `turn`
    exit_due_at: float = math.inf  # when an agent that has ended its turn should be gone
    exit_overdue: bool = False  # it is being stopped for that, and its turn counts as it ended
    wake_at: float = math.inf  # when to end it, if the agent is then still waiting to retry
    refusal: str | None = None
    called_a_tool: bool = False
    responded: bool = False  # the root completed a response
    finished_work: bool = False  # a tool call, or a turn of a conversation
    wrote: bool = False  # any text of the root's
    step_has_text: bool = False
    tool_was_last: bool = False  # the root has called a tool since its last text
    final: bool = False  # the agent has named a reason for which retries are in vain

    def reopen_turn(self) -> None:
        self.turn_over, self.exit_due_at = False, math.inf
