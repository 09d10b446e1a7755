"""Failures as the record states them, whether a verdict or something else gave rise to them."""

from dataclasses import replace

from stopline.runs.record import Failure
from stopline.verdict import Evidence, Label, Verdict


def provider_failure(verdict: Verdict) -> Failure:
    return Failure(
        label=verdict.label,
        kind=verdict.kind,
        evidence=verdict.evidence,
        stop=verdict.stop,
        retryable=verdict.retryable,
        retry_after=verdict.retry_after,
        detail=verdict.detail,
    )


def own_failure(label: Label, detail: str) -> Failure:
    """A failure that no provider reported. Of these, only a lost run is worth trying again as it is."""
    return Failure(
        label=label,
        kind=None,
        evidence=Evidence.NONE,
        stop=False,
        retryable=label is Label.INTERRUPTED,
        retry_after=None,
        detail=detail,
    )


def with_note(failure: Failure, note: str) -> Failure:
    return replace(failure, detail=f"{failure.detail} ({note})")
