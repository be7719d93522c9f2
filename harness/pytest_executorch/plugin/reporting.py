"""Runs in the controlling process: gathers the entries, and writes everything at the end."""

import time

import pytest

from ..bench.overview import Overview
from ..report.files import write_report
from ..report.model import Report
from ..report.terminal import render_summary
from ..versions import versions
from .options import Choices
from .outcomes import Outcomes
from .recording import Recorder


def register_reporting(config: pytest.Config, choices: Choices, overviews: list[Overview]) -> None:
    config.pluginmanager.register(Recorder({one.target: one for one in overviews}))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(choices))


class Reporter:
    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._started = time.time()
        self._outcomes = Outcomes()
        self._lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._outcomes.add(report)

    def pytest_sessionfinish(self) -> None:
        report = Report(
            versions=versions(), boards_set_aside=self._set_aside(), tests=self._outcomes.entries()
        )
        if self._choices.report:
            write_report(report, self._choices.report)
        self._lines = render_summary(report)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("hil")
        for line in self._lines:
            terminalreporter.line(line)

    def _set_aside(self) -> dict[str, str]:
        if self._choices.boards is None:
            return {}
        from ..bench.boards import set_aside

        return set_aside(self._choices.boards, self._started)
