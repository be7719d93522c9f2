"""--hil-strict: fails the tests that would otherwise skip, warn, or pass on a stand-in."""

import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import pytest

from ..errors import CannotRun, WeakCheckWarning
from ..verify.verdict import Verdict
from .markers import MISSPELT
from .recording import TARGET

PREFIX = "--hil-strict:"

_REFUSAL = pytest.StashKey[str]()
_REFUSED = "hil_refused"


class Strictness:
    def __init__(self, unused: Sequence[str]) -> None:
        self._unused = unused

    @contextmanager
    def raising_weak_checks(self, item: pytest.Item) -> Iterator[None]:
        """It overrides the project's warning filters, and not pytest.warns."""
        with warnings.catch_warnings():
            if not _has_own_filter(item):
                warnings.simplefilter("error", WeakCheckWarning)
            yield

    def judge(self, item: pytest.Item, verdict: Verdict) -> None:
        error = verdict.error
        # With no case, --hil-flow has left the test out, as the user asked.
        if isinstance(error, CannotRun) and verdict.case:
            refuse(item, str(error))
        if isinstance(error, WeakCheckWarning) and not _has_own_filter(item):
            refuse(item, f"the check is weak: {'; '.join(verdict.warnings)}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        if TARGET in item.stash and (problems := [*item.stash[MISSPELT], *self._unused]):
            refuse(item, "\n".join(problems))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Neither an xfail marker nor an `except` in the test makes up for a refusal."""
        report = yield
        if _REFUSAL in item.stash:
            if not report.failed:
                report.outcome, report.longrepr = "failed", item.stash[_REFUSAL]
                vars(report).pop("wasxfail", None)
            vars(report)[_REFUSED] = True
            del item.stash[_REFUSAL]
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._unused:  # Even if every test was skipped.
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def refuse(item: pytest.Item, reason: str) -> NoReturn:
    item.stash[_REFUSAL] = message = f"{PREFIX} {reason}"
    raise pytest.fail.Exception(message, pytrace=False) from None


def was_refused(report: pytest.TestReport) -> bool:
    return hasattr(report, _REFUSED)


def _has_own_filter(item: pytest.Item) -> bool:
    filters = (text for marker in item.iter_markers("filterwarnings") for text in marker.args)
    return any(WeakCheckWarning.__name__ in text for text in filters)
