"""One OpenCode session's turn, read from its messages and statuses (checked against 1.19.5).

Events and polls carry the same objects, and either may repeat or lag the other, so every method
here says a thing once, however often and however late it is told.
"""

from collections.abc import Callable

from stopline.agents.opencode import parts
from stopline.agents.opencode.step import Part, Step
from stopline.json_values import Object, number_at, object_at, objects_in, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

CUT = "unknown"  # the finish of a stream that just stopped; OpenCode asks again at once, without limit
ABORTED = "MessageAbortedError"
OUTPUT_LIMIT = "length"
UNFINISHED = {
    None: "the session went idle without finishing its turn",
    CUT: "the session went idle after an answer that was cut off",
    "tool-calls": "the session went idle in the middle of its tool calls",
    OUTPUT_LIMIT: "the answer was cut off at the model's limit on output",
    "error": "the model's response ended in an error",
    "content-filter": "the provider's content filter ended the response",
}


class SessionTurn:
    def __init__(self, observe: seen.Observe, descendant: str | None = None) -> None:
        self._observe = observe
        self._descendant = descendant
        self._step = Step()
        self._running: set[str] = set()
        self._tools: dict[str, str] = {}  # the status of each call
        self._counted: set[str] = set()  # the responses whose usage has been told
        self._retry: object = None
        self._error: Object = {}  # of the current step
        self._spoke = False
        self._answered: list[str] = []  # whole answers, after which a compaction made the turn go on
        self._last_words: list[str] = []  # said along with tool calls
        self.messages: set[str] = set()
        self.call_times: dict[str, float] = {}  # when each tool call started, by the server's clock
        self.status = "idle"
        self.begun = False
        # OpenCode is about to repeat a request whose tools have run, without telling the model that they
        # have. An aborted response stays in the transcript, so a resume does tell it.
        self.must_abort = False
        self.on_part: Callable[[Object], None] | None = None  # hears of each part, perhaps again
        self.muted = False  # text is progress, but no news to those who follow the answer

    @property
    def prompted(self) -> bool:
        return bool(self.messages)

    @property
    def responded(self) -> bool:
        return bool(self._step.id)

    @property
    def failed(self) -> bool:
        return bool(self._error)

    @property
    def settled(self) -> bool:
        """Nothing more will be written to the last message."""
        return self.failed or self._step.completed or self._step.finish is not None

    @property
    def conclusive(self) -> bool:
        """If the session is idle, what we hold explains why."""
        step = self._step
        return self.failed or bool(step.refusal or ((self.succeeded or self._at_output_limit) and step.texts))

    @property
    def _at_output_limit(self) -> bool:
        step = self._step
        return step.finish == OUTPUT_LIMIT and not (self.failed or step.aborted or step.refusal)

    @property
    def succeeded(self) -> bool:
        step = self._step
        if step.finish in UNFINISHED or self.failed or step.aborted or step.refusal:
            return False
        return not step.summary or bool(self._answered)

    def set_status(self, status: Object) -> None:
        self.status = text_at(status, "type") or self.status
        self.begun = self.begun or self.status != "idle"
        if self.status == "retry" and status != self._retry:
            self._retry = status
            if self._step.called_a_tool and self._descendant is None:
                self.must_abort = True
                self.error(status)
            else:
                self._report(status, seen.Source.RETRY_NOTICE)

    def error(self, error: Object) -> None:
        # A cause is sent again with the message, and then as a stack trace that says less.
        if text_at(error, "name") == ABORTED:
            self._step.aborted = True
        elif error and not self.failed:
            self._error = error
            self._report(error, seen.Source.ERROR)

    def message(self, info: Object) -> None:
        """A message has appeared or changed."""
        self._open(info)
        self._close(info)

    def polled(self, message: Object, overtaken: bool) -> None:
        """A message with all its parts. `overtaken`: a later step went well, so its failure is history."""
        info, listed = object_at(message, "info"), objects_in(message.get("parts"))
        self._open(info)
        for part in listed:
            self.part({"messageID": info.get("id"), **part})
        if (step := self._step).id == info.get("id"):  # the parts that events missed came in out of order
            names = (text_at(part, "id") for part in listed)
            step.parts = {name: step.parts[name] for name in names if name in step.parts} | step.parts
        self._close(info, overtaken)

    def _open(self, info: Object) -> None:
        name, role = text_at(info, "id"), text_at(info, "role")
        if not name or name in self.messages or role not in ("user", "assistant"):
            return
        self.messages.add(name)
        created = object_at(info, "time").get("created")
        created = created if isinstance(created, int | float) else self._step.created
        # After a gap in the events, a poll brings steps older than the one that they have since opened.
        if role == "assistant" and created >= self._step.created:
            self._leave_step()
            self._step = Step(name, info.get("summary") is True, created)
            self.begun, self._error = True, {}

    def _leave_step(self) -> None:
        if self.succeeded and not self._step.called_a_tool:
            self._answered += self._step.texts
            self._last_words = []
        elif self._step.called_a_tool and self._step.finish != CUT:
            self._last_words = self._step.texts or self._last_words

    def _close(self, info: Object, overtaken: bool = False) -> None:
        step = self._step
        if not step.id or step.id != info.get("id"):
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
        step, name, kind = self._step, text_at(part, "id"), text_at(part, "type")
        message = text_at(part, "messageID")
        if kind == "step-finish" and message in self.messages:
            self._count(name, part)
        if not step.id or step.id != message:
            # Before the turn, a fork copies old calls; after it, OpenCode prunes their output.
            pruned = "compacted" in object_at(object_at(part, "state"), "time")
            if kind == "tool" and self.begun and not pruned:
                self._tool(name, part, Step())
            elif kind in ("text", "reasoning") and self.begun and message not in self.messages:
                self._note_progress(text_at(part, "text"))
            return
        if self.on_part:
            self.on_part(part)
        if kind == "step-start":
            step.parts.setdefault(name, Part(starts_a_try=True))
        elif kind in ("text", "reasoning"):
            spoken = kind == "text" and not step.summary and not part.get("synthetic")
            known = step.parts.setdefault(name, Part(spoken, muted=self.muted))
            self._text(known, text_at(part, "text"), "end" in object_at(part, "time"))
        elif kind == "tool":
            self._tool(name, part, step)

    def delta(self, properties: Object) -> None:
        part = self._step.parts.get(text_at(properties, "partID"))
        if part is None:
            self._note_progress(text_at(properties, "delta"))
        elif not part.whole and (text := text_at(properties, "delta")):
            self._grow(part, text, shown=not self.muted)

    def abandon_tools(self) -> None:
        """OpenCode drops a failed try's tools, but shows them as running until it has done retrying."""
        while self._running:
            self._observe(seen.ToolEnded(self._running.pop(), self._descendant, ToolState.INTERRUPTED))

    def conclude(self) -> None:
        """Say how the root's turn ended."""
        step = self._step
        if self.succeeded:
            answer = "\n\n".join(self._answered + (step.texts or self._last_words))
            ended_empty = bool(self.call_times) and not (step.texts or step.called_a_tool or self._answered)
            self._observe(seen.TurnFinished(answer, ended_empty=ended_empty))
            return
        if self._at_output_limit:
            self._observe(seen.OutputLimitReached("\n\n".join(self._answered + step.texts)))
            return
        if step.refusal:
            self._observe(seen.PermissionRefused(step.refusal))
        reason = UNFINISHED.get(step.finish, UNFINISHED[None])
        self._observe(seen.TurnFailed("someone else aborted the session" if step.aborted else reason))

    def _report(self, payload: Object, source: seen.Source) -> None:
        self._observe(seen.FailureReported(payload, source, descendant=self._descendant))

    def _count(self, response: str, step_finish: Object) -> None:
        if response not in self._counted and (usage := parts.usage_of(step_finish)):
            self._counted.add(response)
            self._observe(usage)

    def _note_progress(self, text: str) -> None:
        """The model wrote something that is no part of the answer."""
        if text.strip() and not self.failed:
            self._observe(seen.Progress("", self._descendant))

    def _text(self, part: Part, text: str, whole: bool) -> None:
        held = "".join(part.pieces)
        # A failed step's text is saved after its error is sent, and must not pass for a recovery.
        if len(text) > len(held) and not (self.failed or self._step.finish == CUT):
            self._grow(part, text[len(held) :], shown=text.startswith(held) and not part.muted)
        if whole or len(text) > len(held):  # deltas may have been lost, and plugins may rewrite a text
            part.pieces = [text]
        part.whole = part.whole or whole

    def _grow(self, part: Part, text: str, shown: bool) -> None:
        news = ""
        if part.spoken and self._descendant is None:
            news = f"\n\n{text}" if self._spoke and not part.pieces else text
            self._spoke = True
        part.pieces.append(text)
        if news and shown:
            self._observe(seen.Progress(news, self._descendant))
        elif text.strip():
            self._observe(seen.Progress("", self._descendant))

    def _tool(self, call: str, part: Object, step: Step) -> None:
        state = object_at(part, "state")
        before, status = self._tools.get(call), text_at(state, "status")
        if before == status or before in ("completed", "error") or (before and status == "pending"):
            return
        self._tools[call] = status
        if status == "pending":
            self._note_progress(call)
            return
        if before != "running" and parts.never_ran(part):
            return
        step.called_a_tool = True
        if before != "running":
            self.call_times[call] = number_at(object_at(state, "time"), "start") or 0
            self._running.add(call)
            self._observe(parts.tool_started(part, self._descendant))
            if self.failed:  # it is old news, and no recovery
                self._report(self._error, seen.Source.ERROR)
        if status != "running" and call in self._running:
            self._running.remove(call)
            self._observe(parts.tool_ended(part, self._descendant))
        step.refusal = parts.rejection(part) or step.refusal
