"""All the tries made for one request: retry, fall back, and end a broken stream so that clients notice."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import NamedTuple

from aiohttp import web

from stopline.durations import format_duration
from stopline.redaction import Redactor
from stopline.relay import headers as policy
from stopline.relay.background_probe import BackgroundProbe
from stopline.relay.choices import Affinity, UpstreamChoice
from stopline.relay.engine import Engine
from stopline.relay.events import Emit, Remedy, RequestEnded, RequestOutcome, TryEnded, UpstreamRecovered
from stopline.relay.failed_try import FailedTry, is_hopeless, judge, most_useful
from stopline.relay.health import FailureStreak, Symptom, UpstreamHealth, Use
from stopline.relay.inbound import Inbound, RefusedError
from stopline.relay.one_try import Try
from stopline.relay.outbound import as_relayed
from stopline.relay.paths import PathKind
from stopline.relay.previous_response import find_holders
from stopline.relay.replies import error_frame, error_response
from stopline.relay.routing import Candidates
from stopline.relay.transfer import Transfer
from stopline.relay.upstream import HOLD_ALL, Upstream
from stopline.verdict import Kind
from stopline.wires.faults import Fault
from stopline.wires.wire import OwnError

GAVE_UP_SECONDS = 29.0  # a caller's time-out of 30 s began a little before ours
RISKY_PROBE_DELAY_SECONDS = 120.0  # for a request that cannot be copied, and so pays if its probe fails
_LARGE_ERROR_BYTES = 64 << 10  # searching more for secrets would hold up other requests
_SHUTTING_DOWN = OwnError(503, Kind.TRUNCATED, "stopline: the gateway is shutting down")
_BOUND = "No other upstream or key was tried, since the request may name something that only one has stored."
_LOOKED_UP = "The other upstreams and keys were asked whether they have the previous response."
_NOT_REPLAYED = "The request was not sent again, since the provider may already have acted on it."


class Setup(NamedTuple):
    """What a request works with. A reload makes a new one."""

    engine: Engine
    emit: Emit
    affinity: Affinity
    upstreams: Mapping[str, Upstream]
    health: Mapping[str, UpstreamHealth]
    redactor: Redactor


class Exchange:
    def __init__(self, setup: Setup, inbound: Inbound, asked: Upstream, id: str) -> None:
        self.id = id
        self.outcome = RequestOutcome.CANCELLED
        self._setup = setup
        self._inbound = inbound
        self._asked = asked
        self._open: tuple[Try, Transfer] | None = None
        self._choices: list[UpstreamChoice] = []
        self._tries: list[TryEnded] = []
        self._notes: list[str] = []
        self._streaks: set[FailureStreak] = set()
        self._bound: bool | None = None  # to the account that holds its state; None until that is looked at
        self._served_by: str | None = None
        self._shown: TryEnded | None = None
        self._first_content_at: float | None = None
        self._shutting_down = False

    async def run(self) -> web.StreamResponse:
        setup, inbound = self._setup, self._inbound
        hold_all = self._wants_all_held()
        await inbound.read_fields()
        self._choices = setup.affinity.choices(inbound, self._asked, setup.upstreams, self._notes)
        candidates = self._candidates = Candidates(inbound, [*self._choices], setup.health, self._notes)
        if hold_all:  # its stream may fail after minutes, and its caller has chosen to wait
            candidates.retry_until = math.inf
        if len(self._choices) > 1 and setup.affinity.matters(candidates.peek(monotonic())):
            await self._bind_to_state()
        failures: list[FailedTry] = []
        choice = await self._next_choice()
        while choice is not None:
            this_try, transfer = await self._try(choice, hold_all=hold_all)
            if (fault := transfer.fault) is None:
                self._note_success(this_try, transfer)
                return transfer.response()
            judging = partial(judge, choice, transfer, fault, setup.redactor)
            large = len(fault.report) + len(fault.frame) > _LARGE_ERROR_BYTES
            failed = await asyncio.to_thread(judging) if large else judging()
            failures.append(failed)
            choice = await self._after_failure(this_try, failed)
        return self._give_up(failures)

    def summary(self) -> RequestEnded:
        inbound, at = self._inbound, self._first_content_at
        return RequestEnded(
            self._asked.name,
            self.outcome,
            self.id,
            inbound.caller,
            self._choices[0].key_name if self._choices else "",
            inbound.model,
            inbound.arrived,
            self._served_by,
            None if at is None else at - inbound.arrived,
            self._tries,
            self._notes,
            self._shown,
        )

    def shut_down(self) -> None:
        self._shutting_down = True
        transfer = self._open and self._open[1]
        if transfer and transfer.reading and transfer.downstream and not transfer.sending:  # noqa: SIM102
            if not transfer.reading.whole:
                transfer.abort(transfer.reading.error_frame(_SHUTTING_DOWN))

    def note_caller_gone(self) -> None:
        if self._open is None:  # between tries, or before the first
            if self._tries and not self._shutting_down:
                self.outcome = RequestOutcome.GAVE_UP
            return
        this_try, transfer = self._open
        wire = transfer.reading and transfer.reading.wire
        if wire and wire.whole and transfer.downstream and not (transfer.sending or transfer.fault):
            self._note_success(
                this_try, transfer
            )  # Codex and some SDKs hang up as soon as they see the ending
            return
        got_content = bool(transfer.downstream and transfer.progress)
        heard_at = transfer.watch.heard_at if transfer.downstream or transfer.progress else this_try.started
        waited = monotonic() - heard_at
        if not (self._shutting_down or transfer.sending or (got_content and waited < GAVE_UP_SECONDS)):
            self.outcome = RequestOutcome.GAVE_UP
        if self.outcome is RequestOutcome.GAVE_UP and self._inbound.streaming and waited >= GAVE_UP_SECONDS:
            fault = Fault(
                kind=Kind.NETWORK, detail=f"the caller gave up after {format_duration(waited)} of silence"
            )
            failed = judge(this_try.choice, transfer, fault, self._setup.redactor)
            scope = this_try.note_failure(
                failed, Symptom.CUT if transfer.progress else Symptom.SILENT, self._streaks
            )
            self._emit_failure(this_try, failed, scope, Remedy.NONE)
        else:
            self._emit_try(this_try.ended(transfer))

    def _wants_all_held(self) -> bool:
        if (asked_for := self._inbound.request.headers.get(policy.HOLD_HEADER)) is None:
            return self._asked.hold == HOLD_ALL
        if asked_for.strip().lower() != "all":
            raise RefusedError(400, f"The header {policy.HOLD_HEADER} takes only the value 'all'.")
        return True

    async def _bind_to_state(self) -> None:
        if self._bound is None:
            ids = await self._inbound.named_state()
            self._bound = bool(ids)
            if ids:
                holder = self._setup.affinity.holder(self._choices, ids)
                self._candidates.waiting = [it for it in self._candidates.waiting if it is holder]
                self._notes.append(_BOUND)

    async def _look_elsewhere(self) -> None:
        untried = [it for it in self._choices if not it.tried]
        self._candidates.waiting = await find_holders(self._setup.engine.session, self._inbound, untried)
        if untried:
            self._notes[:] = [_LOOKED_UP if note == _BOUND else note for note in self._notes]

    async def _next_choice(self) -> UpstreamChoice | None:
        candidates, health = self._candidates, self._setup.health
        while choice := candidates.take(monotonic()):
            if choice.tried or not (health[choice.upstream.name].streaks and await self._put_off(choice)):
                break
            choice.tried = True
            candidates.waiting.append(choice)
        return choice

    async def _put_off(self, choice: UpstreamChoice) -> bool:
        """Whether the choice goes last, since a probe is due there that could hang or be cut."""
        setup, inbound, name = self._setup, self._inbound, choice.upstream.name
        health, use, now = setup.health[name], choice.use(inbound), monotonic()
        risky = [it for it in health.due(use, inbound.sender, now) if it.cuts or it.hangs(now)]
        if not risky or not self._candidates.has_other_upstream(choice, now):
            return False
        await self._bind_to_state()
        if self._bound:
            return False
        note = f"{name} was skipped, since it had lately failed as {risky[0].verdict.label}."
        if await inbound.acts_on_provider():
            if now > max(it.until for it in risky) + RISKY_PROBE_DELAY_SECONDS:
                return False
        elif not health.skips(use, inbound.sender, monotonic()):  # another may have begun meanwhile
            BackgroundProbe(setup.engine, health, inbound, choice, self.id, 0).start(
                setup.emit, setup.redactor
            )
            note += " A copy of the request went to it as a probe."
        if note not in self._notes:
            self._notes.append(note)
        return True

    async def _try(self, choice: UpstreamChoice, *, hold_all: bool) -> tuple[Try, Transfer]:
        setup, inbound, candidates = self._setup, self._inbound, self._candidates
        if choice.retries:
            await asyncio.sleep(choice.not_before - monotonic())
        health = setup.health[choice.upstream.name]
        this_try = Try(setup.engine, health, inbound, choice, self.id, len(self._tries) + 1)
        try:
            replaceable = candidates.has_other_upstream(choice, this_try.started)
            if replaceable and choice.upstream.first_content < math.inf:  # else no need to read the request
                await self._bind_to_state()
                replaceable = not (self._bound or await inbound.acts_on_provider())
            transfer = this_try.prepare(hold_all=hold_all, replaceable=replaceable)
            self._open = this_try, transfer
            await setup.engine.run(transfer, as_relayed(inbound, choice))
        finally:
            this_try.end_probe()
        return this_try, transfer

    async def _after_failure(self, this_try: Try, failed: FailedTry) -> UpstreamChoice | None:
        transfer, candidates, following = failed.transfer, self._candidates, None
        own_doing = await failed.may_be_about_a_resource() or await failed.rests_on_callers_words()
        scope = None if own_doing else this_try.note_failure(failed, failed.symptom, self._streaks)
        if not transfer.downstream and await self._may_replay(transfer):
            if candidates.waiting:
                await self._bind_to_state()
            streak = None if scope is None else self._setup.health[transfer.upstream.name].streaks.get(scope)
            candidates.after_failure(failed, scope, streak, monotonic())
            if failed.lacks_previous_response:
                await self._look_elsewhere()
            following = await self._next_choice()
        if following is None:
            self._emit_failure(this_try, failed, scope, Remedy.CUT if transfer.downstream else Remedy.ERROR)
        elif following.upstream is transfer.upstream:
            self._emit_failure(this_try, failed, scope, Remedy.RETRY)
        else:
            self._emit_failure(this_try, failed, scope, Remedy.FALLBACK, following.upstream.name)
        return following

    async def _may_replay(self, transfer: Transfer) -> bool:
        """An HTTP error shows that a model did not start. It does not show that a file was not made."""
        turned_away = (transfer.status or 0) >= 400 and self._inbound.wire is not None
        if transfer.never_sent or turned_away or not await self._inbound.acts_on_provider():
            return True
        self._notes.append(_NOT_REPLAYED)
        return False

    def _give_up(self, failures: list[FailedTry]) -> web.StreamResponse:
        last = failures[-1]
        if last.transfer.downstream:
            self.outcome, self._shown = RequestOutcome.CUT, self._tries[-1]
            self._first_content_at = last.transfer.first_content_at
            last.transfer.abort(error_frame(last))
            return last.transfer.response()
        shown = most_useful(failures)
        self.outcome = RequestOutcome.PASSED if self._is_ordinary_reply(shown) else RequestOutcome.FAILED
        self._shown = self._tries[failures.index(shown)]
        hopeless = is_hopeless([shown] if shown.ends_request else failures)
        # SDKs send a request again after a 5xx, though not after the 200 that the provider gave.
        acted = last.hides_work and _NOT_REPLAYED in self._notes
        response = error_response(shown, hopeless=hopeless or acted)
        policy.add_own(response.headers, self.id, shown.transfer.upstream.name, len(self._tries))
        return response

    def _is_ordinary_reply(self, failed: FailedTry) -> bool:
        """Agents probe paths that don't exist, and a 404 there is an answer like any other."""
        inbound = self._inbound
        inference = inbound.wire or inbound.endpoint.kind is PathKind.INFERENCE
        return not inference and failed.transfer.status in (404, 405)

    def _note_success(self, this_try: Try, transfer: Transfer) -> None:
        setup, inbound, reading = self._setup, self._inbound, transfer.reading
        self._emit_try(this_try.ended(transfer))
        understood = reading.recognised if reading else inbound.endpoint.kind is PathKind.INFERENCE
        if not understood or (transfer.status or 0) >= 300:
            self.outcome = RequestOutcome.PASSED
            return
        self.outcome, self._served_by = RequestOutcome.SUCCEEDED, transfer.upstream.name
        self._first_content_at = (
            monotonic() if transfer.limits.hold == HOLD_ALL else transfer.first_content_at
        )
        this_try.note_success()
        stored_ids = reading.wire.stored_ids if reading and reading.wire else ()
        setup.affinity.note_served(inbound, this_try.choice, stored_ids, bound=bool(self._bound))
        if not (health := setup.health[transfer.upstream.name]).recovered:
            health.recovered = True
            setup.emit(UpstreamRecovered(transfer.upstream.name))

    def _emit_failure(
        self, this_try: Try, failed: FailedTry, scope: Use | None, remedy: Remedy, fallback: str | None = None
    ) -> None:
        ended, verdict = this_try.ended(failed.transfer), failed.verdict
        if not self._is_ordinary_reply(failed):
            unused = [note for note in self._notes if note.startswith("The fallback")]
            if remedy is Remedy.ERROR and unused and not failed.blames_request:
                verdict = replace(
                    verdict, detail=self._setup.redactor.detail(f"{verdict.detail} ({unused[0]})")
                )
            callers_fault = this_try.is_callers_fault(failed, scope)
            ended = ended._replace(
                verdict=verdict, remedy=remedy, fallback=fallback, callers_fault=callers_fault
            )
            self._setup.health[ended.upstream].recovered = False
        self._emit_try(ended)

    def _emit_try(self, ended: TryEnded) -> None:
        self._open = None
        self._tries.append(ended)
        self._setup.emit(ended)
