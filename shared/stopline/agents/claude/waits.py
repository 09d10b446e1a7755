"""What Claude Code waits for besides its provider, so that its silence is not taken for a stall."""

from stopline.agents.dialect import Event
from stopline.json_values import text_at
from stopline.runs import observations as seen

TIMER_TOOLS = ("ScheduleWakeup", "CronCreate")
_STOP_HOOKS, _NEXT_TURN = "stop hooks", "next turn"


class Waits:
    def __init__(self, say: seen.Observe) -> None:
        self._say = say
        self._open: set[str] = set()
        self._tasks: set[str] = set()
        self._subagent_tasks: set[str] = set()  # they wait for the provider too
        self._timer_set = False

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
                    self._say(seen.ToolStarted(task))  # nothing else shows a workflow's tools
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

    def tool_called(self, block: Event) -> None:
        if block.get("name") in TIMER_TOOLS:
            self._timer_set = True

    def response_closed(self, stop_reason: str) -> None:
        """After the model's last word come the Stop hooks, such as a test suite, which print nothing."""
        if stop_reason == "end_turn" and not self.subagents_work:
            self._begin(_STOP_HOOKS)

    def turn_ended(self, caller_may_go_on: bool) -> None:
        """With nothing to start another turn, a process that stays is hanging."""
        self.end_all()
        if caller_may_go_on or self._timer_set or self._tasks:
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
