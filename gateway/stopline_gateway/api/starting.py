"""Starting runs: new ones, and those that resume, follow up or repeat an earlier one."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

import orjson
from aiohttp import web
from pydantic import AfterValidator, Field

from stopline.runs.record import Record, State
from stopline.verdict import Label
from stopline_gateway.access.tokens import Identity, Permission
from stopline_gateway.api.filters import Filters
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import (
    Input,
    Route,
    identity_of,
    json_response,
    parse_body,
    parse_query,
    run_id,
)
from stopline_gateway.api.runs import visible_run
from stopline_gateway.contract import Metadata, to_json
from stopline_gateway.errors import AgentUnavailableError, BusyError, ConflictError
from stopline_gateway.journal import queries
from stopline_gateway.journal.entries import Duplicate, Idempotency
from stopline_gateway.runs.runner import Submission
from stopline_gateway.runs.sequels import Sequels

_ADMISSION_SECONDS = 15
_KEY = r"[ -~]{1,255}"
_RESUMED_TOGETHER = 32
_REFUSALS = (Problem, BusyError, ConflictError, AgentUnavailableError)


def _not_blank(prompt: str) -> str:
    if not prompt or prompt.isspace():
        raise ValueError("is blank")
    return prompt


Prompt = Annotated[str, AfterValidator(_not_blank), Field(json_schema_extra={"pattern": r"\S"})]


class NewRun(Input):
    agent: str = Field(description="The name of an agent in the gateway's config.")
    prompt: Prompt
    metadata: Metadata = Field({}, description="Your own labels, which lists can filter by.")


class Rerun(Input):
    metadata: Metadata | None = Field(None, description="In place of the earlier run's.")


class Resume(Rerun):
    prompt: Prompt | None = Field(None, description="A follow-up. Without one, the agent finishes its job.")


class StartQuery(Input):
    wait: bool = Field(
        False, description="Answer with the final record, and a status that tells the outcome."
    )


class ResumeQuery(Filters):
    state: Literal["failed", "cancelled"] = "failed"
    limit: int = Field(10_000, ge=1, le=100_000)


@dataclass(frozen=True)
class ResumedRun:
    id: str
    parent: str


@dataclass(frozen=True)
class SkippedRun:
    id: str
    reason: str


@dataclass(frozen=True)
class ResumedRuns:
    """`more` is true if further runs matched than `limit`."""

    resumed: list[ResumedRun]
    skipped: list[SkippedRun]
    more: bool


async def start_run(gateway: Gateway, request: web.Request) -> web.Response:
    wanted, identity = await parse_body(request, NewRun), identity_of(request)

    async def prepare() -> Submission:
        if identity.has_agent(wanted.agent) and wanted.agent not in gateway.agents:
            known = ", ".join(gateway.agents) or "none"
            raise Problem(422, f"there is no agent {wanted.agent[:64]!r}; the config has: {known}")
        return Submission(wanted.agent, wanted.prompt, identity.caller, wanted.metadata)

    # Without metadata this is what journal format 1 took the digest of.
    return await _start(
        gateway, request, prepare, [wanted.agent, wanted.prompt, *sorted(wanted.metadata.items())]
    )


async def resume_run(gateway: Gateway, request: web.Request) -> web.Response:
    run, wanted = run_id(request), await parse_body(request, Resume)
    sequels = Sequels(gateway.journal, gateway.runner)
    prepare = (
        partial(sequels.follow_up, run, wanted.prompt) if wanted.prompt else partial(sequels.finish, run)
    )
    return await _start_sequel(gateway, request, prepare, wanted)


async def rerun_run(gateway: Gateway, request: web.Request) -> web.Response:
    prepare = partial(Sequels(gateway.journal, gateway.runner).rerun, run_id(request))
    return await _start_sequel(gateway, request, prepare, await parse_body(request, Rerun))


async def resume_runs(gateway: Gateway, request: web.Request) -> web.Response:
    query, identity = parse_query(request, ResumeQuery), identity_of(request)
    sequels = Sequels(gateway.journal, gateway.runner)

    async def resume(run: str) -> ResumedRun | SkippedRun:
        try:
            record = await _submit(gateway, identity, await sequels.finish(run), None, awaited=False)
        except _REFUSALS as refusal:
            return SkippedRun(run, gateway.redactor.detail(str(refusal)))
        assert isinstance(record, Record)
        return ResumedRun(record.id, run)

    undone = partial(queries.runs_not_followed_up, wanted=query.for_identity(identity), limit=query.limit + 1)
    found = await gateway.journal.search(undone)
    runs, outcomes = found[: query.limit], []
    for start in range(0, len(runs), _RESUMED_TOGETHER):
        outcomes += await asyncio.gather(*map(resume, runs[start : start + _RESUMED_TOGETHER]))
    resumed = [outcome for outcome in outcomes if isinstance(outcome, ResumedRun)]
    skipped = [outcome for outcome in outcomes if isinstance(outcome, SkippedRun)]
    return json_response(ResumedRuns(resumed, skipped, more=len(found) > len(runs)))


async def _start_sequel(
    gateway: Gateway, request: web.Request, prepare: Callable[[], Awaitable[Submission]], wanted: Rerun
) -> web.Response:
    async def with_metadata() -> Submission:
        await visible_run(gateway, request)
        sequel = await prepare()
        return sequel if wanted.metadata is None else replace(sequel, metadata=wanted.metadata)

    asked = [None, request.path, orjson.dumps(wanted.model_dump(), option=orjson.OPT_SORT_KEYS).decode()]
    return await _start(gateway, request, with_metadata, asked)


async def _start(
    gateway: Gateway, request: web.Request, prepare: Callable[[], Awaitable[Submission]], asked: list[Any]
) -> web.Response:
    wait, idempotency = parse_query(request, StartQuery).wait, _idempotency(request, asked)
    try:
        outcome = await _submit(gateway, identity_of(request), await prepare(), idempotency, wait)
    except _REFUSALS:  # a repeated request gets its first answer, whatever has changed since
        if not idempotency:
            raise
        if not (first := await gateway.journal.read(partial(queries.run_with_key, key=idempotency.key))):
            raise
        outcome = first
    if isinstance(outcome, Record):
        run, record = outcome.id, to_json(outcome)
    elif idempotency and outcome.request == idempotency.request:
        run = outcome.run
        if not (written := await gateway.journal.read(partial(queries.record_of, run=run))):
            raise Problem(404, f"there is no run {run}")
        record = written.encode()
    else:
        raise Problem(422, "this Idempotency-Key was already used for another request")

    status = 202
    # A gateway that stops first answers 202: the run goes on, and a 503 would invite a second one.
    if wait and (final := await gateway.journal.final_record(run, gateway.runner.carrier(run))):
        record, status = final.encode(), _status_of(orjson.loads(final))
    response = json_response(record, status)
    response.headers["Location"] = f"/v1/runs/{run}"
    return response


async def _submit(
    gateway: Gateway, identity: Identity, wanted: Submission, idempotency: Idempotency | None, awaited: bool
) -> Record | Duplicate:
    if not identity.has_agent(wanted.agent):
        allowed = ", ".join(sorted(identity.agents)) or "none"
        raise Problem(
            403, f"{identity.caller} may not start {wanted.agent[:64]!r}; its agents are: {allowed}"
        )
    if gateway.draining.is_set():
        raise Problem(503, "this gateway is shutting down")
    try:
        async with asyncio.timeout(_ADMISSION_SECONDS):
            return await gateway.runner.submit(wanted, idempotency, awaited)
    except TimeoutError:
        raise Problem(
            503, "the journal has not said whether it took the run: ask again with the same Idempotency-Key"
        ) from None


def _idempotency(request: web.Request, asked: list[Any]) -> Idempotency | None:
    key = request.headers.get("Idempotency-Key")
    if key is None:
        return None
    if not re.fullmatch(_KEY, key):
        raise Problem(400, "an Idempotency-Key is 1 to 255 printable ASCII characters")
    if caller := identity_of(request).caller:
        key = f"{caller}\n{key}"  # each caller has keys of its own
    return Idempotency(
        hashlib.sha256(key.encode()).hexdigest(), hashlib.sha256(to_json([key, *asked])).hexdigest()
    )


def _status_of(record: dict[str, Any]) -> int:
    if record["state"] == State.SUCCEEDED:
        return 200
    if record["state"] == State.CANCELLED:
        return 409
    return 504 if record["failure"]["label"] == Label.TIMED_OUT else 502


_START = partial(
    Route,
    "POST",
    permission=Permission.RUN,
    query=StartQuery,
    headers={"Idempotency-Key": {"type": "string", "pattern": f"^{_KEY}$"}},
    responses=dict.fromkeys((202, 200, 502, 504), Record) | {409: (Record, Problem)},
)
ROUTES = [
    _START("/v1/runs", start_run, summary="Start a run", body=NewRun),
    _START(
        "/v1/runs/{id}/resume",
        resume_run,
        summary="Finish a run's job or follow it up, in its session",
        body=Resume,
    ),
    _START("/v1/runs/{id}/rerun", rerun_run, summary="Start a run again, afresh", body=Rerun),
    Route(
        "POST",
        "/v1/resume",
        resume_runs,
        Permission.RUN,
        "Resume every failed run that the filters match, unless it was resumed or repeated before",
        query=ResumeQuery,
        responses={200: ResumedRuns},
    ),
]
