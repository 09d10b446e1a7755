"""One try of a relayed request at one choice, and what the upstream's health learns from it."""

from functools import partial
from time import monotonic

from multidict import CIMultiDict

from stopline.relay import headers as policy
from stopline.relay import links
from stopline.relay.choices import UpstreamChoice
from stopline.relay.engine import Engine
from stopline.relay.events import TryEnded
from stopline.relay.failed_try import FailedTry
from stopline.relay.health import FailureStreak, Symptom, UpstreamHealth, Use, scope_of
from stopline.relay.inbound import Inbound
from stopline.relay.limits import limits_for
from stopline.relay.paths import PathKind
from stopline.relay.transfer import Transfer
from stopline.verdict import Kind
from stopline.wires.tokens import Tokens, tokens_at_end


class Try:
    """`end_probe` must follow, however it ends: until then other requests skip what it probes."""

    def __init__(
        self,
        engine: Engine,
        health: UpstreamHealth,
        inbound: Inbound,
        choice: UpstreamChoice,
        id: str,
        number: int,
    ) -> None:
        self.choice = choice
        self.started = monotonic()
        self._engine = engine
        self._health = health
        self._inbound = inbound
        self._id = id
        self._number = number
        self._probed: list[FailureStreak] = []
        if health.streaks:
            self._probed = health.start_probe(choice.use(inbound), inbound.sender, self.started)
        self._is_probe = bool(self._probed)
        choice.tried = True

    def prepare(self, *, hold_all: bool, replaceable: bool) -> Transfer:
        inbound, upstream = self._inbound, self.choice.upstream
        rewrites = inbound.wire is None and links.has_results_url(inbound)
        limits = limits_for(
            upstream, streaming=inbound.streaming, hold_all=hold_all or rewrites, replaceable=replaceable
        )
        transfer = Transfer(inbound, upstream, limits, self)
        transfer.may_redirect = not self.choice.is_fallback
        if rewrites:
            transfer.rewrite = partial(links.with_own_results_url, inbound=inbound)
        return transfer

    def caller_headers(self, transfer: Transfer) -> CIMultiDict[str]:
        answer = transfer.answer
        if answer is None:
            return CIMultiDict()
        as_sent = transfer.verbatim and not transfer.rewrite
        headers = policy.for_caller(answer.headers, policy.NOT_FOR_CALLER, verbatim=as_sent)
        if self._inbound.trusted:
            links.guard_headers(headers, answer.status, self._inbound, transfer.upstream)
        if transfer.reading and transfer.reading.streaming:
            headers["X-Accel-Buffering"] = "no"
        else:  # an upstream's page must not run on the dashboard's origin
            headers["Content-Security-Policy"] = "sandbox"
        policy.add_own(headers, self._id, transfer.upstream.name, self._number)
        return headers

    def begun(self, transfer: Transfer) -> None:
        self._engine.forget_body(self._inbound)
        # A stream may last minutes, and its first content is proof enough, unless streams were being cut.
        if self._probed and transfer.progress and not any(it.cuts for it in self._probed):
            self._health.note_success(self.choice.use(self._inbound), self.started)

    def end_probe(self) -> None:
        self._health.end_probe(self._probed)

    def note_success(self) -> None:
        health = self._health
        if health.streaks:
            health.note_success(self.choice.use(self._inbound), self.started)
        health.repay(self.choice.retries)

    def note_failure(self, failed: FailedTry, symptom: Symptom, earlier: set[FailureStreak]) -> Use | None:
        """Returns the failure's scope. `earlier` holds the streaks that this request has added to."""
        inbound = self._inbound
        if failed.blames_request or failed.fault.oversized:
            return None
        scope = scope_of(self.choice.use(inbound), failed.verdict, failed.transfer.status, symptom)
        if scope is not None and (inbound.wire or inbound.endpoint.kind is PathKind.INFERENCE):
            again = self._health.streaks.get(scope) in earlier
            streak = self._health.note_failure(
                scope,
                failed.verdict,
                symptom,
                inbound.sender,
                again=again,
                started=self.started,
                now=monotonic(),
            )
            streak.personal = self.is_callers_fault(failed, scope)
            earlier.add(streak)
        return scope

    def is_callers_fault(self, failed: FailedTry, scope: Use | None) -> bool:
        if scope is None:
            return failed.blames_request or 400 <= (failed.transfer.status or 0) < 500
        if failed.verdict.kind is Kind.MODEL_NOT_FOUND:
            return not self.choice.is_fallback
        return scope.key is not None and self.choice.is_personal(self._inbound)

    def ended(self, transfer: Transfer) -> TryEnded:
        choice, tokens = self.choice, Tokens()
        if transfer.reading and transfer.reading.wire:
            tokens = transfer.reading.wire.tokens()
        elif self._inbound.endpoint.kind is PathKind.INFERENCE:
            tokens = tokens_at_end(transfer.tail)
        return TryEnded(
            self._id,
            choice.upstream.name,
            choice.key_name,
            choice.model,
            self._inbound.caller,
            self.started,
            monotonic() - self.started,
            transfer.status,
            tokens,
            self._is_probe,
        )
