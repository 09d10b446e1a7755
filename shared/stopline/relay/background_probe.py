"""Probing an upstream that hangs or cuts streams with a copy of a request, so that no caller waits for it."""

import asyncio
import contextlib
import math

from stopline.redaction import Redactor
from stopline.relay.events import Emit, Remedy
from stopline.relay.failed_try import judge
from stopline.relay.limits import limits_for
from stopline.relay.one_try import Try
from stopline.relay.outbound import as_relayed
from stopline.relay.transfer import Transfer

PROBE_SECONDS = 15.0


class _AnsweredError(Exception):
    """Ends a probe at its first content, so that the rest is not paid for."""


class BackgroundProbe(Try):
    """A model may think for minutes, and a hung connection may outlast its outage.

    So one probe at a time is waited for in full, and those that follow it get PROBE_SECONDS each.
    """

    def start(self, emit: Emit, redactor: Redactor) -> None:
        streaks, upstream = [*self._probed], self.choice.upstream
        cuts = any(it.cuts for it in streaks)  # then only a whole answer shows that it is over
        limits = limits_for(upstream, streaming=self._inbound.streaming, hold_all=False, replaceable=True)
        limits = limits._replace(hold=math.inf, holds_content=cuts)
        if in_full := not any(it.awaited for it in streaks):
            for streak in streaks:
                streak.awaited = True
        else:
            limits = limits._replace(stall=min(limits.stall, PROBE_SECONDS))
        transfer = Transfer(self._inbound, upstream, limits, self)
        transfer.may_redirect = not self.choice.is_fallback
        outbound = as_relayed(self._inbound, self.choice)  # now, since the body goes when its request does

        async def run() -> None:
            loop = asyncio.get_running_loop()
            release = loop.call_later(PROBE_SECONDS, self.end_probe) if in_full else None
            try:
                with contextlib.suppress(_AnsweredError):
                    await self._engine.run(transfer, outbound)
            finally:
                self.end_probe()
                if release:
                    release.cancel()
                    for streak in streaks:
                        streak.awaited = False
            overtaken = not any(it in self._health.streaks.values() for it in streaks)
            self._report(transfer, emit, redactor, overtaken=overtaken)

        self._engine.in_background(run())

    def begun(self, transfer: Transfer) -> None:
        raise _AnsweredError

    def _report(self, transfer: Transfer, emit: Emit, redactor: Redactor, *, overtaken: bool) -> None:
        """`overtaken`: another try has since shown that the outage is over, so silence says nothing new."""
        ended = self.ended(transfer)._replace(in_background=True)
        if (fault := transfer.fault) is None:
            self.note_success()
        elif not (overtaken and transfer.stalled):
            failed = judge(self.choice, transfer, fault, redactor)
            callers_fault = self.is_callers_fault(failed, self.note_failure(failed, failed.symptom, set()))
            ended = ended._replace(verdict=failed.verdict, remedy=Remedy.NONE, callers_fault=callers_fault)
        emit(ended)
