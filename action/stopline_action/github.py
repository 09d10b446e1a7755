"""What `stopline run` tells the GitHub Actions job that it runs in."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from stopline.runs.advice import headline
from stopline.runs.record import Record
from stopline_action.job_log import JobLog

# A job's outputs may total 1 MB. The safe way to use one is through `env`, though, and Linux starts no
# program with a variable of 128 KiB or more.
MAX_ANSWER_BYTES = 120_000


class Job:
    """The GitHub Actions step that we run in."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        # The runner mounts the workspace at these places in job containers and in container actions.
        self._log = JobLog(in_container=environ.get("GITHUB_WORKSPACE", "").startswith(("/__w/", "/github/")))

    def guard(self) -> AbstractContextManager[None]:
        """Nothing printed inside this block can act as a workflow command."""
        return self._log.commands_paused()

    def default_result_file(self) -> Path:
        """A new name, outside the workspace, so that no later step commits the record."""
        import tempfile

        folder = self._environ.get("RUNNER_TEMP") or tempfile.gettempdir()
        return Path(folder, f"stopline-{os.urandom(6).hex()}.json")

    def publish(self, record: Record, result_file: Path | None) -> None:
        """Write the outputs, the summary and, for a failure, the annotation. Call it after the guard."""
        from stopline_action.step_summary import step_summary

        self._append("GITHUB_OUTPUT", _encode_outputs(_outputs(record, result_file)))
        self._append("GITHUB_STEP_SUMMARY", step_summary(record))
        if record.failure:
            message = "\n".join(filter(None, (headline(record), record.advice)))
            self._log.error(f"stopline: {record.failure.label}", message)

    def _append(self, variable: str, text: str) -> None:
        if not (path := self._environ.get(variable)):
            return
        try:
            with Path(path).open("ab") as file:
                file.write(text.encode(errors="replace"))
        except OSError as error:
            print(f"stopline: cannot write to {variable}: {error.strerror}", file=sys.stderr, flush=True)


def job(environ: Mapping[str, str]) -> Job | None:
    return Job(environ) if environ.get("GITHUB_ACTIONS") == "true" else None


def _outputs(record: Record, result_file: Path | None) -> dict[str, str]:
    failure = record.failure
    answer = (record.answer or "").encode(errors="replace")
    wait = failure.retry_after if failure else None
    return {
        "state": record.state,
        "label": failure.label if failure else "",
        "kind": (failure.kind or "") if failure else "",
        "retryable": _flag(failure is not None and failure.retryable),
        "retry-after": "" if wait is None else str(math.ceil(wait)),
        "tools-ran": _flag(record.tools_ran),
        "answer": answer[:MAX_ANSWER_BYTES].decode(errors="ignore"),
        "answer-cut": _flag(record.answer_cut or len(answer) > MAX_ANSWER_BYTES),
        "result-file": str(result_file.absolute()) if result_file else "",
    }


def _flag(value: bool) -> str:
    return "true" if value else "false"


def _encode_outputs(outputs: Mapping[str, str]) -> str:
    """The delimiter is drawn after the agent has ended, so no answer can hold it."""
    delimiter = f"stopline_{os.urandom(16).hex()}"
    return "".join(f"{name}<<{delimiter}\n{value}\n{delimiter}\n" for name, value in outputs.items())
