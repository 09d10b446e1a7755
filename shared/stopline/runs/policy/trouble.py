"""What is going wrong in one session right now: the reports that nothing has yet overtaken."""

import math
from typing import NamedTuple

from stopline.rule.classifier import verdict_for
from stopline.runs.observations import Source
from stopline.verdict import Kind, Verdict

REFRESHABLE_STATUSES = (401, 403)


class JudgedReport(NamedTuple):
    verdict: Verdict
    source: Source
    status: int | None = None
    final: bool = False  # the agent names a reason for which its own retries are in vain

    @property
    def from_the_agent(self) -> bool:
        """It is about a request that the agent needs, which a warning or the tap's report may not be."""
        return self.source in (Source.ERROR, Source.RETRY_NOTICE)


class Trouble:
    def __init__(self) -> None:
        self._latest: dict[Source, JudgedReport] = {}
        self._cut = False
        self.cuts = 0  # steps cut off in a row
        self.rejections = 0  # retry notices in a row for a rejected credential
        self.stop_notices = 0  # retry notices in a row whose verdict is to stop
        self.tapped_in_a_row = 0  # verdicts of one kind in a row on the wire
        self.retries_at = -math.inf  # until then, silence is no stall

    def add(self, report: JudgedReport) -> JudgedReport:
        """Note a report, and return it as it stands with the tap's backing."""
        tapped = self._latest.get(Source.TAP)
        if report.source is Source.TAP:
            alike = tapped and tapped.verdict.kind is report.verdict.kind
            self.tapped_in_a_row = self.tapped_in_a_row + 1 if alike else 1
        elif report.source is not Source.WARNING:
            self._cut = False
            if tapped and _backs(tapped, report):
                report = tapped._replace(source=report.source)
        if report.source is Source.RETRY_NOTICE:
            self._latest.pop(Source.ERROR, None)
            self.rejections = self.rejections + 1 if is_rejection(report) else 0
            self.stop_notices = self.stop_notices + 1 if report.verdict.stop else 0
        self._latest[report.source] = report
        return report

    def cut(self) -> JudgedReport:
        self._cut = True
        self.cuts += 1
        return self._cut_report()

    def progress(self) -> None:
        self._latest.clear()
        self._cut = False
        self.rejections = self.stop_notices = self.tapped_in_a_row = 0
        self.retries_at = -math.inf

    def step_finished(self) -> None:
        # On the wire this may be a side request, which says nothing about the agent's final error.
        error = self._latest.get(Source.ERROR)
        self.progress()
        self.cuts = 0
        if error:
            self._latest[Source.ERROR] = error

    @property
    def failing(self) -> Verdict | None:
        """The verdict that shows the provider to be failing right now."""
        report = (
            self._latest.get(Source.ERROR)
            or (self._cut_report() if self._cut else None)
            or self._latest.get(Source.RETRY_NOTICE)
            or self._latest.get(Source.TAP)
        )
        return report.verdict if report else None

    @property
    def cause(self) -> Verdict | None:
        """The best reason to give for a turn that failed."""
        if failing := self.failing:
            return failing
        warning = self._latest.get(Source.WARNING)
        return warning.verdict if warning and warning.verdict.kind is not Kind.UNKNOWN else None

    def _cut_report(self) -> JudgedReport:
        times = f", {self.cuts} times in a row" if self.cuts > 1 else ""
        detail = f"the provider's stream ended before the answer did{times}"
        return JudgedReport(verdict_for(Kind.TRUNCATED, detail), Source.RETRY_NOTICE)


def is_rejection(report: JudgedReport) -> bool:
    """A credential was refused in the way that makes agents refresh their tokens."""
    return report.verdict.kind is Kind.AUTH and report.status in REFRESHABLE_STATUSES


def _backs(tapped: JudgedReport, own: JudgedReport) -> bool:
    """Whether the wire showed the failure that the agent reports, and not that of a side request."""
    if not tapped.verdict.evidence.firm:
        return False
    if tapped.status and own.status:
        return tapped.status == own.status
    if own.verdict.kind is Kind.RATE_LIMIT:  # agents call every 429 a rate limit
        return tapped.status == 429 or tapped.verdict.kind is Kind.RATE_LIMIT
    return own.verdict.kind in (tapped.verdict.kind, Kind.UNKNOWN)
