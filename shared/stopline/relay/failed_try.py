"""A failed try with its verdict, and which of several to show the caller."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from stopline.redaction import Redactor
from stopline.relay.choices import UpstreamChoice
from stopline.relay.health import Symptom
from stopline.relay.transfer import Transfer
from stopline.verdict import Kind, Label, Verdict
from stopline.wires.faults import Fault

_SEARCHED_BYTES = 16 << 10  # the rest of a long error only quotes the request
# How OpenAI, Anthropic and Gemini turn down reasoning or a summary that another account has sealed.
_FOREIGN_REASONING = re.compile(
    rb"encrypted.content|invalid .?signature.? in .?thinking|(?:corrupted|invalid) thought.signature"
    rb"|thought.signature is not valid|invalid .?data.? in .?redacted_thinking|compaction_signature_invalid",
    re.IGNORECASE,
)
# As OpenAI and vLLM say it.
_NO_SUCH_RESPONSE = re.compile(rb"previous_response_not_found|response with id \S+ not found", re.IGNORECASE)
_QUOTE_EDGE = re.compile(r"""['"`]|: """)
_MOST_QUOTES = 8


class FailedTry(NamedTuple):
    choice: UpstreamChoice
    transfer: Transfer
    fault: Fault  # masked
    verdict: Verdict  # its detail is redacted
    redactors: tuple[Redactor, Redactor]  # the request's secrets, and the gateway's

    @property
    def from_provider(self) -> bool:
        return self.fault.kind is None

    @property
    def forbids_retry(self) -> bool:
        """The provider's own word, which its SDKs obey."""
        return (self.transfer.error_headers or {}).get("x-should-retry", "").strip().lower() == "false"

    @property
    def invites_retry(self) -> bool:
        return self.verdict.retryable and not self.forbids_retry

    @property
    def hides_work(self) -> bool:
        """The provider got to work, and the caller gets an HTTP error in place of that 200."""
        transfer = self.transfer
        streaming = transfer.reading is not None and transfer.reading.streaming
        return 200 <= (transfer.status or 0) < 300 and bool(
            transfer.progress if streaming else self.from_provider
        )

    @property
    def blames_request(self) -> bool:
        """Another upstream would reject it too, or should not be used to get round a refusal."""
        rejected = self.verdict.label in (Label.PROVIDER_REJECTED_REQUEST, Label.CONTEXT_OVERFLOW)
        return rejected and not self.verdict.retryable

    @property
    def lacks_previous_response(self) -> bool:
        return self._is_rejected_with(_NO_SUCH_RESPONSE)

    @property
    def belongs_elsewhere(self) -> bool:
        """The conversation was carried on by another choice, and only that one can go on with it."""
        return self._is_rejected_with(_FOREIGN_REASONING) or self.lacks_previous_response

    @property
    def ends_request(self) -> bool:
        """A fallback's rejection may be down to its own model's limits, but a refusal is never got round."""
        if not self.blames_request or self.belongs_elsewhere:
            return False
        return not self.choice.is_fallback or self.verdict.kind is Kind.CONTENT_FILTER

    async def may_be_about_a_resource(self) -> bool:
        """A missing file, or a tool's own bad token, can read like a key that is refused."""
        inbound, status = self.transfer.inbound, self.transfer.status
        if self.verdict.kind not in (Kind.AUTH, Kind.MODEL_NOT_FOUND) or status == 401:
            return False
        if self.verdict.evidence.firm:
            return status in (403, 404) and bool(inbound.wire and await inbound.named_state())
        return bool(inbound.wire) and await inbound.acts_on_provider()

    async def rests_on_callers_words(self) -> bool:
        """A rejection may quote a value from the request, which can read like a spent quota or a wait."""
        status, said = self.transfer.status, self.verdict.detail
        if status not in (400, 404, 422) or self.blames_request or self.verdict.kind is Kind.MODEL_NOT_FOUND:
            return False
        quotes = [part for part in _QUOTE_EDGE.split(said, _MOST_QUOTES)[1:] if len(part) > 3]
        if not quotes:
            return False
        unquoted = said
        for quote in await self.transfer.inbound.found_in_body(quotes):
            unquoted = unquoted.replace(quote, "x")
        before, after = (Fault(text.encode(errors="replace"), status).verdict() for text in (said, unquoted))
        return (before.kind, before.retry_after) != (after.kind, after.retry_after)

    @property
    def symptom(self) -> Symptom:
        transfer = self.transfer
        if transfer.never_sent:
            return Symptom.UNREACHABLE
        if transfer.progress:
            return Symptom.CUT
        return Symptom.SILENT if transfer.stalled and not self.from_provider else Symptom.ERROR

    def _is_rejected_with(self, words: re.Pattern[bytes]) -> bool:
        return self.verdict.kind is Kind.INVALID_REQUEST and bool(
            words.search(self.fault.report[:_SEARCHED_BYTES])
        )


def judge(choice: UpstreamChoice, transfer: Transfer, fault: Fault, redactor: Redactor) -> FailedTry:
    """Get the rule's verdict on a failed try, and mask every key in what it left."""
    # Kept apart: joining them would prepare every one of the gateway's secrets again for each failure.
    own = Redactor([*transfer.inbound.secrets(), choice.key.value if choice.key else ""])
    headers = transfer.error_headers
    verdict = fault.verdict(headers)
    frame = b"" if fault.oversized else _mask(fault.frame, own, redactor)  # such a frame is never passed on
    masked = fault._replace(report=_mask(fault.report, own, redactor), frame=frame)
    # A detail is cut to length, and half a key could not be found in it afterwards.
    detail = verdict.detail if masked.report == fault.report else masked.verdict(headers).detail
    verdict = replace(verdict, detail=redactor.detail(own.mask_known(detail)))
    return FailedTry(choice, transfer, masked, verdict, (own, redactor))


def most_useful(failures: Sequence[FailedTry]) -> FailedTry:
    """The failure to show the caller when every try has failed.

    A provider's own words come first, and among them one that invites a retry. A fallback's bad key
    or missing model comes last: the caller would take it for its own, and give up a run for it.
    """

    def rank(failed: FailedTry) -> tuple[bool, bool, bool, bool]:
        own, retryable = not failed.choice.is_fallback, failed.invites_retry
        telling = failed.from_provider and (own or retryable) and not failed.belongs_elsewhere
        return own and failed.ends_request, telling, retryable, own

    return max(reversed(failures), key=rank)


def is_hopeless(failures: Sequence[FailedTry]) -> bool:
    """Whether the last word of every choice was that no retry can help, or firm evidence of that."""
    last = {failed.choice: failed for failed in failures}.values()
    return all(it.forbids_retry or (it.verdict.evidence.firm and not it.verdict.retryable) for it in last)


def _mask(data: bytes, own: Redactor, redactor: Redactor) -> bytes:
    """The same bytes, whatever their encoding, unless they hold a secret."""
    text = data.decode(errors="replace").replace("\x00", "\ufffd")
    masked = redactor.redact(own.mask_known(text))
    return data if masked == text else masked.encode()
