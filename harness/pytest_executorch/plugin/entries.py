"""Folds pytest's reports of set-up, call and teardown into one entry for each test."""

from dataclasses import dataclass

import pytest

from ..report.stored.schema import Entry, Outcome, in_order
from ..text import shorten

ENTRY_ATTRIBUTE = "hil_entry"

_MAX_MESSAGE = 8000


@dataclass
class _Folded:
    entry: Entry
    outcome: Outcome = "passed"
    message: str | None = None
    is_finished: bool = False


class Entries:
    def __init__(self) -> None:
        self._attempts: dict[str, _Folded] = {}

    def add(self, report: pytest.TestReport) -> None:
        data = getattr(report, ENTRY_ATTRIBUTE, None)
        if report.when == "setup":  # A rerun starts afresh.
            self._attempts.pop(report.nodeid, None)
        if data and report.nodeid not in self._attempts:
            self._attempts[report.nodeid] = _Folded(Entry.model_validate(data))
        attempt = self._attempts.get(report.nodeid)
        if attempt is None:
            return
        if data and report.when == "teardown":
            attempt.entry = Entry.model_validate(data)
        # xdist reports a worker's crash under a phase of its own, and no teardown follows.
        attempt.is_finished = report.when not in ("setup", "call")
        outcome = outcome_of(report)
        is_subtests_skip = outcome == "skipped" and hasattr(report, "context")
        if (
            outcome != "passed"
            and not is_subtests_skip
            and attempt.outcome not in ("failed", "error")
        ):
            attempt.outcome, attempt.message = outcome, shorten(_message(report), _MAX_MESSAGE)

    def entries(self) -> list[Entry]:
        for attempt in self._attempts.values():
            has_failed = attempt.outcome in ("failed", "error")
            if attempt.is_finished or has_failed:
                attempt.entry.outcome, attempt.entry.message = attempt.outcome, attempt.message
        return in_order([attempt.entry for attempt in self._attempts.values()])


def outcome_of(report: pytest.TestReport) -> Outcome:
    if report.failed:
        return "error" if report.when in ("setup", "teardown") else "failed"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    if report.skipped:
        return "skipped"
    return "passed" if report.passed else "interrupted"  # By a rerun.


def _message(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail") and not report.failed:
        return str(report.wasxfail)
    if isinstance(report.longrepr, tuple | list):
        return report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    message = crash.message if crash else report.longreprtext
    return message.removeprefix("pytest_executorch.errors.").removeprefix("Failed: ")
