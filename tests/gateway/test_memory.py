"""Large answers and records cost memory only while they are in hand."""

import sys

import psutil
import pytest

from tests.support.gateway import Gateway, record, until_end_of
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

MEBIBYTE = 1 << 20
FLOOD = '[agents.flood]\ncommand = ["head", "-c", "3000000", "/dev/urandom"]'


@pytest.mark.skipif(sys.platform != "linux", reason="other allocators keep what they like")
def test_memory_stays_level_over_many_large_answers_and_is_handed_back(tmp_path):
    with Gateway(tmp_path, FLOOD) as gateway:
        process = psutil.Process(gateway.pid)
        at_start = process.memory_info().rss

        def growth():
            return (process.memory_info().rss - at_start) / MEBIBYTE

        for _ in range(15):  # keeping each would take over 200 MiB
            gateway.events(gateway.run("flood")["id"])
            assert growth() < 130
        assert [len(run["answer"]) for run in gateway.get("/v1/runs")["runs"]] == [1000] * 15
        eventually(lambda: growth() < 35)


def test_pages_of_large_records_end_early_and_miss_nothing(tmp_path, database):
    attempts = [record()["attempts"][0] | {"number": n, "stderr": "no " * 660} for n in range(700)]
    with Gateway(tmp_path, database=database) as gateway:
        reported = [gateway.report(attempts=attempts)["id"] for _ in range(5)]
        first = gateway.get("/v1/runs")
        second = gateway.get("/v1/runs", cursor=first["next"])
        assert [run["id"] for run in first["runs"] + second["runs"]] == reported[::-1]
        assert (len(first["runs"]), second["next"]) == (3, None)
        with gateway.following(after=0) as events:
            assert [event["run"] for event in until_end_of(reported[-1], events)] == reported
