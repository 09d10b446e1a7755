"""The wording of the live log. Text from an agent or a provider never starts a line or steers a terminal."""

from collections.abc import Iterator

from stopline.agents.catalog import TEXT
from stopline.durations import format_duration
from stopline.runs.advice import one_line, with_stated
from stopline.runs.record import Attempt, Decision, Failure, Reason, Record, ToolCall, ToolState
from stopline.verdict import Kind

MAX_COMMENT_LINES = 10
# For each state: its word, its sign on a terminal, and that sign's colour.
_STATES = {
    ToolState.RUNNING: ("running", "…", 2),
    ToolState.SUCCEEDED: ("ok", "✓", 32),
    ToolState.FAILED: ("failed", "✗", 31),
    ToolState.REFUSED: ("refused", "⊘", 33),
    ToolState.INTERRUPTED: ("interrupted", "■", 33),
}
_SAID_BY_THE_LABEL = (
    None,
    Kind.AUTH,
    Kind.QUOTA,
    Kind.MODEL_NOT_FOUND,
    Kind.CONTEXT_OVERFLOW,
    Kind.RATE_LIMIT,
    Kind.UNKNOWN,
)
_NEXT_STEPS: dict[Decision | None, str] = {
    Decision.RETRY: "trying again",
    Decision.RESUME: "resuming its session",
    Decision.RESTART: "starting afresh",
    Decision.FALL_BACK: "falling back",
}
_ENDINGS: dict[str | None, str] = {
    Reason.STALL: "stalled",
    Reason.OUTPUT_LIMIT: "reached the output limit",
    Reason.LOOP: "was looping",
    Reason.TOOL_TIMEOUT: "had a tool that hung",
    Reason.VERIFY: "did not pass --verify",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def totals(record: Record) -> str:
    """Such as `4s, 1 attempt, 3 tool calls (1 refused), 5,250 tokens`. What is unknown is left out."""
    parts = []
    if record.started_at and record.ended_at:
        parts.append(format_duration(max((record.ended_at - record.started_at).total_seconds(), 0)))
    parts.append(counted(record.attempt_count, "attempt"))
    counts, usage = record.tool_counts, record.usage
    if counts.total or not record.tools_ran:
        parts.append(
            counted(counts.total, "tool call") + f" ({counts.refused:,} refused)" * bool(counts.refused)
        )
    if usage.tokens is not None:
        parts.append(counted(usage.tokens, "token"))
    if usage.cost_usd:
        parts.append(f"${usage.cost_usd:.{2 if usage.cost_usd >= 0.01 else 4}f}")
    return ", ".join(parts)


def ending(record: Record, with_detail: bool = True) -> str:
    who = "the command" if record.agent == TEXT else record.agent
    if record.attempts and (fallback := fallback_agent(record.attempts[-1])):
        who = f"the fallback {fallback}"
    line = f"{who} {record.state.value} after {totals(record)}"
    if failure := record.failure:
        cause = f"{failure.label}: {error_text(failure)}" if with_detail else f"{failure.label} (see above)"
        line += f": {cause.rstrip('.')}. {one_line(record.advice or '')}"
    return line.rstrip()


def error_text(failure: Failure) -> str:
    return with_stated(one_line(failure.detail), one_line(failure.agent_stated or ""))


def label_and_kind(failure: Failure) -> str:
    return failure.label if failure.kind in _SAID_BY_THE_LABEL else f"{failure.label} ({failure.kind})"


def recovery(attempt: Attempt) -> str:
    """For an attempt that another follows."""
    line = f"attempt {attempt.number} {_ENDINGS.get(attempt.next_reason, 'failed')}"
    line += f", {_NEXT_STEPS.get(attempt.decision, 'going on')}"
    if attempt.wait:
        line += f" in {format_duration(round(attempt.wait, 1) or 0.1)}"
    failed = attempt.failure if attempt.next_reason not in _ENDINGS else None
    return f"{line}: {label_and_kind(failed)}" if failed else line


def fallback_agent(attempt: Attempt) -> str:
    return one_line(attempt.changed.agent or "") if attempt.changed else ""


def what_changed(attempt: Attempt) -> str:
    if not (choice := attempt.changed):
        return ""
    parts = (choice.env, choice.model and f"the model {choice.model}", choice.agent)
    return one_line(" and ".join(filter(None, parts)))


def call_title(call: ToolCall) -> str:
    title = one_line(f"{call.name}: {call.input}" if call.input else call.name) or "a tool"
    return f"(subagent) {title}" if call.descendant else title


def tool_line(call: ToolCall, width: int | None, colour: bool) -> str:
    """`width` is a terminal's, or `None` for a plain log."""
    word, sign, shade = _STATES[call.state]
    took = "" if call.seconds is None else format_duration(call.seconds)
    if width is None:
        return f"  {word:<7} {took:>6}  {call_title(call)}"
    outcome = took if call.state is ToolState.SUCCEEDED else f"{word} {took}"
    title = fitted(call_title(call), width - len(outcome) - 7)
    if colour:
        sign, outcome = f"\x1b[{shade}m{sign}\x1b[0m", f"\x1b[2m{outcome}\x1b[0m"
    return f"  {sign} {title}  {outcome}"


def comment_lines(text: str, on_terminal: bool) -> Iterator[str]:
    lines = list(filter(None, map(one_line, text.splitlines())))
    if len(lines) > MAX_COMMENT_LINES:
        lines[MAX_COMMENT_LINES:] = ["…"]
    return (f"  {'│' if on_terminal else '>'} {line}" for line in lines)


def fitted(text: str, width: int) -> str:
    """Cut to a number of columns, counting two for a character that may be wide."""
    for at, character in enumerate(text):
        width -= 1 if character < "\u1100" else 2
        if width < 1:
            return f"{text[:at]}…"
    return text


def inert(line: str) -> str:
    """GitHub's and Azure's runners obey these two forms anywhere in a line."""
    return line.replace("##[", "## [").replace("##vso[", "## vso[")
