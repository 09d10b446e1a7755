"""Chooses what each attempt of a run says to its agent."""

from stopline.redaction import Redactor
from stopline.runs import messages
from stopline.runs.plan import Plan
from stopline.runs.policy.attempt import Ending
from stopline.runs.record import Decision, Reason, Record, ToolState
from stopline.verdict import Label


class Prompts:
    def __init__(self, prompt: str | None, plan: Plan, record: Record, redactor: Redactor) -> None:
        self._prompt, self._plan, self._redactor = prompt, plan, redactor
        self._earlier = earlier = plan.continuation.earlier if plan.continuation else None
        self._unheard: str | None = None  # said until a response shows that the session holds it
        self._restarted = any(attempt.decision is Decision.RESTART for attempt in record.attempts)
        self.reason: Reason | str | None = Reason.START  # for the next attempt
        self.resumes = False  # the policy has decided on the same session
        self.builds_on_tools = False  # an earlier run's tools belong to this job
        if earlier and plan.continuation:
            follow_up = plan.continuation.follow_up
            self.reason = Reason.FOLLOW_UP if follow_up else Reason.CONTINUED
            self.builds_on_tools = earlier.tools_ran and not follow_up
            if not record.tool_counts.total:
                self._unheard = self._first_words(earlier, follow_up, plan.continuation.note)
        if ended := [attempt for attempt in record.attempts if attempt.ended_at]:
            last = ended[-1]
            self.reason, self.resumes = last.next_reason or Reason.FAILURE, last.decision is Decision.RESUME
            reason = Reason.OUTPUT_LIMIT if record.answer else last.next_reason  # it holds only the start
            if last.failure:
                self._unheard = messages.note_for(reason, last.failure.detail) or self._unheard

    def _first_words(self, earlier: Record, follow_up: bool, note: str) -> str:
        never_began = not earlier.tool_counts.total and any(
            a.reason == Reason.FOLLOW_UP for a in earlier.attempts
        )
        if self._prompt and (follow_up or never_began):
            words = self._prompt
        elif earlier.failure and earlier.failure.label == Label.VERIFY_FAILED:
            words = messages.note_for(Reason.VERIFY, earlier.failure.detail) or ""
        else:
            words = messages.CONTINUE
        interrupted = any(call.state is ToolState.INTERRUPTED for call in earlier.tool_calls[-1:])
        if interrupted or not earlier.ended_at:  # if it was killed, its session may lag behind its record
            words = f"{words}\n\n{messages.after_interruption(earlier, self._prompt)}".rstrip()
        return f"{words}\n\n{note}".strip()

    def attempt_ended(self, ending: Ending, *, heard: bool, cut: bool) -> None:
        """`cut`: the start of an answer is kept, and its rest is still to come."""
        self.reason, self.resumes = ending.reason, ending.decision is Decision.RESUME
        self._restarted |= ending.decision is Decision.RESTART
        if heard or self._unheard == messages.note_for(Reason.OUTPUT_LIMIT, ""):
            self._unheard = None
        detail = self._redactor.detail(ending.failure.detail) if ending.failure else ""
        self._unheard = (
            messages.note_for(Reason.OUTPUT_LIMIT if cut else ending.reason, detail) or self._unheard
        )

    async def next(
        self, record: Record, agent: str | None, session: str | None
    ) -> tuple[str | None, str | None]:
        """The prompt, and the session to resume with it."""
        calls = messages.calls_of_other_agents(record, agent)
        if calls is None and self._earlier and not record.attempts:
            calls = messages.calls_of_other_agents(self._earlier, agent)
        if session and self.reason != Reason.OVERFLOW:
            if calls:
                self._unheard = f"{self._unheard or messages.CONTINUE}\n\n{messages.work_so_far(calls)}"
            words = self._unheard or messages.CONTINUE
            if self.reason == Reason.INTERRUPTED and not calls and not record.answer:
                unanswered = None if self._earlier or record.usage.tokens else self._prompt
                words = f"{words}\n\n{messages.after_interruption(record, unanswered)}".rstrip()
            return words, session
        earlier = self._earlier if self.builds_on_tools else None
        agents = {a.changed and a.changed.agent for a in record.attempts} | {agent}
        takes_over = earlier or (record.tools_ran and len(agents) > 1)
        prompt = self._prompt
        # What we say takes the place of a command's stdin, which may have held its prompt.
        if self._plan.read_prompt and (agent or (takes_over and prompt is None)):
            prompt = await self._plan.read_prompt()
        if self._restarted:
            prompt = f"{messages.RESTARTED}\n\n{prompt}"
        if not takes_over:
            return prompt, None
        done = (*(earlier.tool_calls if earlier else ()), *record.tool_calls)
        return f"{prompt or ''}\n\n{messages.work_so_far(done)}".lstrip(), None
