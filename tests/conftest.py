import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# In a real CI job, the actions under test would otherwise write to that job's own outputs.
for name in ("GITHUB_ACTIONS", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITLAB_CI"):
    os.environ.pop(name, None)

# Under nohup or a shell's `&`, the programs under test would inherit an ignored signal. A handler is not
# inherited, so one that does nothing keeps this process deaf and gives them the default.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A missing program skips its tests on a laptop, but must not pass unseen in CI."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def simulator():
    from tests.support.simulator import Simulator

    with Simulator() as running:
        yield running
