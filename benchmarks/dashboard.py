"""The dashboard in real Chromium: load time against the journal's size, and an open tab's memory."""

import contextlib
import itertools
import tempfile
import time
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
VIEWS = {  # each with what shows once it has loaded
    "Overview, 24 hours": ("", ".plot"),
    "Overview, 7 days (every run)": ("?window=7d", ".plot"),
    "Runs": ("runs", "tbody tr"),
    "Runs, by label": ("runs?label=provider-auth", "tbody tr"),
    "Runs, a search that finds nothing": ("runs?q=nowhere", ".blank"),
}
REQUESTS = ("/v1/summary?window=24h", "/v1/summary?window=7d", "/v1/runs")
LOAD_SECONDS = 20
RUNS_A_SECOND = 20

# Notes when a selector first matches, on the page's own clock.
_STOPWATCH = """
window.shownAt = (selector) => new Promise((resolve) => {
  const look = () => {
    if (document.querySelector(selector)) resolve(performance.now());
    else requestAnimationFrame(look);
  };
  look();
});
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        load_times(Path(scratch), browser)
        open_tab(Path(scratch), browser)


def load_times(folder, browser):
    with contextlib.ExitStack() as stack:
        gateways, pages = {}, {}
        for size in (SMALL, LARGE):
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
            return name, taken[SMALL], taken[LARGE], taken[LARGE] / taken[SMALL], goal

        rows = [row(name, load, *view) for name, view in VIEWS.items()]
        rows += [row(f"`GET {path}` alone", request, path, goal="") for path in REQUESTS]
    columns = ["From navigation to data on the page", f"{SMALL:,} runs (ms)", f"{LARGE:,} runs (ms)"]
    print_table(f"Dashboard: load time, runs spread over {DAYS} days", [*columns, "Ratio", "Goal"], rows)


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
    main()
