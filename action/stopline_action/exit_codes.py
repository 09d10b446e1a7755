"""The exit code for each way that a run can end, after sysexits.h and the shell."""

from stopline.runs.record import Record
from stopline.verdict import Label

EXIT_CODES: dict[str, int] = {
    Label.PROVIDER_AUTH: 77,
    Label.PROVIDER_QUOTA_EXCEEDED: 69,
    Label.MODEL_NOT_FOUND: 78,
    Label.CONTEXT_OVERFLOW: 65,
    Label.PROVIDER_REJECTED_REQUEST: 65,
    Label.PROVIDER_RATE_LIMITED: 75,
    Label.PROVIDER_UNAVAILABLE: 75,
    Label.UNCLASSIFIED: 1,
    Label.AGENT_LOOPED: 1,
    Label.VERIFY_FAILED: 1,
    Label.OVER_BUDGET: 1,
    Label.PERMISSION_DENIED: 1,
    Label.TIMED_OUT: 124,
    Label.INTERRUPTED: 75,
}
CANNOT_WRITE = 74


def exit_code(record: Record, signal: int) -> int:
    """`signal` is the one that cancelled the run, if one did."""
    if record.failure is None:
        return 0
    own = record.attempts[-1].exit_code if record.attempts else None
    match record.failure.label:
        case Label.AGENT_FAILED:
            return own or 1
        case Label.AGENT_NOT_STARTED:
            return own or 126
        case Label.CANCELLED:
            return 128 + signal
        case label:
            return EXIT_CODES[label]
