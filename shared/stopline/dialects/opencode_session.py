"""One OpenCode session's turn, read from its messages and statuses (checked against 1.19.5).

Events and polls carry the same objects, and either may repeat or lag the other, so every method
here says a thing once, however often and however late it is told.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stopline import observations as seen

Object = dict[str, Any]

CUT = "unknown"  # the finish of a stream that just stopped; OpenCode asks again at once, without limit
ABORTED = "MessageAbortedError"
REFUSED = "The user rejected permission"
SUBAGENT_TOOL = "task"
UNFINISHED = {
    None: "the session went idle without finishing its turn",
    CUT: "the session went idle after an answer that was cut off",
    "tool-calls": "the session went idle in the middle of its tool calls",
    "length": "the answer was cut off at the model's limit on output",
    "error": "the model's response ended in an error",
    "content-filter": "the provider's content filter ended the response",
}


def object_at(value: object, key: str) -> Object:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def text_at(value: object, key: str) -> str:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else ""


def objects_in(value: object) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


@dataclass(slots=True)
class _Part:
    spoken: bool  # part of the answer, unlike reasoning
    pieces: list[str] = field(default_factory=list)
    size: int = 0
    whole: bool = False


@dataclass(slots=True)
class _Step:
    """An assistant message: one model response, with OpenCode's own retries of it."""

    id: str
    summary: bool  # written for a compaction, and no answer
    finish: str | None = None
    completed: bool = False
    aborted: bool = False
    refusal: str = ""
    parts: dict[str, _Part] = field(default_factory=dict)
    answer: list[_Part] = field(default_factory=list)  # the parts since the last retry

    @property
    def texts(self) -> list[str]:
        return [text for part in self.answer if (text := "".join(part.pieces))]


