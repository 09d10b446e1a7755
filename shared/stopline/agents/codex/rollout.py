"""Codex's session files, which it calls rollouts (checked against 0.177.4).

They hold what its events lack: each response's tokens, subagents, and the calls that print no event,
such as `sleep`, a call with bad arguments, or a command that its sandbox blocks.
"""

from stopline.agents.codex.tools import call_ended, call_started
from stopline.agents.dialect import Event
from stopline.json_values import count_at, object_at, objects_in, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.record import ToolState, Usage

THREAD_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
TOKENS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")


def created_at(identifier: str) -> float:
    """Threads and turns have UUIDs of version 7, which begin with the time."""
    is_uuid = compiled(THREAD_ID).fullmatch(identifier)
    return int(identifier[:8] + identifier[9:13], 16) / 1000 if is_uuid else 0


def usage_in(counts: Event) -> Usage:
    return Usage(*(count_at(counts, name) for name in TOKENS))


class Rollout:
    """Reads one thread's rows. Turns that began before `since` are an earlier attempt's or a parent's."""

    def __init__(self, thread: str, say: seen.Observe, since: float, *, subagent: bool = False) -> None:
        self.thread = thread
        self._say, self._since = say, max(since, created_at(thread))
        self._descendant = thread if subagent else None
        self._open_calls: dict[str, bool] = {}  # and whether Codex has logged a command during each
        self._responses = 0
        self._has_text = self._has_call = self._incomplete = False  # of the response under way
        self.title = ""
        self.subagents: dict[str, str] = {}  # their threads and titles
        self.began = self.in_turn = False
        self.prompted = False  # the prompt got past the user's hooks
        self.called_a_tool = False
        self.last_response_had_text = self.last_response_was_empty = False

    def row(self, row: Event) -> None:
        payload = object_at(row, "payload")
        kind = text_at(payload, "type")
        if kind == "task_started":
            self._begin_turn(text_at(payload, "turn_id"))
        elif not self.in_turn:
            return
        elif row.get("type") == "token_usage_record":
            self._end_response(object_at(payload, "usage"))
        elif row.get("type") == "response_item":
            self._item(kind, payload)
        elif kind == "item_completed":
            self._note(payload, object_at(payload, "item"))
        elif kind in ("task_complete", "turn_aborted"):
            self._end_turn(failed=kind == "turn_aborted" or bool(payload.get("error")))

    def _begin_turn(self, turn: str) -> None:
        if not self.in_turn and created_at(turn) >= self._since:
            self.began = self.in_turn = True
            if self._descendant:
                self._say(seen.DescendantStarted(self._descendant, self.title))

    def _end_turn(self, failed: bool) -> None:
        self.in_turn = False
        for call in self._open_calls:
            self._say(seen.ToolEnded(call, self._descendant, ToolState.INTERRUPTED))
        self._open_calls.clear()
        if self._descendant:
            self._say(seen.DescendantEnded(self._descendant, failed))

    def _item(self, kind: str, item: Event) -> None:
        call = text_at(item, "call_id")
        if kind.endswith("_call"):
            self._has_call = self.called_a_tool = True
            self._say(call_started(call or kind, item, self._descendant))
            if call:
                self._open_calls[call] = False
            else:  # the provider ran it, as it does a web search
                self._say(seen.ToolEnded(kind, self._descendant))
        elif kind.endswith("_output") and call in self._open_calls:
            self._say(call_ended(call, item, self._descendant, logged=self._open_calls.pop(call)))
        elif kind == "message" and item.get("role") == "assistant":
            self._has_text |= any(text_at(part, "text").strip() for part in objects_in(item.get("content")))
            self._incomplete = item.get("status") == "incomplete"
        elif kind == "reasoning" and self._descendant:  # the root's shows in the events
            self._say(seen.Progress(descendant=self._descendant))

    def _end_response(self, counts: Event) -> None:
        self._responses += 1
        self.last_response_had_text = self._has_text
        self.last_response_was_empty = not (self._has_text or self._has_call)
        if not self.last_response_was_empty and not self._incomplete:
            self._say(seen.StepFinished(self._descendant))
        self._say(seen.UsageReported(usage_in(counts), f"{self.thread}/{self._responses}"))
        self._has_text = self._has_call = self._incomplete = False

    def _note(self, payload: Event, item: Event) -> None:
        if item.get("type") == "UserMessage":
            self.prompted = True
        elif item.get("type") == "CommandExecution":
            self._open_calls = dict.fromkeys(self._open_calls, True)
        # A review's rows are copied here under its own thread.
        named = {text_at(payload, "thread_id"): "review"}
        named[text_at(item, "agent_thread_id")] = text_at(item, "agent_path").rpartition("/")[2]
        if isinstance(receivers := item.get("receiver_thread_ids"), list):
            named |= dict.fromkeys(map(str, receivers), "")
        for thread, title in named.items():
            if thread != self.thread and created_at(thread):
                self.subagents.setdefault(thread, title)
