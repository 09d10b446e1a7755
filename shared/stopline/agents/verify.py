"""The user's own check of a finished turn, run as a command."""

import shlex
from collections.abc import Mapping, Sequence

from stopline.agents.command import with_env_for_variables
from stopline.processes.process import NotStartedError, Process
from stopline.redaction import Redactor
from stopline.runs.plan import CheckFailed, Verify

_KEPT = 1 << 15  # bytes: far more than is passed on, so that no secret is cut in half before it is masked
_PASSED_ON = 1700  # characters: with the command, it fits in a failure's detail


def verifier(argv: Sequence[str], directory: str | None, environment: Mapping[str, str]) -> Verify:
    command = with_env_for_variables(argv)

    async def verify(run: str) -> CheckFailed | None:
        output = b""

        async def keep(chunk: bytes) -> None:
            nonlocal output
            output = (output + chunk[-_KEPT:])[-_KEPT:]

        process = Process(
            command, run=run, environment=environment, directory=directory, stdout=keep, stderr=keep
        )
        try:
            async with process:
                await process.wait()
        except NotStartedError as error:
            return CheckFailed(f"the check could not run: {error}", "", ran=False)
        if not (code := process.exit().code):
            return None
        end = Redactor.from_environment(environment).tail(output.decode(errors="replace"))
        summary = f"`{shlex.join(argv)[:200]}` exited with code {code}{':' if end else ''}"
        return CheckFailed(summary, end[-_PASSED_ON:])

    return verify
