"""--hil-shrink: leaves each failure's reproducer in the report's folder."""

import hashlib
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from ..api import Harness
from ..config.settings import PytestSettings
from ..errors import HarnessError, causes_of, failure_stage
from ..report.stored.folder import remove_reproducers
from ..report.text import counted
from .recording import TARGET, VERDICTS, plain_nodeid

_FOLDER = "reproducers"
_SHOWN_OPERATORS = 8
_NO_MODEL = "Not shrunk: only a model that is given to check, compile or evaluate can be cut."


@dataclass(frozen=True)
class _FailedCall:
    error: BaseException
    harness: Harness
    model: Any
    inputs: Any
    options: dict[str, Any]
    is_evaluation: bool


_FAILED_CALLS = pytest.StashKey[list[_FailedCall]]()


class Shrinker:
    """It runs where the test ran, so each xdist worker shrinks its own failures."""

    def __init__(self, settings: PytestSettings, is_controller: bool) -> None:
        if settings.report is None:
            raise pytest.UsageError("--hil-shrink needs a folder to write in: add --hil-report=DIR")
        self._folder, self._budget = settings.report / _FOLDER, settings.shrink_budget
        if not self._budget > 0:
            raise pytest.UsageError(f"--hil-shrink-budget must be positive, not {self._budget:g}")
        try:
            if is_controller:
                remove_reproducers(self._folder)
        except HarnessError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        value = yield
        if request.fixturename == "hil" and isinstance(value, Harness):
            failed = request.node.stash[_FAILED_CALLS] = list[_FailedCall]()
            value._watch = partial(_remembering, failed, value)
        return value

    # Outermost, so that it sees the outcome after the xfail markers have had their say.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        failed = item.stash.get(_FAILED_CALLS, [])
        if TARGET in item.stash and report.failed and call.excinfo:
            causes = causes_of(call.excinfo.value, implicit=True)
            if any(map(failure_stage, causes)):
                ours = next((one for one in failed if one.error in causes), None)
                _add_note(report, self._shrink(ours, item, call.when) if ours else _NO_MODEL)
        if call.when == "teardown":
            failed.clear()  # Items live as long as the run, and these hold models.
        return report

    def _shrink(self, call: _FailedCall, item: pytest.Item, when: str) -> str:
        from ..frontend.shrinking.evaluations import check_behind

        readable = re.sub(r"[^A-Za-z0-9]+", "_", item.name).strip("_")[:60]
        digest = hashlib.sha256(ascii((plain_nodeid(item), when)).encode()).hexdigest()[:12]
        try:
            inputs, options = call.inputs, call.options
            if call.is_evaluation:
                verdict = next(one for one in item.stash[VERDICTS] if one.error is call.error)
                inputs, options = check_behind(verdict, inputs, options)
            small = call.harness.shrink(call.model, inputs, budget=self._budget, **options)
            # Not "test_...", or the next run would collect it.
            source, *bundle = small.save(self._folder / f"repro_{readable}_{digest}.py")
        except HarnessError as error:
            return f"Not shrunk: {error}"
        except Exception as error:  # It would end the whole run, and lose the test's own failure.
            return f"Not shrunk: {error!r}"
        names = ", ".join(small.operators[:_SHOWN_OPERATORS])
        names += ", ..." * (len(small.operators) > _SHOWN_OPERATORS)
        lines = [f"Shrunk to {counted(len(small.operators), 'operator')} ({names}): {source}"]
        return "\n".join([*lines, *(f"Its bundle: {path}" for path in bundle), *small.notes])


@contextmanager
def _remembering(
    failed: list[_FailedCall],
    harness: Harness,
    model: Any,
    inputs: Any,
    options: dict[str, Any],
    is_evaluation: bool = False,
) -> Iterator[None]:
    from ..frontend.shrinking.shrink import repeatable

    if not is_evaluation:
        options.update(repeatable(options))
    try:
        yield
    except Exception as error:
        if failure_stage(error):
            failed.append(_FailedCall(error, harness, model, inputs, options, is_evaluation))
        raise


def _add_note(report: pytest.TestReport, text: str) -> None:
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("hil reproducer", text)
    else:
        report.sections.append(("hil reproducer", text))
    if crash := getattr(report.longrepr, "reprcrash", None):  # The reports and JUnit show this.
        crash.message += f"\n{text}"
