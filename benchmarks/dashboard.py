"""The dashboard in real Chromium: load time against the journal's size and a run's, and a tab's memory.

`python -m benchmarks.dashboard 1000000` takes a journal of that many runs as the large one.
"""

import asyncio
import contextlib
import itertools
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, print_table, seconds
from tests.support import opencode_plays as plays
from tests.support.browser import chromium, settle, tab
from tests.support.gateway import TOKEN, Gateway
from tests.support.opencode_standin import StandIn
from tests.support.seeding import seed

SMALL, LARGE = 1_000, 100_000
DAYS = 7
_YESTERDAY = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"
VIEWS = {  # each with what shows once it has loaded
    "Overview, 24 hours": ("", ".plot"),
    "Overview, 7 days (every run)": ("?window=7d", ".plot"),
    "Runs": ("runs", "tbody tr"),
    "Runs, by label": ("runs?label=provider-auth", "tbody tr"),
    "Runs, failed in the last day": (f"runs?state=failed&ended_since={_YESTERDAY}", "tbody tr"),
    "Runs, a search that finds nothing": ("runs?q=nowhere", ".blank"),
}
REQUESTS = ("/v1/summary?window=24h", "/v1/summary?window=7d", "/v1/runs")
CALLS = (1_000, 10_000)
LOAD_SECONDS = 20
RUNS_A_SECOND = 20

# Notes when a selector first matches, on the page's own clock, and the longest task of 50 ms or more.
_STOPWATCH = """
window.longestTask = 0;
new PerformanceObserver((tasks) => {
  longestTask = Math.max(longestTask, ...tasks.getEntries().map((task) => task.duration));
}).observe({ type: "longtask" });
window.shownAt = (selector) => new Promise((resolve) => {
  const look = () => {
    if (document.querySelector(selector)) resolve(performance.now());
    else requestAnimationFrame(look);
  };
  look();
});
"""


def main(large=LARGE) -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        load_times(Path(scratch), browser, large)
        long_runs(Path(scratch), browser)
        open_tab(Path(scratch), browser)


def load_times(folder, browser, large):
    with contextlib.ExitStack() as stack:
        gateways, pages = {}, {}
        for size in (SMALL, large):
            gateway = Gateway(folder / str(size))
            seed(gateway.database, runs=size, days=DAYS)
            gateways[size] = stack.enter_context(gateway)
            pages[size] = stack.enter_context(tab(browser, gateway.url))
            pages[size].add_init_script(_STOPWATCH)
            pages[size].goto(f"/?token={TOKEN}")

        def load(size, address, selector):
            pages[size].goto("about:blank")
            pages[size].goto(f"/#/{address}", wait_until="commit")
            return float(pages[size].evaluate("(selector) => shownAt(selector)", selector))

        def request(size, path):
            return 1000 * seconds(lambda: gateways[size].client.get(path).raise_for_status(), calls=5)

        def row(name, measure, *arguments, goal="≤ 2"):
            taken = medians({size: partial(measure, size, *arguments) for size in gateways}, rounds=7)
            return name, taken[SMALL], taken[large], taken[large] / taken[SMALL], goal

        rows = [row(name, load, *view) for name, view in VIEWS.items()]
        rows += [row(f"`GET {path}` alone", request, path, goal="") for path in REQUESTS]
    columns = ["From navigation to data on the page", f"{SMALL:,} runs (ms)", f"{large:,} runs (ms)"]
    print_table(f"Dashboard: load time, runs spread over {DAYS} days", [*columns, "Ratio", "Goal"], rows)


def long_runs(folder, browser):
    with StandIn() as opencode:
        config = f'[agents.review]\nopencode = "{opencode.url}"\nmodel = "mock/model"'
        with Gateway(folder / "long", config) as gateway:
            rows = [(calls, *long_run(browser, gateway, opencode, calls)) for calls in CALLS]
    columns = ["Tool calls", "Tab's CPU, live (ms)", "Longest task, live (ms)", "Load, afterwards (ms)"]
    print_table(
        "Dashboard: the page of a long run (goal: in proportion)", [*columns, "Longest task (ms)"], rows
    )


def long_run(browser, gateway, opencode, calls):
    watched = threading.Event()

    async def work(session):
        await plays.waits(watched)(session)
        for number in range(calls):
            await plays.uses_tool(command=f"pytest tests/test_{number}.py")(session)
            await asyncio.sleep(0.002)
        await plays.answers()(session)

    run = gateway.submit("review", opencode.script(work))["id"]
    with tab(browser, gateway.url) as page:
        page.add_init_script(_STOPWATCH)
        page.goto(f"/?token={TOKEN}#/runs/{run}")
        settle(page)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.evaluate("longestTask = 0")
        watched.set()
        gateway.ended(run)
        page.locator(".answer:not(.prompt)").wait_for()
        metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
        live = 1000 * metrics["TaskDuration"], page.evaluate("longestTask")
        page.reload(wait_until="commit")
        loaded = page.evaluate("(selector) => shownAt(selector)", ".entry:last-child .agent-text")
        return *live, float(loaded), page.evaluate("longestTask")


def open_tab(folder, browser):
    with StandIn() as opencode:
        config = f'[agents.review]\nopencode = "{opencode.url}"\nmodel = "mock/model"'
        quota = {"name": "APIError", "data": {"statusCode": 402, "message": "No credit is left."}}
        scripts = [opencode.script(plays.answers())] * 4 + [opencode.script(plays.fails(quota))]
        prompts = itertools.cycle(scripts)

        def keep_busy(gateway, duration):
            """At a steady rate, or as fast as the machine allows. Gives the number of runs."""
            began, runs = time.monotonic(), 0
            while (spent := time.monotonic() - began) < duration:
                time.sleep(max(0, runs / RUNS_A_SECOND - spent))
                gateway.submit("review", next(prompts))
                runs += 1
            return runs

        with Gateway(folder / "busy", config) as gateway:
            keep_busy(gateway, 4)  # a full first page
            rows = []
            for name, address in (("Overview", ""), ("Runs", "runs")):
                with tab(browser, gateway.url) as page:
                    page.goto(f"/?token={TOKEN}#/{address}")
                    settle(page)
                    keep_busy(gateway, LOAD_SECONDS)  # the engine compiles what is hot
                    first = footprint(page)
                    runs = keep_busy(gateway, LOAD_SECONDS)
                    last = footprint(page)
                    rows.append((name, runs, *(f"{a:,} → {b:,}" for a, b in zip(first, last, strict=True))))
    columns = ["Open tab", "Runs meanwhile", "JS heap (KB)", "DOM nodes", "Listeners"]
    print_table(f"Dashboard: a warm tab over {LOAD_SECONDS} s of load (goal: no growth)", columns, rows)


def footprint(page):
    """The least of a few looks, since one may catch a request or a drawing half done."""
    tools, looks = page.context.new_cdp_session(page), []
    for _ in range(6):
        time.sleep(0.4)
        tools.send("HeapProfiler.collectGarbage")
        heap, counters = tools.send("Runtime.getHeapUsage"), tools.send("Memory.getDOMCounters")
        looks.append((round(heap["usedSize"] / 1024), counters["nodes"], counters["jsEventListeners"]))
    tools.detach()
    return [min(figures) for figures in zip(*looks, strict=True)]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
