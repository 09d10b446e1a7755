"""Choosing the response to a request: the job's next step, or a fault in its place."""

import math
from typing import NamedTuple

from stopline.simulator.conversation import Conversation
from stopline.simulator.replies.base import FinishReason
from stopline.simulator.request_log import RequestLog
from stopline.simulator.scenarios import EACH_STEP, PlannedFault, Scenario
from stopline.simulator.scripts import SCRIPTS, Script, ScriptEnd


class Asked(NamedTuple):
    tag: str
    conversation: Conversation
    key: str
    model: str
    now: float


class Served(NamedTuple):
    name: str
    script: Script
    step: int | None = None
    passes_at: float | None = None  # when a fault that lasts for a time is over


_ANSWER = Served("ok", SCRIPTS["ok"])


def choose(scenario: Scenario, asked: Asked, log: RequestLog) -> Served:
    conversation = asked.conversation
    if scenario.child and not conversation.is_subagent:
        call = conversation.subagent_call()
        return Served("subagent_call", Script(call=call)) if call else _ANSWER
    if scenario.tool and (call := conversation.single_call()):
        return Served("tool_call", Script(call=call))
    if scenario.steps and not conversation.shell_tool:  # a title or a summary, which is no step of the job
        return Served("side", Script(text=conversation.summary()))

    step = min(conversation.steps_done, scenario.steps or 0) + 1
    healthy = _ANSWER._replace(step=step)
    if step <= (scenario.steps or 0):
        healthy = Served(
            "tool_call", Script(text=f"Running step {step}.", call=conversation.step_call()), step
        )
    for position, fault in enumerate(scenario.faults):
        if not fault.applies(step, asked.key, asked.model):
            continue
        if fault.name in ("loop", "bad_call_loop") and conversation.was_told_of_its_loop:
            continue
        plays, first_at = log.count_play(
            (asked.tag, position, step if fault.at == EACH_STEP else 0), asked.now
        )
        passes_at = None if fault.seconds is None else first_at + fault.seconds
        if (fault.times is not None and plays > fault.times) or (passes_at and asked.now >= passes_at):
            continue
        script = fault.script or _compose(fault, conversation, healthy.script, log)
        wait = fault.wait
        if wait is not None and passes_at:
            wait = min(wait, math.ceil(passes_at - asked.now))
        return Served(fault.name, script._replace(wait=wait), step, passes_at)
    return healthy


def _compose(fault: PlannedFault, conversation: Conversation, healthy: Script, log: RequestLog) -> Script:
    match fault.name:
        case "payload":
            return Script(ending=ScriptEnd.PAYLOAD, payload=log.payload(fault.id))
        case "output_limit":
            return Script(text=conversation.next_part(), reason=FinishReason.OUTPUT_LIMIT)
        case "cut_after_call":
            return healthy._replace(ending=ScriptEnd.CLOSE)
        case "hung_tool":
            call = conversation.shell_call("tail -f /dev/null")
        case "bad_arguments" | "bad_call_loop":
            call = conversation.bad_call()
        case _:
            call = conversation.repeated_call(fault.cycle)
    return Script(call=call) if call else healthy
