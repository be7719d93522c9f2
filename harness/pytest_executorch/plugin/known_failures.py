"""--hil-known-failures: the listed tests must fail as the file says, and no others may."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ..config.settings import NO_LAUNCHER, PytestSettings
from ..device.no_launcher import UNREACHED_STAGES
from ..errors import BenchError, ConfigError, causes_of
from ..report.stored.known_failures import (
    PASSES,
    KnownFailure,
    load_known_failures,
    save_known_failures,
)
from ..report.text import counted
from .recording import is_gate_failure, plain_nodeid
from .reporting import failing_the_run, require_updatable, writes_reports
from .strict import PREFIX as STRICT

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_ATTRIBUTE = "hil_failure"
_XPASS = "[XPASS(strict)]"


def register_known_failures(config: pytest.Config, settings: PytestSettings) -> None:
    path, is_updating = settings.known_failures, settings.update_known_failures
    if path is None:
        if is_updating:
            raise pytest.UsageError("--hil-update-known-failures needs --hil-known-failures=FILE")
        return
    if is_updating:
        require_updatable("--hil-known-failures", path)
    elif not path.exists():
        raise pytest.UsageError(f"there is no {path}: make it with --hil-update-known-failures")
    try:
        known = load_known_failures(path) if path.exists() else {}
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None
    unreached = UNREACHED_STAGES if settings.launcher == NO_LAUNCHER else ()
    config.pluginmanager.register(FailureMatcher(known, is_updating, unreached))
    if is_updating and writes_reports(config):
        config.pluginmanager.register(FailureWriter(path))


class FailureMatcher:
    """Runs where the tests run."""

    def __init__(
        self, known: dict[str, KnownFailure], is_updating: bool, unreached: tuple[str, ...]
    ) -> None:
        self._unreached = unreached
        self._known = known
        self._is_updating = is_updating

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_skipped = report.skipped and not hasattr(report, "wasxfail")
        if call.when != "call" or is_skipped or not _is_about_the_test(item, call, report):
            return report
        name, found = plain_nodeid(item), _failure(call, report)
        listed = self._known.get(name)
        if listed and listed.stage in self._unreached and not found:
            return report
        if found and listed and found.is_like(listed):
            found = listed
        elif self._is_updating:
            listed = found
        setattr(report, _ATTRIBUTE, (name, found and found.model_dump()))
        if found and found is listed and found.stage == PASSES:
            report.outcome, report.longrepr = "passed", None
        elif found and found is listed:
            report.outcome, report.wasxfail = "skipped", f"known failure at {found}"
        elif listed:
            _fail(report, listed, found)
        return report


class FailureWriter:
    """Runs in the controlling process. A test that did not run keeps its entry."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: dict[str, KnownFailure | None] = {}
        self._summary = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if noted := getattr(report, _ATTRIBUTE, None):
            self._found[noted[0]] = noted[1] and KnownFailure(**noted[1])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with failing_the_run(session):
            old = load_known_failures(self._path) if self._path.exists() else {}
            new = {name: one for name, one in (old | self._found).items() if one}
            save_known_failures(self._path, new)
            changed = sum(new[name] != old.get(name) for name in new)
            self._summary = (
                f"{self._path} lists {counted(len(new), 'known failure')}: {changed} new or "
                f"changed, and {len(old.keys() - new.keys())} removed."
            )

    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        terminalreporter.line(self._summary)


def _is_about_the_test(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport
) -> bool:
    """The bench, the gate and --hil-strict are neither listed nor excused."""
    causes = causes_of(call.excinfo.value if call.excinfo else None)
    is_refused = any(STRICT in text for text in (*map(str, causes), str(report.longrepr)[:20]))
    is_bench = any(isinstance(cause, BenchError) for cause in causes)
    return not (is_bench or is_refused or is_gate_failure(item))


def _failure(call: pytest.CallInfo[None], report: pytest.TestReport) -> KnownFailure | None:
    if not report.failed:
        return None
    if call.excinfo:
        return KnownFailure.of(call.excinfo.value)
    reason = " ".join(str(report.longrepr).removeprefix(_XPASS).split())
    return KnownFailure(stage=PASSES, cause=f"it is marked to fail: {reason}")


def _fail(report: pytest.TestReport, listed: KnownFailure, found: KnownFailure | None) -> None:
    now = f"fails at {found}" if found else "passes"
    if hasattr(report, "wasxfail"):
        now = "fails, as its own mark expects" if report.skipped else "passes"
        del report.wasxfail
    note = f"It is a known failure at {listed}\nBut now it {now}"
    if add_section := report.failed and getattr(report.longrepr, "addsection", None):
        add_section("hil known failures", note)
    else:
        report.outcome, report.longrepr = "failed", note
