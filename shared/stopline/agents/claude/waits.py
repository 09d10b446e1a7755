"""What Claude Code waits for besides its provider, so that its silence is not taken for a stall."""

import math

from stopline.agents.claude.errors import written_at
from stopline.agents.dialect import Event
from stopline.json_values import number_at, object_at, text_at
from stopline.runs import observations as seen

_STOP_HOOKS, _NEXT_TURN, _CALLER = "stop hooks", "next turn", "its caller"
_WAKE_UP = "wake-up"


class Waits:
    def __init__(self, say: seen.Observe) -> None:
        self._say = say
        self._open: set[str] = set()
        self._tasks: set[str] = set()
        self._subagent_tasks: set[str] = set()  # they wait for the provider too
        self._timers: dict[str, float] = {}  # when each fires for the last time, in seconds since the epoch
        self._input_is_open = True

    @property
    def subagents_work(self) -> bool:
        return bool(self._subagent_tasks)

    def system(self, event: Event) -> None:
        task, hook = text_at(event, "task_id"), text_at(event, "hook_id")
        match event.get("subtype"):
            case "task_started":
                self._tasks.add(task)
                if event.get("task_type") in ("local_agent", "local_workflow"):
                    self._subagent_tasks.add(task)
                elif event.get("owned_by_subagent") and not event.get("is_backgrounded"):
                    command = text_at(event, "description")  # nothing else shows a workflow's tools
                    self._say(seen.ToolStarted(task, name="Bash", input=command, may_run_long=True))
            case "task_notification":
                self._tasks.discard(task)
                self._subagent_tasks.discard(task)
                if event.get("owned_by_subagent"):
                    self._say(seen.ToolEnded(task))
            case "hook_started":
                self._begin(hook)
            case "hook_response":
                self._end(hook)
            case "status" | "api_retry":
                self.end_all()
            case "init":  # a turn begins, so the timers that were due have fired
                now = (written_at(event) or 0) + 1
                self._timers = {name: due for name, due in self._timers.items() if due > now}
                self._end(_NEXT_TURN)
                self._end(_CALLER)

    def tool_succeeded(self, call: Event, details: Event) -> None:
        arguments = object_at(call, "input")
        match call.get("name"):
            case "ScheduleWakeup" if arguments.get("stop") is True:
                self._timers.pop(_WAKE_UP, None)
            case "ScheduleWakeup":
                self._timers[_WAKE_UP] = (number_at(details, "scheduledFor") or 0) / 1000
            case "CronCreate":
                once = (number_at(details, "nextFireAt") or 0) / 1000
                self._timers[text_at(details, "id")] = (
                    once if arguments.get("recurring") is False else math.inf
                )
            case "CronDelete":
                self._timers.pop(text_at(arguments, "id"), None)

    def await_caller(self) -> None:
        if self._input_is_open:
            self._begin(_CALLER)

    def input_closed(self) -> None:
        self._input_is_open = False
        self._end(_CALLER)

    def response_closed(self, stop_reason: str) -> None:
        """After the model's last word come the Stop hooks, such as a test suite, which print nothing."""
        if stop_reason == "end_turn" and not self.subagents_work:
            self._begin(_STOP_HOOKS)

    def turn_ended(self, caller_may_go_on: bool) -> None:
        """With nothing to start another turn, a process that stays is hanging."""
        self.end_all()
        if caller_may_go_on:
            self.await_caller()
        if self._timers or self._tasks:
            self._begin(_NEXT_TURN)

    def end_all(self) -> None:
        while self._open:
            self._say(seen.WaitEnded(self._open.pop()))

    def _begin(self, name: str) -> None:
        self._open.add(name)
        self._say(seen.WaitStarted(name))

    def _end(self, name: str) -> None:
        if name in self._open:
            self._open.remove(name)
            self._say(seen.WaitEnded(name))
