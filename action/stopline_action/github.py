"""What `stopline run` tells the GitHub Actions job that it runs in."""

import math
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from datetime import UTC
from pathlib import Path

from stopline.jobs.result_file import ResultFile
from stopline.runs.advice import headline
from stopline.runs.record import Record
from stopline_action.job_log import JobLog

# A job's outputs may total 1 MB. The safe way to use one is through `env`, though, and Linux starts no
# program with a variable of 128 KiB or more.
MAX_ANSWER_BYTES = 120_000


class GitHubStep:
    """The GitHub Actions step that we run in."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        # The runner mounts the workspace at these places in job containers and in container actions.
        self.log = JobLog(in_container=environ.get("GITHUB_WORKSPACE", "").startswith(("/__w/", "/github/")))

    def guard(self) -> AbstractContextManager[None]:
        """Nothing printed inside this block can act as a workflow command."""
        return self.log.commands_paused()

    def default_result_file(self) -> ResultFile | None:
        """A new name, outside the workspace, so that no later step commits the record."""
        import tempfile

        name = f"stopline-{os.urandom(6).hex()}.json"
        with suppress(KeyError, ValueError):
            return ResultFile(Path(self._environ["RUNNER_TEMP"], name))
        with suppress(OSError, ValueError):
            return ResultFile(Path(tempfile.gettempdir(), name))
        _warn("no temporary folder can be written, so there will be no result-file; name one with --result")
        return None

    def publish(self, record: Record, result_file: Path | None) -> None:
        """Write the outputs, the summary and, for a failure, the annotation. Call it after the guard."""
        from stopline_action.step_summary import step_summary

        self._append("GITHUB_OUTPUT", _encode_outputs(_outputs(record, result_file)))
        self._append("GITHUB_STEP_SUMMARY", step_summary(record))
        if record.failure:
            message = "\n".join(filter(None, (headline(record), record.advice)))
            self.log.error(f"stopline: {record.failure.label}", message)

    def _append(self, variable: str, text: str) -> None:
        if not (path := self._environ.get(variable)):
            return
        try:
            with Path(path).open("ab") as file:
                file.write(text.encode(errors="replace"))
        except OSError as error:
            _warn(f"cannot write to {variable}: {error.strerror}")


def _warn(text: str) -> None:
    with suppress(OSError):  # unbuffered, or a full disk would fail Python's exit too
        os.write(2, f"stopline: {text}\n".encode())


def job(environ: Mapping[str, str]) -> GitHubStep | None:
    return GitHubStep(environ) if environ.get("GITHUB_ACTIONS") == "true" else None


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
        "resets-at": record.resets_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if record.resets_at
        else "",
        "session": record.session or "",
        "attempts": str(record.attempt_count),
        "tool-calls": str(record.tool_counts.total),
        "tool-calls-refused": str(record.tool_counts.refused),
        **{name.replace("_", "-"): _figure(value) for name, value in asdict(record.usage).items()},
        "tools-ran": _flag(record.tools_ran),
        "answer": answer[:MAX_ANSWER_BYTES].decode(errors="ignore"),
        "answer-cut": _flag(record.answer_cut or len(answer) > MAX_ANSWER_BYTES),
        "result-file": str(result_file.absolute()) if result_file else "",
    }


def _figure(value: float | None) -> str:
    return "" if value is None else str(value)


def _flag(value: bool) -> str:
    return "true" if value else "false"


def _encode_outputs(outputs: Mapping[str, str]) -> str:
    """The delimiter is drawn after the agent has ended, so no answer can hold it."""
    delimiter = f"stopline_{os.urandom(16).hex()}"
    return "".join(f"{name}<<{delimiter}\n{value}\n{delimiter}\n" for name, value in outputs.items())
