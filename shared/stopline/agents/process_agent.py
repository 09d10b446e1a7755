"""A command as an agent: one process for each attempt."""

import asyncio
from typing import TYPE_CHECKING

from stopline.agents.command_line import OPAQUE, WHOLE_MESSAGES, CommandLine, Form
from stopline.agents.dialect import Dialect, Printout
from stopline.agents.plain_output import TextOutput
from stopline.agents.spec import AgentSpec, Command
from stopline.agents.start_up_lines import StartUpLines
from stopline.agents.tap import tapped
from stopline.processes.process import Feed, NotStartedError, Process
from stopline.processes.process_tree import kill_leftovers
from stopline.processes.tasks import first_of
from stopline.runs import observations as seen
from stopline.runs.plan import Verify
from stopline.runs.seam import Exit, Link, Outcome, Stop, Traits, Turn

if TYPE_CHECKING:
    from stopline.agents.output import AgentOutput

UNCHECKED = "the finish reasons of {name} did not reach stopline, so its answer may have been cut short"


class ProcessAgent:
    """With a `line` the arguments are ours to change; without, the command runs as it was given.

    An agent that needs more subclasses this, and extends `run_process` or `new_process`.
    """

    own_stop = Stop()  # the order that setting `stopping` stands for

    def __init__(self, spec: AgentSpec, command: Command, line: CommandLine | None) -> None:
        self.name = spec.name
        self.spec, self.command, self.line = spec, command, line
        self.form = line.form if line else Form.EVENTS
        self.dialect: Dialect | None = None  # the present attempt's
        self.stopping = asyncio.Event()  # a subclass sets it to end the attempt without the supervisor
        self._start_up = StartUpLines()
        self._output: TextOutput | AgentOutput | None = None

    @property
    def traits(self) -> Traits:
        """Behind a wrapper, only the output shows what can be seen."""
        if not self.line:
            return self._output.traits if self._output else OPAQUE
        traits = WHOLE_MESSAGES if self.dialect and self.dialect.hides_progress else self.line.traits
        return traits._replace(exits_after_turn=self.input_is_closed)

    @property
    def input_is_closed(self) -> bool:
        """Whether no more work can reach the agent. Most read all their input before they start."""
        return True

    @property
    def resumable(self) -> bool:
        return self.line is not None and self.line.resumable

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        if turn.adopt:
            return await clear_away(turn.run)
        await link.commit(turn.run)
        self.stopping.clear()
        try:
            async with tapped(self.spec, self.command.for_turn(turn), link.observe) as tap:
                command = tap.command._replace(arguments=self._arguments(tap.command, turn))
                self.dialect = self._new_dialect(link)
                ended, stopped = await self.run_process(command, turn, link)
                await self._end_output(ended, stopped)
        except NotStartedError as error:
            return error.exit
        return ended._replace(detail=tap.detail)

    def checked_by(self, verify: Verify) -> Verify:
        return verify

    async def close(self) -> None:
        await self.command.console.close()

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        """Run this very command, and say how it exited and whether an order stopped it.

        The dialect exists before this is called and is ended after it returns, so a subclass can feed it
        from another source too, such as a file that the agent writes.
        """
        process = self.new_process(command, turn)
        command.console.drop_held()
        self._start_up.begin_attempt()
        if self.line and self.form is Form.EVENTS:
            await command.console.stdout.end_line()
        async with process:
            # Loaded while the command starts up. Nothing is read from it before the first `await`.
            self._output = self._new_output(link)
            stop = await self.until_ended(process, link)
        if stop and stop.finished:  # only its exit was missing
            return process.exit()._replace(code=0), False
        return process.exit(), stop is not None

    async def until_ended(self, process: Process, link: Link) -> Stop | None:
        """Gives the order that ended the wait, if one did."""
        stop = None

        async def stop_order() -> None:
            nonlocal stop
            while stop is None:
                if isinstance(order := await link.order(), Stop):
                    stop = order

        await first_of(process.wait(), stop_order(), self.stopping.wait())
        return stop or (self.own_stop if self.stopping.is_set() else None)

    def new_process(self, command: Command, turn: Turn) -> Process:
        console = command.console
        on_terminal = command.runs_no_job and console.interactive
        return Process(
            [*command.launcher, *command.arguments],
            run=turn.run,
            environment=command.environment,
            directory=command.directory,
            stdin=self.input_for(command, turn),
            stdout=None if on_terminal else self._stdout,
            stderr=None if on_terminal else self._stderr,
            terminal=console.terminal,
            keep_leftovers=command.runs_no_job,
            pass_descriptors=console.attached,
        )

    def input_for(self, command: Command, turn: Turn) -> bytes | Feed:
        return command.console.stdin(turn, replayed=command.replays_stdin)

    async def _stdout(self, chunk: bytes) -> None:
        assert self._output
        self._output.stdout(chunk)
        if self.form is Form.EVENTS:
            stdout = self.command.console.stdout
            await stdout.write(chunk)
            # An agent's work outlives the reader of its events, but `yes | head` must end.
            if not self.dialect and isinstance(stdout.error, BrokenPipeError):
                raise BrokenPipeError

    async def _stderr(self, chunk: bytes) -> None:
        assert self._output
        self._output.stderr(chunk)
        await self.command.console.stderr.write(self._start_up.without_repeats(chunk) if self.line else chunk)

    async def _end_output(self, ended: Exit, stopped: bool) -> None:
        assert self._output
        self._output.end(None if stopped else ended.code, stopped=stopped)
        if not stopped and self.dialect:
            await self.command.console.stderr.write(self.dialect.withheld.encode(errors="replace"))
            if not ended.code and self.dialect.answer_is_unchecked:
                await self.command.console.say(UNCHECKED.format(name=self.name))

    def _arguments(self, command: Command, turn: Turn) -> list[str]:
        if not self.line:
            return command.arguments
        line = type(self.line)(command.arguments)  # the tap may have changed them
        if turn.model:
            line = line.with_model(turn.model)
        return line.resumed(turn.resume) if turn.resume else line.fresh(turn.number > 1)

    def _new_dialect(self, link: Link) -> Dialect | None:
        if not self.spec.dialect:
            return None
        resumable = self.resumable

        def observe(observation: seen.Observation) -> None:
            if resumable or not isinstance(observation, seen.SessionKnown):
                link.observe(observation)

        console = self.command.console
        printout = _AfterEarlierAnswer(console, link) if self.form is Form.TEXT else console
        dialect = self.spec.dialect(observe, printout, self.form)
        dialect.earlier_answer = lambda: link.earlier_answer
        dialect.command_line = self.line
        return dialect

    def _new_output(self, link: Link) -> "TextOutput | AgentOutput":
        if not self.dialect:
            return TextOutput(link.observe)
        from stopline.agents.output import AgentOutput

        return AgentOutput(self.dialect, asked=self.line is not None and self.line.on_events)


class _AfterEarlierAnswer:
    """Text output, which begins with what earlier attempts wrote before the output limit cut them off."""

    def __init__(self, printout: Printout, link: Link) -> None:
        self._printout, self._link = printout, link
        self._begun = False

    def hold(self, data: bytes) -> None:
        if not self._begun:
            self._begun = True
            self._printout.hold(self._link.earlier_answer.encode(errors="replace"))
        self._printout.hold(data)

    def drop_held(self) -> None:
        self._begun = False
        self._printout.drop_held()


async def clear_away(run: str) -> Exit:
    """A command cannot be adopted, so what a dead gateway left of it is ended."""
    await kill_leftovers(run)
    return Exit(Outcome.LOST, detail="the gateway that ran this agent went away")
