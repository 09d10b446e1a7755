"""Which of resume, follow-up and rerun a run allows, so that a page offers only those."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from aiohttp import web

from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Route, identity_of, json_response, run_id
from stopline_gateway.api.runs import visible_run
from stopline_gateway.errors import AgentUnavailableError, ConflictError
from stopline_gateway.runs.runner import Submission
from stopline_gateway.runs.sequels import Sequels

_CHECK_SECONDS = 5


@dataclass(frozen=True)
class NextStep:
    possible: bool
    why_not: str | None = None


@dataclass(frozen=True)
class NextSteps:
    """An obstacle that passes, such as a busy session or a server that is down, rules no step out."""

    resume: NextStep
    follow_up: NextStep
    rerun: NextStep


async def next_steps(gateway: Gateway, request: web.Request) -> web.Response:
    await visible_run(gateway, request)
    run, identity = run_id(request), identity_of(request)

    async def check(preparing: Awaitable[Submission]) -> NextStep:
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                agent = (await preparing).agent
        except ConflictError as refusal:
            return NextStep(False, gateway.redactor.detail(str(refusal)))
        except (AgentUnavailableError, TimeoutError):
            return NextStep(True)
        if not identity.has_agent(agent):
            return NextStep(False, f"{identity.caller} may no longer start {agent}")
        return NextStep(True)

    sequels = Sequels(gateway.journal, gateway.runner)
    steps = (sequels.finish(run), sequels.follow_up(run, ""), sequels.rerun(run))
    return json_response(NextSteps(*await asyncio.gather(*map(check, steps))))


ROUTES = [
    Route(
        "GET",
        "/v1/runs/{id}/next-steps",
        next_steps,
        Permission.RUN,
        "Tell whether a run can be resumed, followed up or run again, and if not, why",
        responses={200: NextSteps},
    )
]
