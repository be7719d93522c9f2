"""Runs in the controlling process: gathers the entries, and writes everything at the end."""

import os
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from ..config.settings import PytestSettings
from ..device.boards import records
from ..device.device import Overview
from ..errors import ConfigError
from ..report.baseline import FORMAT, Baseline
from ..report.baseline_file import load_baseline, update_baseline
from ..report.folder import write_report
from ..report.model import BaselineUse, Report
from ..report.terminal import render_summary
from ..versions import versions
from .collection import WORKER_OUTPUT, CollectionWatcher
from .outcomes import Outcomes
from .recording import Recorder

_RAN_TO_AN_END = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


def register_reporting(
    config: pytest.Config, settings: PytestSettings, overviews: list[Overview]
) -> None:
    baseline = _baseline(settings)
    if settings.report:
        _require_writable("--hil-report", settings.report)
    config.pluginmanager.register(Recorder(settings, overviews, baseline))
    watcher = CollectionWatcher(baseline, {one.target for one in overviews}) if baseline else None
    if watcher:
        config.pluginmanager.register(watcher)
    runs_nothing = config.getoption("collectonly") or config.getoption("setuponly", False)
    if not hasattr(config, "workerinput") and not runs_nothing:
        config.pluginmanager.register(Reporter(settings, watcher))


def _baseline(settings: PytestSettings) -> Baseline | None:
    path = settings.baseline
    if path is None:
        if settings.update_baseline:
            raise pytest.UsageError("--hil-update-baseline needs a file: add --hil-baseline=FILE")
        return None
    if settings.update_baseline:
        _require_writable("--hil-baseline", path.parent)
    if not path.exists():
        if settings.update_baseline:
            return Baseline(format=FORMAT)
        raise pytest.UsageError(f"there is no baseline {path}: make it with --hil-update-baseline")
    try:
        return load_baseline(path)
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None


def _require_writable(flag: str, folder: Path) -> None:
    """Before the tests, so that a long run does not end with nowhere to write."""
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise pytest.UsageError(f"{flag}: {nearest} is not a folder that can be written in")


class Reporter:
    def __init__(self, settings: PytestSettings, watcher: CollectionWatcher | None) -> None:
        self._settings = settings
        self._watcher = watcher
        self._started = time.time()
        self._outcomes = Outcomes()
        self._was_cut_short = False
        self._lines: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._was_cut_short |= report.failed

    def pytest_keyboard_interrupt(self) -> None:
        self._was_cut_short = True  # Also by pytest.exit, which may choose any exit status.

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._outcomes.add(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        collected = getattr(node, "workeroutput", {}).get(WORKER_OUTPUT)
        if collected and self._watcher:
            self._watcher.collected = collected

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        settings = self._settings
        was_cut_short = session.shouldfail or session.shouldstop or self._was_cut_short
        report = Report(
            complete=exitstatus in _RAN_TO_AN_END and not was_cut_short,
            versions=versions(),
            boards_set_aside=self._set_aside(),
            tests=self._outcomes.entries(),
        )
        closing = []
        if self._watcher and settings.baseline:
            name = os.path.relpath(settings.baseline, session.config.rootpath)
            report.baseline = use = BaselineUse(
                name=name, vanished=self._watcher.collected["vanished"]
            )
            if settings.update_baseline and report.complete:
                drop = (
                    exitstatus == pytest.ExitCode.OK and not self._watcher.collected["is_partial"]
                )
                passed = [entry for entry in report.tests if entry.outcome == "passed"]
                with _failing_the_run(session):
                    update_baseline(settings.baseline, passed, use.vanished if drop else ())
                    use.updated, use.dropped = True, drop
            elif settings.update_baseline:
                closing.append("The baseline was left as it was.")
        if settings.report:
            with _failing_the_run(session):
                write_report(report, settings.report)
                closing += ["", f"Reports: {settings.report / 'report.html'}, .md and .json"]
        if report.tests or report.baseline:
            self._lines = [*render_summary(report, session.config.get_verbosity() > 0), *closing]

    # Outermost, so that the table comes after pytest's own list of failures.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: "pytest.TerminalReporter"
    ) -> Generator[None, object, object]:
        result = yield
        if self._lines:
            terminalreporter.section("hil")
        for line in self._lines:
            terminalreporter.line(line)
        return result

    def _set_aside(self) -> dict[str, str]:
        if self._settings.boards is None:
            return {}
        return records.set_aside(self._settings.boards, self._started)


@contextmanager
def _failing_the_run(session: pytest.Session) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        print(f"\nERROR: {error}", file=sys.stderr)
        session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
