"""The tables, and the story of each job that went wrong under stopline."""

import statistics
from collections.abc import Iterable

from benchmarks.jobs.running import JobResult
from benchmarks.measuring import print_table

_WAYS = {False: "alone", True: "under stopline"}


def went_right(result: JobResult) -> bool:
    return not result.repeats and (bool(result.code) if result.job.case.lasts else result.finished)


def outcome(result: JobResult) -> str:
    if result.finished:
        words = "finished"
    elif result.code is None:
        words = "still running"
    else:
        words = result.label or (f"exit {result.code}" if result.code else "exit 0, unfinished")
    return f"{words}, {result.seconds:.0f} s" + (f", {result.repeats} repeated" if result.repeats else "")


def print_report(results: list[JobResult], agents: list[str], cases: list[str]) -> None:
    passing = [result for result in results if not result.job.case.lasts]
    lasting = [result for result in results if result.job.case.lasts]
    if passing:
        columns = ["Tools run twice", "Exit 0 on half a job", "Recovery to next request, s: median, worst"]
        print_table(
            "Jobs finished, through a fault that passes",
            ["", *agents, "All", *columns],
            (_passing_row(way, group, agents) for way, group in _by_way(passing)),
        )
    if lasting:
        print_table(
            "Jobs that meet a fault that lasts",
            ["", "Ended as a failure", "Exit 0", "Still running", "Seconds to end: median, worst"],
            (_lasting_row(way, group) for way, group in _by_way(lasting)),
        )
    found = {(result.job.case.name, result.job.agent, result.job.supervised): result for result in results}

    def cell(case: str, agent: str) -> str:
        return " → ".join(outcome(found[case, agent, way]) for way in _WAYS if (case, agent, way) in found)

    title = "Each job: " + " → ".join(way for way, _ in _by_way(results))
    print_table(
        title, ["Case", *agents], ([case, *(cell(case, agent) for agent in agents)] for case in cases)
    )
    for result in results:
        if result.job.supervised and not went_right(result):
            alone = found.get((result.job.case.name, result.job.agent, False))
            _print_story(result, alone_finished=bool(alone and alone.finished))


def _by_way(results: list[JobResult]) -> Iterable[tuple[str, list[JobResult]]]:
    groups = {name: [r for r in results if r.job.supervised is way] for way, name in _WAYS.items()}
    return [(name, group) for name, group in groups.items() if group]


def _passing_row(way: str, results: list[JobResult], agents: list[str]) -> list[object]:
    def share(group: list[JobResult]) -> str:
        return f"{sum(result.finished for result in group)} of {len(group)}"

    return [
        way,
        *(share([result for result in results if result.job.agent == agent]) for agent in agents),
        f"{share(results)} ({sum(result.finished for result in results) / len(results):.0%})",
        sum(result.repeats for result in results),
        sum(result.code == 0 and not result.finished for result in results),
        _spread([result.recovery for result in results if result.recovery is not None]),
    ]


def _lasting_row(way: str, results: list[JobResult]) -> list[object]:
    ended, codes = [result.seconds for result in results if result.code], [result.code for result in results]
    return [way, f"{len(ended)} of {len(results)}", codes.count(0), codes.count(None), _spread(ended)]


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.1f}, {max(seconds):.1f} ({len(seconds)} jobs)" if seconds else "-"


def _print_story(result: JobResult, alone_finished: bool) -> None:
    worse = " The agent alone finished it." if alone_finished else ""
    print(f"\n{result.job.agent}, {result.job.case.name}: {outcome(result)}.{worse}\n")
    for line in (f"$ {result.command}", f"requests: {result.requests}", *result.last_lines):
        print(f"    {line}")
