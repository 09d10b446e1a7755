"""One run of the action, from its signals to its exit code."""

import asyncio
import contextlib
import signal
from collections.abc import Mapping
from typing import TYPE_CHECKING

from stopline.agents.console import Console
from stopline.redaction import Redactor
from stopline.runs.limits import Limits
from stopline.runs.record import Record, Surface
from stopline.runs.recorder import new_record
from stopline.runs.supervisor import Supervisor
from stopline_action.exit_codes import CANNOT_WRITE, exit_code
from stopline_action.progress import Progress, say, say_ending
from stopline_action.result_file import ResultFile
from stopline_action.subjects import Subject

if TYPE_CHECKING:
    from stopline_action.github import Job


def run(
    subject: Subject,
    limits: Limits,
    result: ResultFile | None,
    report_to: str | None,
    environ: Mapping[str, str],
) -> int:
    return asyncio.run(_Run(subject, limits, result, report_to, environ).to_the_end())


class _Run:
    def __init__(
        self,
        subject: Subject,
        limits: Limits,
        result: ResultFile | None,
        report_to: str | None,
        environ: Mapping[str, str],
    ) -> None:
        self._subject = subject
        self._limits = limits
        self._result = result
        self._report_to = report_to
        self._environ = environ
        self._signal = 0
        self._printing: asyncio.Timeout | None = None
        self._unwritten: list[str] = []

    async def to_the_end(self) -> int:
        job = _github_job(self._environ)
        if job and not self._result:
            self._result = ResultFile(job.default_result_file())
        with job.guard() if job else contextlib.nullcontext():
            record = await self._supervise()
            await self._report(record)
            say_ending(record)
            for problem in self._unwritten:
                say(problem)
        if job and self._result:
            job.publish(record, self._result.path)
        return exit_code(record, self._signal) or (CANNOT_WRITE if self._unwritten else 0)

    async def _supervise(self) -> Record:
        name, opened, prompt = self._subject
        redactor = Redactor.from_environment(self._environ)
        async with contextlib.AsyncExitStack() as stack:
            agent = await stack.enter_async_context(opened)
            progress = Progress(name, agent_is_quiet=agent.traits.shows_tools)
            record = new_record(Surface.ACTION, name, prompt, redactor)
            supervisor = Supervisor(record, agent, prompt, self._limits, progress, redactor)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
                    asyncio.get_running_loop().add_signal_handler(number, self._cancel, supervisor, number)
            record = await supervisor.run()
            self._write_result(record)
            try:
                async with asyncio.timeout(None) as self._printing:
                    self._hurry()
                    await stack.aclose()  # a command's answer is printed here
                    if prompt is not None and supervisor.answer:
                        await _print(supervisor.answer)
            except OSError as error:  # a timeout is one too
                self._unwritten.append(f"could not write the answer: {error.strerror or 'nothing reads it'}")
            self._printing = None
        return record

    def _hurry(self) -> None:
        """After a signal, a stuck reader of our output must not keep us alive."""
        if self._signal and self._printing and self._printing.when() is None:
            self._printing.reschedule(asyncio.get_running_loop().time() + 1)

    def _cancel(self, supervisor: Supervisor, number: signal.Signals) -> None:
        self._signal = self._signal or number
        supervisor.cancel(f"stopline received {number.name}")
        self._hurry()

    def _write_result(self, record: Record) -> None:
        try:
            if self._result:
                self._result.write(record)
        except OSError as error:
            self._unwritten.append(f"could not write the record: {error}")

    async def _report(self, record: Record) -> None:
        if self._report_to:
            from stopline_action.report import send

            if warning := await send(record, self._report_to, self._environ):
                say(warning)


async def _print(answer: str) -> None:
    console = Console(attached=True)
    console.hold((answer if answer.endswith("\n") else f"{answer}\n").encode(errors="replace"))
    await console.close()


def _github_job(environ: Mapping[str, str]) -> "Job | None":
    if "GITHUB_ACTIONS" not in environ:  # spares every other start the import
        return None
    from stopline_action import github

    return github.job(environ)
