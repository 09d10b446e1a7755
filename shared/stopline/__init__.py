"""Supervise a coding agent, or tell what a model provider's failure means.

record = stopline.run(["claude", "-p"], prompt="Fix the tests", deadline="1h")

signal = terminal_signal_from_payload(body, status=429, headers=headers)
verdict = classify_provider_failure(signal)
"""

from typing import TYPE_CHECKING

from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.rule.signal import TerminalSignal
from stopline.verdict import Evidence, Kind, Label, Verdict
from stopline.version import __version__

if TYPE_CHECKING:
    from stopline.jobs.library import Record, RunEvent, arun, run
else:

    def __getattr__(name: str) -> object:
        """A program that only classifies errors does not pay for loading the supervisor."""
        if name in ("Record", "RunEvent", "arun", "run"):
            from stopline.jobs import library

            return getattr(library, name)
        raise AttributeError(f"module 'stopline' has no attribute {name!r}")


__all__ = [
    "Evidence",
    "Kind",
    "Label",
    "Record",
    "RunEvent",
    "TerminalSignal",
    "Verdict",
    "__version__",
    "arun",
    "classify_provider_failure",
    "run",
    "terminal_signal_from_payload",
]
