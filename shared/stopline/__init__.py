"""Tell what a model provider's failure means: stop, retry, or neither.

signal = terminal_signal_from_payload(body, status=429, headers=headers)
verdict = classify_provider_failure(signal)
"""

from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.rule.signal import TerminalSignal
from stopline.verdict import Evidence, Kind, Label, Verdict
from stopline.version import __version__

__all__ = [
    "Evidence",
    "Kind",
    "Label",
    "TerminalSignal",
    "Verdict",
    "__version__",
    "classify_provider_failure",
    "terminal_signal_from_payload",
]
