"""--hil-known-failures: the listed tests must fail as the file says, and no others may."""

from pathlib import Path

import pytest

from ..config.settings import PytestSettings
from ..errors import ConfigError
from ..report.stored.known_failures import KnownFailure, load_known_failures, save_known_failures
from ..text import counted
from .reporting import failing_the_run, require_updatable, writes_reports

FAILURE_ATTRIBUTE = "hil_failure"


def register_known_failures(
    config: pytest.Config, settings: PytestSettings
) -> dict[str, KnownFailure]:
    path = settings.known_failures
    if settings.update_known_failures:
        if path is None:
            raise ConfigError("--hil-update-known-failures needs --hil-known-failures=FILE")
        require_updatable("--hil-known-failures", path)
        if writes_reports(config):
            config.pluginmanager.register(FailureWriter(path))
    elif path and not path.exists():
        raise ConfigError(f"there is no {path}: make it with --hil-update-known-failures")
    return load_known_failures(path) if path and path.exists() else {}


class FailureWriter:
    """Runs in the controlling process. A test that did not run keeps its entry."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: dict[str, KnownFailure | None] = {}
        self._summary = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if noted := getattr(report, FAILURE_ATTRIBUTE, None):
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

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.line(self._summary)
