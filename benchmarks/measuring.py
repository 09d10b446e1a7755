"""What the benchmarks share: contenders take turns, warm, and their medians go into a Markdown table."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def medians(
    contenders: Mapping[str, Callable[[], float]], rounds: int = 5, warm_ups: int = 1
) -> dict[str, float]:
    """Each contender's median figure. They alternate, so that a noisy moment costs all of them alike."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(warm_ups + rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    return {name: statistics.median(taken[warm_ups:]) for name, taken in figures.items()}


def seconds(
    work: Callable[[], object], calls: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The time that one call takes, averaged over `calls`. Pass `time.process_time` for CPU time."""
    started = clock()
    for _ in range(calls):
        work()
    return (clock() - started) / calls


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (columns, ["---"] * len(columns), *rows):
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
