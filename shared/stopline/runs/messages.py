"""What an agent is told when it goes on in its session, or takes a job over from another agent."""

from collections.abc import Sequence

from stopline.runs.record import Reason, Record, ToolCall

_UNSAVED_CALLS = 5
_GO_ON = (
    "Continue the task from where you stopped. Tool calls that have already run must not be made again. "
    "End with your whole answer."
)
# Codex tells the model that a stop was the user's wish.
CONTINUE = f"A technical fault interrupted you; the user did not. {_GO_ON}"
RESTARTED = (
    "An earlier try at this task ran out of context, so some of its work may already be in place. "
    "Check before you redo anything. The task:"
)
_BY_REASON: dict[Reason | str | None, str] = {
    Reason.OUTPUT_LIMIT: (
        "Your last message was cut off at the limit on output. Continue from its very last character, "
        "with no introduction and nothing said twice: the parts will be joined as they are."
    ),
    Reason.LOOP: (
        "You were stopped because you are in a loop: {detail}. To repeat it will not help. "
        "Take another approach, or say what blocks you. End with your whole answer."
    ),
    Reason.TOOL_TIMEOUT: (
        "You were stopped because {detail}. That call may have done part of its work. Do not make it again "
        "in the same way. Continue the task, and end with your whole answer."
    ),
    Reason.VERIFY: (
        "The task is not done yet, because the check of your work failed. Mend the cause, then end with your "
        "whole answer. The check, and the end of its output:\n\n{detail}"
    ),
}


def note_for(reason: Reason | str | None, detail: str) -> str | None:
    """For the reasons that the agent must know of. For the others, `CONTINUE` is enough."""
    return note.format(detail=detail) if (note := _BY_REASON.get(reason)) else None


def after_interruption(record: Record, prompt: str | None) -> str:
    """An agent that was killed may not have saved its last steps, or even its `prompt`."""
    if calls := record.tool_calls[-_UNSAVED_CALLS:]:
        return (
            "These were your last tool calls, even if you cannot see them above. One that was interrupted "
            f"may have done all, part or none of its work, so check which.\n\n{_listed(calls)}"
        )
    return f"In case you cannot see it above, the task is:\n\n{prompt}" if prompt else ""


def calls_of_other_agents(record: Record, agent: str | None) -> Sequence[ToolCall] | None:
    """What was done since this agent's last attempt; `None` if no other agent has had one since."""
    own = [a.number for a in record.attempts if (a.changed and a.changed.agent) == agent]
    last = max(own, default=0)
    if last == record.attempt_count:
        return None
    return [call for call in record.tool_calls if call.attempt > last]


def work_so_far(calls: Sequence[ToolCall]) -> str:
    if not calls:
        return "Another agent began this task and may have done part of it. Check before you redo anything."
    earlier = f", after {calls[0].number - 1} earlier ones" if calls[0].number > 1 else ""
    return (
        f"Another agent worked on this task until it was cut off. It made the tool calls below{earlier}. "
        f"Their work is in place, so go on from there and do not make them again.\n\n{_listed(calls)}"
    )


def _listed(calls: Sequence[ToolCall]) -> str:
    return "\n".join(f"- {call.name} ({call.state}): {call.input}" for call in calls)