class SessionTurn:
    def __init__(self, observe: seen.Observe, descendant: str | None = None) -> None:
        self._observe = observe
        self._descendant = descendant
        self._step: _Step | None = None
        self._tools: dict[str, str] = {}
        self._retry: object = None
        self._spoke = False
        self.messages: set[str] = set()
        self.status = "idle"
        self.prompted = False  # its user message exists
        self.begun = False
        self.failed = False  # the current step's error is reported
        self.on_part: Callable[[Object], None] | None = None  # hears of each part, perhaps again
        self.muted = False  # text is progress, but no news to those who follow the answer

    @property
    def settled(self) -> bool:
        """Nothing more will be written to the last message."""
        return self.failed or bool(self._step and self._step.completed)

    @property
    def conclusive(self) -> bool:
        """If the session is idle, what we hold explains why."""
        step = self._step
        return self.failed or bool(step and (step.refusal or (self.succeeded and step.texts)))

    @property
    def succeeded(self) -> bool:
        step = self._step
        return bool(step and step.finish not in UNFINISHED) and not (
            self.failed or (step and (step.summary or step.aborted or step.refusal))
        )

    def set_status(self, status: Object) -> None:
        self.status = text_at(status, "type") or self.status
        self.begun = self.begun or self.status != "idle"
        if self.status == "retry" and status != self._retry:
            self._retry = status
            self._report(status, seen.Source.RETRY_NOTICE)

    def error(self, error: Object) -> None:
        # A cause is sent again with the message, and then as a stack trace that says less.
        if text_at(error, "name") == ABORTED:
            if self._step:
                self._step.aborted = True
        elif error and not self.failed:
            self.failed = True
            self._report(error, seen.Source.ERROR)

    def message(self, info: Object) -> None:
        """A message has appeared or changed."""
        self.open_message(info)
        self.close_message(info)

    def open_message(self, info: Object) -> None:
        name, role = text_at(info, "id"), text_at(info, "role")
        if name in self.messages or role not in ("user", "assistant"):
            return
        self.messages.add(name)
        self.prompted = True
        if role == "assistant":
            self._step = _Step(name, summary=info.get("summary") is True)
            self._tools.clear()
            self.begun, self.failed = True, False

    def close_message(self, info: Object, overtaken: bool = False) -> None:
        """`overtaken`: a later step went well, so this one's failure is history."""
        step = self._step
        if not step or step.id != text_at(info, "id"):
            return
        step.completed = step.completed or "completed" in object_at(info, "time")
        error, finish = object_at(info, "error"), text_at(info, "finish")
        if finish and not step.finish:
            step.finish = finish
            if finish == CUT and not overtaken:
                self._observe(seen.StepCut(self._descendant))
            elif finish not in (CUT, "error") and not error:
                self._observe(seen.StepFinished(self._descendant))
        if not overtaken:
            self.error(error)

    def part(self, part: Object) -> None:
        step = self._step
        if not step or step.id != text_at(part, "messageID"):
            return
        if self.on_part:
            self.on_part(part)
        name = text_at(part, "id")
        match part.get("type"):
            case "step-start" if name not in step.parts:
                step.parts[name] = _Part(spoken=False)
                step.answer = []
            case "text" | "reasoning" as kind:
                if name not in step.parts:
                    spoken = kind == "text" and not step.summary and not part.get("synthetic")
                    step.parts[name] = _Part(spoken)
                    step.answer += [step.parts[name]] if spoken else []
                self._text(step.parts[name], text_at(part, "text"), "end" in object_at(part, "time"))
            case "tool":
                self._tool(step, name, part)

    def delta(self, properties: Object) -> None:
        part = self._step.parts.get(text_at(properties, "partID")) if self._step else None
        if part is None:
            self._observe(seen.Progress("", self._descendant))
        elif not part.whole and (text := text_at(properties, "delta")):
            self._grow(part, text)

    def conclude(self) -> None:
        """Say how the root's turn ended."""
        step = self._step or _Step("", summary=False)
        if self.succeeded:
            self._observe(seen.TurnFinished("\n\n".join(step.texts)))
            return
        if step.refusal:
            self._observe(seen.PermissionRefused(step.refusal))
        reason = UNFINISHED.get(step.finish, UNFINISHED[None])
        self._observe(seen.TurnFailed("someone else aborted the session" if step.aborted else reason))

    def _report(self, payload: Object, source: seen.Source) -> None:
        self._observe(seen.FailureReported(payload, source, descendant=self._descendant))

    def _text(self, part: _Part, text: str, whole: bool) -> None:
        # A failed step's text is saved after its error is sent, and must not pass for a recovery.
        if len(text) > part.size and not (self.failed or (self._step and self._step.finish == CUT)):
            self._grow(part, text[part.size :])
        if whole or len(text) >= part.size:  # deltas may have been lost, and plugins may rewrite a text
            part.pieces, part.size = [text], len(text)
        part.whole = part.whole or whole

    def _grow(self, part: _Part, text: str) -> None:
        shown = ""
        if part.spoken and self._descendant is None:
            shown = f"\n\n{text}" if self._spoke and not part.size else text
            self._spoke = True
        part.pieces.append(text)
        part.size += len(text)
        self._observe(seen.Progress("" if self.muted else shown, self._descendant))

    def _tool(self, step: _Step, call: str, part: Object) -> None:
        state, tool = object_at(part, "state"), text_at(part, "tool")
        before, status = self._tools.get(call), text_at(state, "status")
        if before == status or before in ("completed", "error") or (before and status == "pending"):
            return
        self._tools[call] = status
        if status == "pending":
            self._observe(seen.Progress("", self._descendant))
            return
        if before != "running":
            self._observe(seen.ToolStarted(call, tool == SUBAGENT_TOOL, self._descendant))
        if status != "running":
            self._observe(seen.ToolEnded(call, self._descendant))
        if text_at(state, "error").startswith(REFUSED):
            step.refusal = f"the agent was refused permission to use its {tool} tool"
