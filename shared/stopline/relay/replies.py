"""The errors that callers get: a provider's own, masked and labelled, or one of ours."""

import math

import orjson
from aiohttp import web
from multidict import CIMultiDict

from stopline.json_values import parse_json
from stopline.problems import problem_response
from stopline.relay.failed_try import FailedTry
from stopline.relay.headers import LABEL_HEADER
from stopline.relay.inbound import RefusedError
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.verdict import Kind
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


def error_response(failed: FailedTry, *, hopeless: bool) -> web.Response:
    """`hopeless`: firm evidence says that no retry can help, on any upstream that was tried."""
    _, transfer, fault, verdict, _ = failed
    wire, status = transfer.inbound.wire, _status(failed)
    headers = _provider_headers(failed) if failed.from_provider else CIMultiDict[str]()
    body = fault.report
    as_sent = fault.status is not None or isinstance(parse_json(body), dict | list)
    if not (failed.from_provider and as_sent) or fault.oversized:
        body = orjson.dumps((wire or Wire).error_body(_own_error(failed)))
    if body is not fault.report or fault.status is None:
        headers["Content-Type"] = "application/json"
        headers.popall("content-encoding", None)
    headers[LABEL_HEADER] = verdict.label.value
    if status in (401, 403):  # there clients refresh their tokens
        headers.popall("x-should-retry", None)
    elif hopeless:
        headers["x-should-retry"] = "false"
    elif verdict.stop or failed.forbids_retry:  # true of this choice, but another may serve a retry
        headers.popall("x-should-retry", None)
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
    error = {"code": status, "message": f"stopline: {detail}"}
    response = problem_response(status, detail, 1 if status in (413, 503) else None, error=error)
    if status in (408, 413, 426, 503):
        response.force_close()
    return response


def _own_error(failed: FailedTry) -> OwnError:
    message = f"stopline: upstream {failed.transfer.upstream.name}: {failed.verdict.detail}"
    return OwnError(_status(failed), failed.verdict.kind, message)


def _status(failed: FailedTry) -> int:
    _, transfer, fault, verdict, _ = failed
    if fault.status is not None:
        return fault.status
    if not failed.from_provider:
        return 504 if transfer.stalled else 502
    named = terminal_signal_from_payload(fault.report).status
    if named is not None and 400 <= named <= 599:
        return named
    if verdict.kind is Kind.OVERLOADED:
        return (transfer.inbound.wire or Wire).overloaded_status
    # A guess must not become a status, which the next reader would take for firm evidence.
    return _STATUS_OF_KIND.get(verdict.kind, 502) if verdict.evidence.firm else 502


def _provider_headers(failed: FailedTry) -> CIMultiDict[str]:
    headers = failed.transfer.owner.caller_headers(failed.transfer)
    own, gateways = failed.redactors
    return CIMultiDict(
        [(name, gateways.mask_known(own.mask_known(value))) for name, value in headers.items()]
    )
