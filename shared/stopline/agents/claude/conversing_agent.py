"""Claude Code whose caller sends it messages as it runs, as the Agent SDK does."""

import asyncio
import time
from collections.abc import AsyncIterator

from stopline.agents.claude.agent import ClaudeAgent
from stopline.agents.claude.command_line import PARTIAL, ClaudeCommandLine
from stopline.agents.claude.conversation import ClaudeConversation, Phase
from stopline.agents.console import chunks_of
from stopline.agents.dialect import Event
from stopline.agents.json_lines import Lines, as_line
from stopline.agents.spec import AgentSpec, Command
from stopline.json_values import parse_json, text_at
from stopline.processes.process import Feed, NotStartedError, Process
from stopline.runs import observations as seen
from stopline.runs.messages import CONTINUE
from stopline.runs.plan import CheckFailed, Verify
from stopline.runs.seam import Exit, Link, Stop, Turn

NO_SESSION = "cannot go on with the conversation, because Claude Code keeps no session of its earlier turns"
_CHECK = "the check of its work"
_PARTIAL_LINES = (b'{"type":"stream_event"', b'{"type":"system","subtype":"status","status":"requesting"')


class ConversingAgent(ClaudeAgent):
    line: ClaudeCommandLine
    own_stop = Stop(finished=True)  # a withheld turn is over, and is judged as it ended

    def __init__(self, spec: AgentSpec, command: Command, line: ClaudeCommandLine) -> None:
        super().__init__(spec, command, line)
        self._conversation = ClaudeConversation(self._failed_result)
        self._hides_partials = not line.options.has(PARTIAL)
        self._reader: asyncio.Task[None] | None = None  # an interrupt may come between two attempts too
        self._link: Link | None = None
        self._has_input = asyncio.Event()
        self._stopped = False  # the last process, by us
        self._result_at = 0.0
        self._out_of_turns = False  # the open turn, which we have therefore interrupted
        self._run = ""
        self._verify: Verify | None = None
        self._checked: list[CheckFailed | None] = []  # how the last turn's check went, if it had one

    @property
    def input_is_closed(self) -> bool:
        return self._conversation.input_ended and not self._conversation.has_waiting_messages

    def checked_by(self, verify: Verify) -> Verify:
        """Its caller must get one result for each turn, so the check comes before that result."""
        self._verify = verify

        async def last_check(run: str) -> CheckFailed | None:
            return self._checked.pop() if self._checked else await verify(run)

        return last_check

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        conversation, self._link, self._run = self._conversation, link, turn.run
        if not self._reader:
            stdin = None if turn.resume and turn.prompt else self.command.console.stdin(turn)
            self._reader = asyncio.create_task(self._read_caller(stdin))
        if not turn.resume and conversation.session and self.line.resumable:  # its caller knows that id
            turn = turn._replace(resume=conversation.session, prompt=CONTINUE)
        if not turn.resume and conversation.turns:
            return NotStartedError(NO_SESSION).exit
        return await super().attempt(turn, link)

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])
        if self._stopped and self._link and (failure := self._link.failure):
            reason = "api_error" if failure.kind else "aborted_streaming"
            self._conversation.end_turn(reason, f"stopline: {failure.label}: {failure.detail}")
        self._conversation.close()
        await self._pass_on()
        await super().close()

    def attempt_took(self, seconds: float) -> None:
        super().attempt_took(min(seconds, time.monotonic() - self._result_at))

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        conversation = self._conversation
        conversation.process_began(
            turn.prompt if turn.resume else None, keep_its_model=turn.model is not None
        )
        if conversation.input_ended:
            self.dialect.waits.input_closed()
        elif not (conversation.turn_is_open or conversation.has_waiting_messages):
            self.dialect.waits.await_caller()
        try:
            return await super().run_process(command, turn, link)
        finally:
            self._stopped = conversation.phase is Phase.ABSENT
            conversation.process_ended(by_itself=not self._stopped)
            await self._pass_on()

    def input_for(self, command: Command, turn: Turn) -> Feed:
        return self._input()

    async def until_ended(self, process: Process, link: Link) -> Stop | None:
        if stop := await super().until_ended(process, link):
            self._conversation.phase = Phase.ABSENT
        return stop

    async def _end_output(self, ended: Exit, stopped: bool) -> None:
        if stopped or ended.code or self.dialect.results.count or self._conversation.turn_is_open:
            await super()._end_output(ended, stopped)
        elif self._conversation.interrupted:
            self.dialect.say(seen.TurnFailed("its caller interrupted the last turn"))
        else:  # the caller sent no message, as one does that only asks which models there are
            self.dialect.finish(None)

    @property
    def edits_events(self) -> bool:
        return True

    async def take_lines(self, lines: list[bytes]) -> None:
        conversation = self._conversation
        for line in map(self._as_at_the_turn_limit, lines):
            # After a withheld turn it may begin the next, which is then for the next process to do.
            result = None if self.stopping.is_set() else self.read_line(line)
            if result and self._resumes():
                conversation.withhold(result)
                self.stopping.set()
            elif result and await self._fails_its_check():
                conversation.phase = Phase.ABSENT  # the turn stays open, for the next process to finish
                self.stopping.set()
            elif not (self._hides_partials and line.startswith(_PARTIAL_LINES)):
                conversation.claude_wrote(result or line)
                if result and not conversation.turn_is_open:
                    self.totals.result_delivered()
                    self._result_at, self._out_of_turns = time.monotonic(), False
            self._keep_turn_limit()
        await self._pass_on()

    def _keep_turn_limit(self) -> None:
        """Claude counts a resumed turn's responses anew. A lower limit would bind the later turns too."""
        conversation, most = self._conversation, self.line.max_turns
        counts = most and self.totals.earlier.get("num_turns") and self.dialect.is_between_responses
        can_interrupt = conversation.phase is Phase.PRESENT and not conversation.input_ended
        if (
            counts
            and can_interrupt
            and not conversation.interrupted
            and self.totals.so_far()["num_turns"] >= most
        ):
            self._out_of_turns = True
            conversation.interrupt_turn()

    def _as_at_the_turn_limit(self, line: bytes) -> bytes:
        if not (self._out_of_turns and isinstance(event := parse_json(line), dict)):
            return line
        if not text_at(event, "terminal_reason").startswith("aborted"):
            return line
        error = f"Reached maximum number of turns ({self.line.max_turns})"
        ending = {"subtype": "error_max_turns", "terminal_reason": "max_turns", "errors": [error]}
        return as_line(event | ending | {"is_error": True})

    async def _fails_its_check(self) -> bool:
        """A turn is not checked while a message waits or a subagent works, since more work follows."""
        conversation, self._checked = self._conversation, []
        if not (self._verify and self.dialect.results.answered):
            return False
        more_follows = conversation.has_waiting_messages or self.dialect.waits.subagents_work
        if more_follows or conversation.phase is Phase.ABSENT:
            return False
        await self._pass_on()
        self.dialect.say(seen.WaitStarted(_CHECK))
        self._checked = [failed := await self._verify(self._run)]
        self.dialect.say(seen.WaitEnded(_CHECK))
        return failed is not None

    def _resumes(self) -> bool:
        """A failed turn that stopline would not go on with is the caller's, who may send another message."""
        conversation = self._conversation
        if self.dialect.results.answered or conversation.interrupted or conversation.phase is Phase.ABSENT:
            return False
        assert self._link
        possible = self.line.resumable or not conversation.turns
        return possible and self._link.would_go_on(self.dialect.results.unsettled)

    def _failed_result(self, reason: str, error: str) -> Event:
        counts = self.totals.so_far()
        self.totals.result_delivered()
        ending = {"is_error": True, "stop_reason": None, "terminal_reason": reason, "errors": [error]}
        return {"type": "result", "subtype": "error_during_execution"} | ending | counts

    async def _pass_on(self) -> None:
        self._has_input.set()
        await self.command.console.stdout.write(self._conversation.for_caller())

    async def _read_caller(self, stdin: bytes | Feed) -> None:
        lines = Lines()
        try:
            async for chunk in chunks_of(stdin):
                for line in lines.add(chunk):
                    self._conversation.caller_wrote(line)
                await self._pass_on()
            if rest := lines.rest():
                self._conversation.caller_wrote(rest)
        finally:
            self._conversation.input_ended = True
            self._has_input.set()
        if self.dialect:
            self.dialect.waits.input_closed()
        await self._pass_on()

    async def _input(self) -> AsyncIterator[bytes]:
        while not self._conversation.input_is_spent:
            self._has_input.clear()
            if lines := self._conversation.for_claude():
                yield lines
            else:
                await self._has_input.wait()
