"""The errors that callers get: a provider's own, masked and labelled, or one of ours."""

import math
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

import orjson
from aiohttp import web
from multidict import CIMultiDict

from stopline import terminal_signal_from_payload
from stopline.json_values import parse_json
from stopline.redaction import Redactor
from stopline.relay.call import RefusedError
from stopline.relay.headers import LABEL_HEADER
from stopline.relay.transfer import Transfer
from stopline.verdict import Kind, Verdict
from stopline.wires.faults import Fault
from stopline.wires.wire import OwnError, Wire

# For an error that came inside a 200 and names no status of its own.
_STATUS_OF_KIND = {
    Kind.AUTH: 401,
    Kind.QUOTA: 429,
    Kind.RATE_LIMIT: 429,
    Kind.MODEL_NOT_FOUND: 404,
    Kind.CONTEXT_OVERFLOW: 400,
    Kind.INVALID_REQUEST: 400,
    Kind.CONTENT_FILTER: 400,
    Kind.SERVER_ERROR: 500,
}


class FailedTry(NamedTuple):
    transfer: Transfer
    fault: Fault  # masked
    verdict: Verdict  # its detail is redacted
    redactor: Redactor

    @property
    def from_provider(self) -> bool:
        return self.fault.kind is None


def judge(transfer: Transfer, redactor: Redactor) -> FailedTry:
    """Get the rule's verdict on a failed try, and mask every key in what it left."""
    fault = transfer.fault
    assert fault is not None
    redactor = redactor.plus([*transfer.call.secrets(), transfer.upstream.key or ""])
    headers = transfer.error_headers
    verdict = fault.verdict(headers)
    frame = b"" if fault.oversized else _mask(fault.frame, redactor)  # such a frame is never passed on
    masked = fault._replace(report=_mask(fault.report, redactor), frame=frame)
    # A detail is cut to length, and half a key could not be found in it afterwards.
    detail = verdict.detail if masked.report == fault.report else masked.verdict(headers).detail
    return FailedTry(transfer, masked, replace(verdict, detail=redactor.detail(detail)), redactor)


def error_response(failed: FailedTry, *, hopeless: bool) -> web.Response:
    """`hopeless`: firm evidence says that no retry can help, on any upstream that was tried."""
    transfer, fault, verdict, _ = failed
    wire, status = transfer.call.wire, _status(failed)
    headers = _provider_headers(failed) if failed.from_provider else CIMultiDict[str]()
    body = fault.report
    as_sent = fault.status is not None or isinstance(parse_json(body), dict | list)
    if not (failed.from_provider and as_sent) or fault.oversized:
        body = orjson.dumps((wire or Wire).error_body(_own_error(failed)))
    if body is not fault.report or fault.status is None:
        headers["Content-Type"] = "application/json"
        headers.popall("content-encoding", None)
    if wire is not None or not failed.from_provider:  # an error on another path is not ours to judge
        headers[LABEL_HEADER] = verdict.label.value
        if status in (401, 403) or (verdict.stop and not hopeless):  # there clients refresh their tokens
            headers.popall("x-should-retry", None)
        elif hopeless:
            headers["x-should-retry"] = "false"
        if fault.status is None and verdict.retry_after is not None and math.isfinite(verdict.retry_after):
            headers["Retry-After"] = str(math.ceil(verdict.retry_after))
    return web.Response(status=status, headers=headers, body=body)


def error_frame(failed: FailedTry) -> bytes:
    reading = failed.transfer.reading
    if reading is None:
        return b""
    if failed.fault.frame:
        return failed.fault.frame
    return reading.error_frame(_own_error(failed))


def refusal_response(refusal: RefusedError) -> web.Response:
    """An RFC 9457 problem document, with the `error` member that SDKs and agents show."""
    status, detail = refusal.status, str(refusal)
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    body = orjson.dumps({**problem, "error": {"code": status, "message": f"stopline: {detail}"}})
    response = web.Response(status=status, body=body, content_type="application/problem+json")
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if status in (413, 503):
        response.headers["Retry-After"] = "1"
    if status in (408, 413, 426, 503):
        response.force_close()
    return response


def _own_error(failed: FailedTry) -> OwnError:
    message = f"stopline: upstream {failed.transfer.upstream.name}: {failed.verdict.detail}"
    return OwnError(_status(failed), failed.verdict.kind, message)


def _status(failed: FailedTry) -> int:
    transfer, fault, verdict, _ = failed
    if fault.status is not None:
        return fault.status
    if not failed.from_provider:
        return 504 if transfer.stalled else 502
    named = terminal_signal_from_payload(fault.report).status
    if named is not None and 400 <= named <= 599:
        return named
    if verdict.kind is Kind.OVERLOADED and transfer.call.wire:
        return transfer.call.wire.overloaded_status
    # A guess must not become a status, which the next reader would take for firm evidence.
    return _STATUS_OF_KIND.get(verdict.kind, 502) if verdict.evidence.firm else 502


def _provider_headers(failed: FailedTry) -> CIMultiDict[str]:
    headers = failed.transfer.caller_headers()
    return CIMultiDict([(name, failed.redactor.mask_known(value)) for name, value in headers.items()])


def _mask(data: bytes, redactor: Redactor) -> bytes:
    """The same bytes, whatever their encoding, unless they hold a secret."""
    text = data.decode(errors="replace").replace("\x00", "\ufffd")
    masked = redactor.redact(text)
    return data if masked == text else masked.encode()
