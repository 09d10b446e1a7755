"""`stopline-gateway resume` and `rerun`."""

import click

from stopline.jobs.log_lines import counted
from stopline.json_values import Object
from stopline.runs.record import State
from stopline_gateway.commands.client import Client
from stopline_gateway.commands.filters import filter_options
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json, terminal_width
from stopline_gateway.commands.views import explanation
from stopline_gateway.commands.wording import plain

_wait_option = click.option(
    "--wait", is_flag=True, help="Wait for the new run's end, and exit 1 unless it succeeds."
)


@click.command("resume")
@click.argument("run", required=False)
@click.option("--prompt", metavar="TEXT", help="Send this follow-up, instead of finishing the run's job.")
@_wait_option
@filter_options
@json_option
@url_option
def resume(
    run: str | None, prompt: str | None, wait: bool, as_json: bool, url: str, **filters: object
) -> None:
    """Finish failed runs, or follow one up, in the same session.

    RUN is an id, or six or more characters of one. With filters instead, every failed run that fits them
    is resumed, unless it was resumed or repeated before.

    \b
    Finish the runs that failed in an outage:
      stopline-gateway resume --label provider-unavailable --ended-since 2h
    """
    if (run is not None) == any(filters.values()):
        raise click.UsageError("give either a RUN or filters, such as --state failed")
    if run is None and (prompt is not None or wait):
        raise click.UsageError("--prompt and --wait are for one RUN")
    client = Client(url)
    if run is not None:
        _show_new(client.start_from(client.run(run)["id"], "resume", {"prompt": prompt}, wait), wait, as_json)
        return
    done = client.resume_all(filters)
    if as_json:
        show_json(done)
        return
    lines = [plain(f"{each['parent']} goes on as {each['id']}") for each in done["resumed"]]
    lines += [plain(f"{each['id']} was skipped: {each['reason']}") for each in done["skipped"]]
    more = " More fit these filters: run this again." if done["more"] else ""
    show(
        [
            *lines,
            f"Resumed {counted(len(done['resumed']), 'run')} and skipped {len(done['skipped']):,}.{more}",
        ]
    )


@click.command("rerun")
@click.argument("run")
@_wait_option
@json_option
@url_option
def rerun(run: str, wait: bool, as_json: bool, url: str) -> None:
    """Start a run again in a fresh session. Its tools may run a second time.

    RUN is an id, or six or more characters of one.
    """
    client = Client(url)
    _show_new(client.start_from(client.run(run)["id"], "rerun", {}, wait), wait, as_json)


def _show_new(record: Object, waited: bool, as_json: bool) -> None:
    if as_json:
        show_json(record)
    elif waited:
        show(explanation(record, [], terminal_width()))
    else:
        show([plain(f"Started {record['id']} from {record['parent']}.")])
    if waited and record["state"] != State.SUCCEEDED:
        raise SystemExit(1)
