"""One run of the action, from its signals to its exit code."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Mapping, Sequence
from typing import TYPE_CHECKING

from stopline.agents.console import Console
from stopline.jobs.job import SupervisedJob
from stopline.jobs.live_log import Groups, LiveLog
from stopline.jobs.options import JobOptions
from stopline_action.exit_codes import CANNOT_WRITE, exit_code

if TYPE_CHECKING:
    from stopline_action.github import GitHubStep


class NotRunError(ValueError):
    """The options, the command or the saved state are wrong, so nothing has run."""


def run(
    argv: Sequence[str],
    options: JobOptions,
    environ: Mapping[str, str],
    *,
    prompt: str | None = None,
    standing_in: bool = False,
) -> int:
    """Run a job on our own streams, and give the exit code.

    With `standing_in`, a program has started us in the agent's place. The streams and the CI step are then
    that program's, so there are no tool calls on stderr, no workflow commands and no outputs.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a parent that ignores it passes that on
    return asyncio.run(_ActionRun(argv, options, prompt, environ, standing_in).to_the_end())


class _ActionRun:
    def __init__(
        self,
        argv: Sequence[str],
        options: JobOptions,
        prompt: str | None,
        environ: Mapping[str, str],
        standing_in: bool,
    ) -> None:
        self._argv, self._options, self._prompt, self._environ = argv, options, prompt, environ
        self._standing_in = standing_in
        self._github = None if standing_in else _github_step(environ)
        self._signal = 0
        self._printing: asyncio.Timeout | None = None

    async def to_the_end(self) -> int:
        async with contextlib.AsyncExitStack() as stack:
            if self._github:
                self._github.log.choose_channel()
            console = Console(attached=True)
            console.stderr.muted = self._options.quiet
            try:
                job = SupervisedJob(self._argv, self._options, self._prompt, self._environ, console)
                await stack.enter_async_context(job)
            except ValueError as error:
                raise NotRunError(str(error)) from None
            if self._github:
                job.result = job.result or self._github.default_result_file()
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
                    asyncio.get_running_loop().add_signal_handler(number, self._cancel, job, number)
            with self._github.guard() if self._github else contextlib.nullcontext():
                log = self._live_log(job, console)
                job.warn = log.say
                async with log:
                    record = await job.run(log)
                    await self._unless_stuck(log.drain())
                    if lost := await self._unless_stuck(job.print_answer()):
                        job.unwritten.append(f"could not write the answer: {lost}")
                    await job.report(record)
                    log.say_ending(record, stderr_shown=not self._options.quiet)
                    for problem in job.unwritten:
                        log.say(problem)
                    await self._unless_stuck(log.drain())
        if self._github:
            self._github.publish(record, job.result.path if job.result else None)
        return exit_code(record, self._signal) or (CANNOT_WRITE if job.unwritten else 0)

    def _live_log(self, job: SupervisedJob, console: Console) -> LiveLog:
        silent = job.subject.traits.shows_tools
        detailed = not (self._options.quiet or self._standing_in)
        groups = self._groups() if detailed and silent else None
        return LiveLog(
            console.stderr,
            job.subject.name,
            job.redactor,
            detailed=detailed,
            groups=groups,
            agent_is_silent=silent,
        )

    def _groups(self) -> Groups | None:
        if self._github:
            return self._github.log if self._github.log.can_fold else None
        if self._environ.get("GITLAB_CI") == "true":
            from stopline_action.gitlab import GitLabSections

            return GitLabSections()
        return None

    async def _unless_stuck(self, printing: Awaitable[None]) -> str | None:
        """Gives the reason if it was not printed. After a signal, a stuck reader must not keep us alive."""
        try:
            async with asyncio.timeout(None) as self._printing:
                self._hurry()
                await printing
        except OSError as error:  # a timeout is one too
            return error.strerror or "nothing reads it"
        finally:
            self._printing = None
        return None

    def _hurry(self) -> None:
        if self._signal and self._printing and self._printing.when() is None:
            self._printing.reschedule(asyncio.get_running_loop().time() + 1)

    def _cancel(self, job: SupervisedJob, number: signal.Signals) -> None:
        self._signal = self._signal or number
        job.cancel(f"stopline received {number.name}")
        self._hurry()


def _github_step(environ: Mapping[str, str]) -> "GitHubStep | None":
    if "GITHUB_ACTIONS" not in environ:  # saves every other start the import
        return None
    from stopline_action import github

    return github.job(environ)
