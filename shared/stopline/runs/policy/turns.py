"""Judges an attempt that nothing stopped, by how its agent ended its turn and left."""

from typing import TypeAlias

from stopline.rule.classifier import verdict_for
from stopline.runs import observations as seen
from stopline.runs.failures import own_failure, provider_failure
from stopline.runs.record import Failure
from stopline.runs.seam import Exit, Outcome
from stopline.verdict import Kind, Label, Verdict

TurnEnd: TypeAlias = seen.TurnFinished | seen.TurnFailed | seen.OutputLimitReached

CUT_AT_THE_LIMIT = "the answer was cut off at the model's limit on output"


def failure_to_run(exited: Exit) -> Failure | None:
    if exited.outcome is Outcome.ENDED:
        return None
    label = Label.AGENT_NOT_STARTED if exited.outcome is Outcome.NOT_STARTED else Label.INTERRUPTED
    return own_failure(label, exited.detail or "the agent went away")


def failure_of_finished(
    turn: seen.TurnFinished, exited: Exit, *, worked: bool, resumable: bool
) -> Failure | None:
    """`worked`: the attempt called a tool.

    An empty response after a tool may be the provider's fault or the model's way to end. Only asking tells.
    """
    if exited.code:
        return own_failure(Label.AGENT_FAILED, f"the agent answered, then {_how_it_exited(exited)}")
    blank = turn.answer is not None and not turn.answer.strip()
    if (blank and not worked) or (turn.ended_empty and resumable):
        return provider_failure(verdict_for(Kind.EMPTY, "the model's answer held no text and no tool call"))
    return None


def failure_of_unfinished(
    turn: seen.TurnFailed | None, exited: Exit, cause: Verdict | None, refusal: str | None
) -> Failure:
    if cause:
        return provider_failure(cause)
    if refusal is not None:
        return own_failure(Label.PERMISSION_DENIED, refusal)
    return own_failure(Label.AGENT_FAILED, (turn and turn.detail) or f"the agent {_how_it_exited(exited)}")


def _how_it_exited(exited: Exit) -> str:
    if not exited.code:
        return "ended without finishing its turn"
    last_line = exited.stderr.strip().rpartition("\n")[2]
    return f"exited with code {exited.code}" + (f": {last_line}" if last_line else ", without detail")
