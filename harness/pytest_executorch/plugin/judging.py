"""The one hook that settles a test's report: it decides, and then records, bundles and shrinks."""

from collections.abc import Generator

import pytest

from ..config.settings import NO_LAUNCHER, PytestSettings
from ..errors import BenchError, causes_of, fault_of
from ..report.stored.known_failures import KnownFailure
from ..report.stored.schema import GATE_STAGE
from .bundles import leave_bundles
from .entries import ENTRY_ATTRIBUTE, outcome_of
from .known_failures import FAILURE_ATTRIBUTE
from .outcome import XPASS, Decision, Facts, decide
from .recording import EXPECTED, REFUSAL, Recorder, junit_properties, plain_nodeid
from .shrinking import shrink_failure

_STAGES_OF_A_DEVICE = ("build", "firmware", "device", "accuracy")


class Judging:
    """Runs where the tests run."""

    def __init__(
        self, settings: PytestSettings, recorder: Recorder, known: dict[str, KnownFailure]
    ) -> None:
        self._settings, self._recorder, self._known = settings, recorder, known

    # Outermost, so that it sees the outcome after pytest's own xfail markers have had their say.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error, settings = call.excinfo.value if call.excinfo else None, self._settings
        decision = decide(self._facts(item, report, error))
        if item.stash.get(REFUSAL, None) in causes_of(error):  # It needs saying only once.
            decision = decision._replace(reason="")
        _apply(decision, report)
        item.stash[REFUSAL] = None
        if decision.is_news and settings.update_known_failures:
            listed = decision.to_list and decision.to_list.model_dump()
            setattr(report, FAILURE_ATTRIBUTE, (plain_nodeid(item), listed))
        if (attempt := self._recorder.attempt(item)) is None:
            return report
        if fault := fault_of(error):
            attempt.entry.stage = attempt.entry.stage or fault.stage
        if error and report.failed and settings.report:
            causes = causes_of(error, implicit=True)
            for note in leave_bundles(attempt, causes, settings.report, settings):
                _add_note(report, "hil failure bundle", note)
            if settings.shrink and any(map(fault_of, causes)):
                note = shrink_failure(attempt, causes, item, call.when, settings)
                _add_note(report, "hil reproducer", note)
                if crash := getattr(report.longrepr, "reprcrash", None):
                    crash.message += f"\n{note}"  # The reports and JUnit show this.
        # On every report: the worker may die, and a tester's target is known only once it runs.
        setattr(report, ENTRY_ATTRIBUTE, attempt.entry.model_dump())
        if call.when == "teardown":
            report.user_properties.extend(junit_properties(attempt.entry))
            self._recorder.forget(item)
        return report

    def _facts(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None
    ) -> Facts:
        settings, attempt, failure = self._settings, self._recorder.attempt(item), None
        if report.failed and settings.known_failures:
            unmet = str(report.longrepr).removeprefix(XPASS)
            failure = KnownFailure.of(error) if error else KnownFailure.marked(unmet)
        is_bench = any(isinstance(cause, BenchError) for cause in causes_of(error))
        fault = fault_of(error)
        is_gate = attempt is not None and attempt.entry.stage == GATE_STAGE
        return Facts(
            outcome=outcome_of(report),
            stages=fault.stages if fault else (),
            failure=failure,
            foretold=KnownFailure.by_rule(fault) if fault else None,
            refusal=str(refusal) if (refusal := item.stash.get(REFUSAL, None)) else None,
            is_bench_or_gate=error is not None and (is_bench or is_gate),
            is_call=report.when == "call",
            expected=item.stash.get(EXPECTED, None),
            listed=self._known.get(plain_nodeid(item)),
            is_updating=settings.update_known_failures,
            unreached=_STAGES_OF_A_DEVICE if settings.launcher == NO_LAUNCHER else (),
        )


def _apply(decision: Decision, report: pytest.TestReport) -> None:
    if decision.outcome == "xfailed":
        report.outcome, report.wasxfail = "skipped", decision.reason
    elif decision.outcome:
        report.outcome = decision.outcome
        vars(report).pop("wasxfail", None)
        if report.passed or not hasattr(report.longrepr, "addsection"):
            report.longrepr = decision.reason or None
        elif decision.reason:
            _add_note(report, "hil", decision.reason)


def _add_note(report: pytest.TestReport, title: str, text: str) -> None:
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section(title, text)
    else:
        report.sections.append((title, text))
