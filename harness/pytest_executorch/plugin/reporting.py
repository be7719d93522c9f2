"""Runs in the controlling process: gathers the entries, and writes everything at the end."""

import os
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from ..config.settings import PytestSettings
from ..device.boards import records
from ..device.device import DeviceInfo
from ..errors import ConfigError
from ..files import ALREADY_CHECKED, require_replaceable
from ..report.provenance import source_at
from ..report.stored.baseline import FORMAT, Baseline
from ..report.stored.baseline_file import load_baseline, update_baseline
from ..report.stored.folder import claimed, write_report
from ..report.stored.schema import BaselineUse, Report
from ..report.terminal import render_summary
from ..report.uncompared import why_uncompared
from ..versions import versions
from .collection import WORKER_OUTPUT, CollectionWatcher
from .entries import Entries
from .recording import Recorder

_ONLY_LISTING = (
    *("collectonly", "setuponly", "setupplan", "markers", "cacheshow"),
    *("showfixtures", "show_fixtures_per_test"),
)
_RAN_TO_AN_END = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)
_WAYS_OUT = (
    "pytest's root folder is {root}. To record the tests that passed here, add "
    "--hil-update-baseline. To run without the gate, give no baseline."
)


def withdraw_last_report(config: pytest.Config, settings: PytestSettings) -> None:
    """First of all, so that a run which is killed or refused leaves no earlier verdict behind."""
    if settings.report:
        require_writable("--hil-report", settings.report)
        if writes_reports(config):
            config.add_cleanup((held := ExitStack()).close)
            held.enter_context(claimed(settings.report))


def register_reporting(
    config: pytest.Config, settings: PytestSettings, infos: list[DeviceInfo], unused: list[str]
) -> Recorder:
    baseline = _baseline(settings)
    config.pluginmanager.register(recorder := Recorder(settings, infos, baseline))
    watcher = CollectionWatcher(baseline, {one.target for one in infos}) if baseline else None
    if watcher:
        config.pluginmanager.register(watcher)
    if writes_reports(config):
        config.pluginmanager.register(Reporter(settings, watcher, unused, config.rootpath))
    return recorder


def writes_reports(config: pytest.Config) -> bool:
    runs_nothing = any(config.getoption(name, False) for name in _ONLY_LISTING)
    return not hasattr(config, "workerinput") and not runs_nothing


def _baseline(settings: PytestSettings) -> Baseline | None:
    path = settings.baseline
    if path is None:
        if settings.update_baseline:
            raise pytest.UsageError("--hil-update-baseline needs a file: add --hil-baseline=FILE")
        return None
    if settings.update_baseline:
        require_updatable("--hil-baseline", path)
    if not path.exists():
        if settings.update_baseline:
            return Baseline(format=FORMAT)
        raise pytest.UsageError(f"there is no baseline {path}: make it with --hil-update-baseline")
    return load_baseline(path)


def require_writable(flag: str, folder: Path) -> None:
    """Before the tests, so that a long run does not end with nowhere to write."""
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise pytest.UsageError(f"{flag}: {nearest} is not a folder that can be written in")


def require_updatable(flag: str, path: Path) -> None:
    require_writable(flag, path.parent)
    try:
        require_replaceable(path, ALREADY_CHECKED)  # It is read, and refused if of another kind.
    except ConfigError as error:
        raise pytest.UsageError(f"{flag}: {error}") from None


class Reporter:
    def __init__(
        self,
        settings: PytestSettings,
        watcher: CollectionWatcher | None,
        unused: list[str],
        root: Path,
    ) -> None:
        self._source = source_at(root) if settings.report else None
        self._unused = unused
        self._settings = settings
        self._watcher = watcher
        self._started = time.time()
        self._entries = Entries()
        self._was_cut_short = False
        self._planned: set[str] = set()
        self._finished: set[str] = set()
        self._skipped_at_collection: set[str] = set()
        self._lines: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._was_cut_short |= report.failed
        if report.skipped:
            self._skipped_at_collection.add(report.nodeid)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._planned.update(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._planned.update(ids)

    def pytest_keyboard_interrupt(self) -> None:
        self._was_cut_short = True  # Also by pytest.exit, which may choose any exit status.

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._entries.add(report)
        if report.when == "teardown":
            self._finished.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object, error: object) -> None:
        self._was_cut_short |= error is not None
        collected = getattr(node, "workeroutput", {}).get(WORKER_OUTPUT)
        if collected and self._watcher:
            self._watcher.collected = collected

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        settings, boards = self._settings, self._settings.boards
        self._was_cut_short |= len(self._finished) < len(self._planned)
        was_cut_short = session.shouldfail or session.shouldstop or self._was_cut_short
        report = Report(
            complete=exitstatus in _RAN_TO_AN_END and not was_cut_short,
            versions=versions(),
            source=self._source,
            started_at=self._started,
            boards_set_aside=records.set_aside(boards, self._started) if boards else {},
            board_events=records.events(boards, self._started) if boards else [],
            unused=self._unused,
            skipped_at_collection=sorted(self._skipped_at_collection),
            tests=self._entries.entries(),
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
                with failing_the_run(session):
                    update_baseline(settings.baseline, passed, use.vanished if drop else ())
                    use.updated, use.dropped = True, drop
            elif settings.update_baseline:
                closing.append("The baseline was left as it was.")
            elif report.complete and (reasons := self._uncompared(report, self._watcher)):
                use.uncompared = [*reasons, _WAYS_OUT.format(root=session.config.rootpath)]
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if settings.report:
            with failing_the_run(session):
                write_report(report, settings.report)
                closing += ["", f"Reports: {settings.report / 'report.html'}, .md and .json"]
        if report.tests or report.baseline or report.unused:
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

    def _uncompared(self, report: Report, watcher: CollectionWatcher) -> list[str]:
        left_out, strict = watcher.collected["left_out"], self._settings.strict
        return [*why_uncompared(watcher.baseline, report.tests, watcher.targets, left_out, strict)]


@contextmanager
def failing_the_run(session: pytest.Session) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        print(f"\nERROR: {error}", file=sys.stderr)
        session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
