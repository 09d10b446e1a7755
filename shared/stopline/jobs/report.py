"""`--report-to`: sending a finished run's record to a gateway, which can never harm the job."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

from stopline.gateway_api import ApiError, GatewayApi
from stopline.jobs.options import REPORT_TOKEN
from stopline.runs.advice import one_line
from stopline.runs.record import Origin, Record

BUDGET_SECONDS = 4.0
PAUSE_SECONDS = 0.5
# What a restarting gateway or its proxy answers; `None` is a failed connection.
PASSING = (None, 502, 503, 504)


async def send(record: Record, url: str, environ: Mapping[str, str]) -> str | None:
    """Report `record`. A failure comes back as one line of warning, within `BUDGET_SECONDS`."""
    token = environ.get(REPORT_TOKEN, "").strip()
    if not token:
        return f"the run was not reported: {REPORT_TOKEN} is not set"
    record = replace(record, origin=record.origin or origin_of(environ))
    try:
        await asyncio.to_thread(_put, GatewayApi(url, token), record)
    except Exception as error:  # whatever it is, the run's own result must stand
        refused = isinstance(error, ApiError) and error.status in (401, 403)
        remedy = f"; check {REPORT_TOKEN}" if refused else ""
        return f"the run was not reported to {url}: {one_line(str(error))}{remedy}"
    return None


def origin_of(environ: Mapping[str, str]) -> Origin | None:
    """The CI job that `environ` describes, on GitHub Actions or GitLab CI."""
    if repository := environ.get("GITHUB_REPOSITORY"):
        server, run = environ.get("GITHUB_SERVER_URL"), environ.get("GITHUB_RUN_ID")
        if not (server and run):
            return Origin(repository)
        attempt = environ.get("GITHUB_RUN_ATTEMPT", "1")
        return Origin(repository, f"{server}/{repository}/actions/runs/{run}/attempts/{attempt}")
    if project := environ.get("CI_PROJECT_PATH"):
        return Origin(project, environ.get("CI_JOB_URL"))
    return None


def _put(api: GatewayApi, record: Record) -> None:
    """The route is idempotent, so a second try is safe."""
    give_up = time.monotonic() + BUDGET_SECONDS
    path = f"/v1/runs/{record.id}"
    try:
        receipt = api.call("PUT", path, record, timeout=BUDGET_SECONDS)
    except ApiError as error:
        remaining = give_up - time.monotonic() - PAUSE_SECONDS
        if error.status not in PASSING or remaining <= PAUSE_SECONDS:
            raise
        time.sleep(PAUSE_SECONDS)
        receipt = api.call("PUT", path, record, timeout=remaining)
    if receipt.get("id") != record.id:
        raise ApiError("the answer came from a server that is no stopline gateway")
