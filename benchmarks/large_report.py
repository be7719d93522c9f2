"""Writes a report of 2,000 checks of DS-CNN, and opens its page in Chromium."""

import tempfile
import time
from pathlib import Path

from models.networks import ds_cnn
from pytest_executorch import Harness
from pytest_executorch.api import Observer
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.stored.folder import write_report
from pytest_executorch.report.stored.schema import Entry, Report
from tests.report.browser import Tab, chromium

TESTS = 2000


def main() -> None:
    with Harness("corstone-300", launcher="qemu") as harness:
        entry = Entry(nodeid="", outcome="passed", **vars(harness.station.info))
        harness.observed_by(Observer(lambda verdict: add_check(entry, verdict))).check(*ds_cnn())
    tests = [entry.model_copy(update={"nodeid": f"test_it.py::test[{n}]"}) for n in range(TESTS)]
    with tempfile.TemporaryDirectory() as folder, chromium() as tab:
        page, started = Path(folder, "report.html"), time.process_time()
        write_report(Report(tests=tests), page.parent)
        print(f"{TESTS:,} tests of {len(entry.checks[0].layers)} layers")
        print(f"writing the three reports took {time.process_time() - started:.1f} s of CPU")
        print(f"the page has {page.stat().st_size / 1e6:.1f} MB")
        tab.call("Performance.enable", timeDomain="threadTicks")
        for what, action in (
            ("loading it", lambda: tab.open(page, 1280)),
            ("opening the last test", lambda: tab.value(f"location.hash = 't{TESTS - 1}'")),
        ):
            started = _busy_seconds(tab)
            action()
            tab.picture()  # Waits until it is drawn.
            print(f"{what} took {_busy_seconds(tab) - started:.2f} s of the page's thread")


def _busy_seconds(tab: Tab) -> float:
    metrics = tab.call("Performance.getMetrics")["metrics"]
    return next(one["value"] for one in metrics if one["name"] == "TaskDuration")


if __name__ == "__main__":
    main()
