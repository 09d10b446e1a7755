"""Asking a gateway about its runs: finding its token and a run, and saying what went wrong."""

import os
import time
from collections.abc import Mapping
from urllib.parse import quote, urlencode

import click

from stopline.gateway_api import ApiError, GatewayApi
from stopline.json_values import Object
from stopline.runs.advice import one_line
from stopline.runs.record import CONTRACT
from stopline.urls import is_local
from stopline_gateway.config import defaults

TIMEOUT_SECONDS = 20  # a cancel waits up to ten for the run to end
_BULK_SECONDS = 600
_POLL_SECONDS = 0.5
PAGE = 500
SHORTEST_PART_OF_AN_ID = 6


class NotFoundError(click.ClickException):
    pass


class Client:
    def __init__(self, url: str) -> None:
        token, self._token_source = _find_token(url)
        self.api = GatewayApi(url, token)

    def runs(self, filters: Mapping[str, object], limit: int) -> Object:
        """Up to `limit` runs, newest first, as one page."""
        found: Object = {"runs": [], "next": None}
        while True:
            query = {**filters, "limit": min(PAGE, limit - len(found["runs"])), "cursor": found["next"]}
            page = self._call("GET", f"/v1/runs?{_query(query)}")
            if not isinstance(page.get("runs"), list):
                raise click.ClickException(f"{self.api.url} does not answer like a stopline gateway")
            found = {"runs": found["runs"] + list(map(self._readable, page["runs"])), "next": page["next"]}
            if not found["next"] or len(found["runs"]) >= limit:
                return found

    def run(self, name: str) -> Object:
        """The run whose id is `name`, or the only one whose id holds it."""
        name = name.strip()
        if not name:
            raise click.UsageError("RUN is empty; `stopline-gateway runs` lists the ids")
        try:
            return self._record("GET", name)
        except NotFoundError:
            page = self.runs({"q": name}, PAGE) if len(name) >= SHORTEST_PART_OF_AN_ID else {"runs": []}
        matches = [run["id"] for run in page["runs"] if name.lower() in run["id"].lower()]
        if not matches:
            raise NotFoundError(f"{self.api.url} has no run {name!r}; `stopline-gateway runs` lists them")
        if len(matches) > 1 or page["next"]:
            some = one_line(", ".join(matches[:3]))
            raise click.ClickException(f"{name!r} fits several runs, such as {some}; give more of the id")
        return self._record("GET", matches[0])

    def relayed_request(self, id: str) -> Object:
        return self._call("GET", f"/v1/relay/requests/{quote(id, safe='', errors='replace')}")

    def cancel(self, run: str) -> Object:
        return self._record("POST", run, "/cancel")

    def start_from(self, run: str, action: str, body: Object, wait: bool) -> Object:
        """The record of the run that resumes or repeats this one."""
        record = self._record("POST", run, f"/{action}", body)
        while wait and not record["ended_at"]:  # not ?wait=true, which would also skip a held queue
            time.sleep(_POLL_SECONDS)
            record = self._record("GET", record["id"])
        return record

    def resume_all(self, filters: Mapping[str, object]) -> Object:
        return self._call("POST", f"/v1/resume?{_query(filters)}", timeout=_BULK_SECONDS)

    def agents(self) -> list[Object]:
        return list(self._call("GET", "/v1/agents")["agents"])

    def change_agent(self, agent: str, action: str) -> Object:
        return self._call("POST", f"/v1/agents/{quote(agent, safe='', errors='replace')}/{action}")

    def reload(self) -> Object:
        return self._call("POST", "/v1/reload")

    def _record(self, method: str, run: str, action: str = "", body: Object | None = None) -> Object:
        return self._readable(
            self._call(method, f"/v1/runs/{quote(run, safe='', errors='replace')}{action}", body)
        )

    def _readable(self, record: Object) -> Object:
        contract = str(record.get("contract"))
        if contract.partition(".")[0] != CONTRACT.partition(".")[0]:
            raise click.ClickException(
                f"{self.api.url} sent a record of contract {contract!r}, and this client reads {CONTRACT}; "
                "install the gateway's version of stopline"
            )
        return record

    def _call(
        self, method: str, path: str, body: Object | None = None, timeout: float = TIMEOUT_SECONDS
    ) -> Object:
        try:
            return self.api.call(method, path, body, timeout=timeout)
        except ApiError as error:
            url, reason = self.api.url, one_line(str(error))
            match error.status:
                case None:
                    reason = f"cannot reach a gateway at {url}: {reason}. Start it, or give its --url."
                case 401:
                    reason = f"{url} does not take the token in {self._token_source}: {reason}"
                case 403:
                    reason = f"{url} refused this, with the token in {self._token_source}: {reason}"
                case 404:
                    raise NotFoundError(f"{url}: {reason}") from None
                case _:
                    reason = f"{url}: {reason}"
            raise click.ClickException(reason) from None


def _query(given: Mapping[str, object]) -> str:
    return urlencode({name: value for name, value in given.items() if value}, doseq=True, errors="replace")


def _find_token(url: str) -> tuple[str, str]:
    """The token, and where it came from. The local gateway's never leaves this machine."""
    for variable in ("STOPLINE_TOKEN", "STOPLINE_READ_TOKEN"):
        if token := os.environ.get(variable, "").strip():
            return token, variable
    if not is_local(url):
        raise click.ClickException(f"no token for {url}: set STOPLINE_TOKEN or STOPLINE_READ_TOKEN")
    path = defaults.token_file()
    try:
        if token := path.read_text(encoding="utf-8-sig", errors="replace").strip():
            return token, str(path)
        reason = "it is empty"
    except OSError as error:
        reason = str(error.strerror)
    raise click.ClickException(
        f"no token in {path} ({reason}). Set STOPLINE_TOKEN, or run this as the user who runs the gateway."
    )
