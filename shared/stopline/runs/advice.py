"""What happened to a run and what to do next, for a person."""

import re

from stopline.durations import format_duration
from stopline.patterns import compiled
from stopline.runs.record import Failure, Record, Surface
from stopline.verdict import Kind, Label

_BY_LABEL: dict[str, str] = {
    Label.PROVIDER_AUTH: "Check the agent's API key or login, and what it may access.",
    Label.PROVIDER_QUOTA_EXCEEDED: "Add credit or raise the limit, or use another key or model.",
    Label.MODEL_NOT_FOUND: "Check the model's name, and that this key may use it.",
    Label.CONTEXT_OVERFLOW: "Shorten the prompt, split the task, or use a model with a larger context.",
    Label.PROVIDER_REJECTED_REQUEST: "Change the request: the same one will be rejected again.",
    Label.PROVIDER_RATE_LIMITED: "Try again later, or run fewer agents at once.",
    Label.PROVIDER_UNAVAILABLE: "Try again later, and see the provider's status page if it lasts.",
    Label.UNCLASSIFIED: "stopline does not know this error: go by its text and the agent's log.",
    Label.AGENT_FAILED: "Read the agent's own output for the cause.",
    Label.AGENT_NOT_STARTED: "Check that the agent is installed, or that its server is up and reachable.",
    Label.AGENT_LOOPED: "See which calls it repeated, then reword the prompt or use another model.",
    Label.VERIFY_FAILED: "Run the check yourself to see what is still wrong.",
    Label.OVER_BUDGET: "Raise --max-tokens if the job needs more.",
    Label.PERMISSION_DENIED: "Allow the tool in the agent's config, or reword the prompt to do without it.",
    Label.TIMED_OUT: "Try again, or raise that limit if the job needs longer.",
    Label.INTERRUPTED: "Check that the agent is healthy, then run it again.",
    Label.CANCELLED: "Run it again if it is still wanted.",
}
_BY_KIND: dict[str | None, str] = {
    Kind.CONTENT_FILTER: "Reword the prompt: the provider's content filter refused it.",
    Kind.NETWORK: "Check the network and the provider's address, then try again.",
}
_DETAIL_IN_A_LINE = 400
_OPTION = r"--([a-z-]+)(?: (\d\w*))?"


def label_advice(label: str) -> str:
    return _BY_LABEL.get(label, _BY_LABEL[Label.UNCLASSIFIED])


def advice(failure: Failure, tools_ran: bool, why_not: str = "", surface: Surface = Surface.ACTION) -> str:
    sentences = [_BY_KIND.get(failure.kind) or label_advice(failure.label)]
    if failure.retry_after and failure.retry_after >= 60:
        sentences.append(f"The provider asked for a wait of {format_duration(failure.retry_after)}.")
    if why_not:
        sentences.append(why_not)
    if tools_ran:
        sentences.append("Its work may be partly done: look at its tool calls before you rerun it.")
    text = " ".join(sentences)
    return compiled(_OPTION).sub(_as_config_key, text) if surface is Surface.GATEWAY else text


def _as_config_key(option: re.Match[str]) -> str:
    key, value = option[1].replace("-", "_"), option[2]
    if not value:
        return f"`{key}`"
    return f"`{key} = {value}`" if value.isdigit() else f'`{key} = "{value}"`'


def headline(record: Record) -> str:
    """One line of printable text on how the run stands."""
    line = record.state.value
    if record.started_at and record.ended_at:
        line += f" after {format_duration((record.ended_at - record.started_at).total_seconds())}"
    if record.attempt_count > 1:
        line += f" and {record.attempt_count} attempts"
    return f"{line}: {describe(record.failure)}" if record.failure else line


def describe(failure: Failure) -> str:
    stated = f" (agent stated: {one_line(failure.agent_stated)})" if failure.agent_stated else ""
    return f"{failure.label}: {one_line(failure.detail)}{stated}"


def with_stated(detail: str, stated: str) -> str:
    """What an agent leaves for an answer is most often the same error again."""
    if not stated or stated.rstrip(".…") in detail or detail.rstrip(".…")[-60:] in stated:
        return detail
    return f"{detail} (agent stated: {stated})"


def one_line(text: str) -> str:
    """Another program's words, unable to start a line of their own or to steer a terminal."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    line = " ".join(text.split())
    return line if len(line) <= _DETAIL_IN_A_LINE else f"{line[: _DETAIL_IN_A_LINE - 1]}…"
