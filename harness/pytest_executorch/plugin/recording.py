"""Runs where the tests run: gates each, and puts what it found on its reports as plain data."""

import shlex
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from ..config.settings import PytestSettings
from ..config.target_files import load_target, shipped_targets
from ..device.device import Overview
from ..errors import HarnessError, causes_of, failure_stage
from ..report.checks import add_check
from ..report.gate import judge
from ..report.stored.baseline import Baseline
from ..report.stored.bundle import write_bundle
from ..report.stored.folder import bundle_name
from ..report.stored.schema import GATE_STAGE, Entry, Recorded
from ..report.summary import measured
from ..report.support import Support
from ..report.terminal import render_gate_failure
from ..verify.verdict import Verdict

ENTRY_ATTRIBUTE = "hil_entry"
TARGET = pytest.StashKey[str]()
# One for each check and run, from the fixture's set-up to its teardown.
VERDICTS = pytest.StashKey[list[Verdict]]()
SUPPORT = pytest.StashKey[dict[str, Support]]()
RECORDED = pytest.StashKey[dict[str, Recorded]]()
THRESHOLDS = pytest.StashKey[dict[str, str]]()


@dataclass
class _Recording:
    entry: Entry
    is_passing: bool = False


_ATTEMPT = pytest.StashKey[_Recording]()


def plain_nodeid(item: pytest.Item) -> str:
    """Without the group that xdist's loadgroup appends, so that a baseline serves both ways."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


def is_gate_failure(item: pytest.Item) -> bool:
    return _ATTEMPT in item.stash and item.stash[_ATTEMPT].entry.stage == GATE_STAGE


class EntryRecorder:
    def __init__(
        self, settings: PytestSettings, overviews: list[Overview], baseline: Baseline | None
    ) -> None:
        self._settings = settings
        self._overviews = {one.target: one for one in overviews}
        self._baseline = baseline

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        value = yield
        if request.fixturename == "hil" and TARGET in request.node.stash:
            # Runs after the teardown of fixtures that use `hil`, and before its own.
            request.addfinalizer(lambda: self._gate_at_teardown(request.node))
        return value

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        if TARGET in item.stash:
            attempt = self._attempt(item)
            if attempt.entry.checks or attempt.entry.recorded:
                self._gate(
                    attempt.entry, more_may_follow="hil" in getattr(item, "fixturenames", ())
                )
            attempt.is_passing = True
        return result

    # Outermost, so that it sees the outcome after the xfail markers have had their say.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if TARGET not in item.stash:
            return report
        entry = self._attempt(item).entry
        if call.excinfo:
            entry.stage = entry.stage or failure_stage(call.excinfo.value)
            if report.failed and self._settings.report:
                self._bundle(item, call.excinfo.value, report, self._settings.report)
        # On every report: the worker may die, and a tester's target is known only once it runs.
        setattr(report, ENTRY_ATTRIBUTE, entry.model_dump())
        if call.when == "teardown":
            report.user_properties.extend(_properties(entry))
            del item.stash[_ATTEMPT]
        return report

    def _attempt(self, item: pytest.Item) -> _Recording:
        """The test's current attempt, with every check that it has made so far."""
        if _ATTEMPT not in item.stash:
            one = self._overviews[item.stash[TARGET]]
            entry = Entry(nodeid=plain_nodeid(item), outcome="interrupted", **vars(one))
            entry.thresholds = item.stash.get(THRESHOLDS, {})
            item.stash[_ATTEMPT] = _Recording(entry)
        attempt = item.stash[_ATTEMPT]
        attempt.entry.recorded |= item.stash.get(RECORDED, {})
        for verdict in item.stash.get(VERDICTS, [])[len(attempt.entry.checks) :]:
            add_check(attempt.entry, verdict)
        attempt.entry.operator_support = item.stash.get(SUPPORT, {})
        return attempt

    def _gate(self, entry: Entry, more_may_follow: bool = False) -> None:
        if self._baseline is None:
            return
        entry.gate = gate = judge(entry, self._baseline, more_may_follow, self._settings.strict)
        if gate and gate.fails and not self._settings.update_baseline:
            entry.stage = entry.stage or GATE_STAGE
            pytest.fail(render_gate_failure(entry, gate), pytrace=False)

    def _gate_at_teardown(self, item: pytest.Item) -> None:
        """Again, since a fixture's teardown may make checks too."""
        attempt = self._attempt(item)
        if attempt.is_passing:
            self._gate(attempt.entry)

    def _bundle(
        self, item: pytest.Item, error: BaseException, report: pytest.TestReport, folder: Path
    ) -> None:
        """Only for the error that failed the test, and not for one that the test expected."""
        entry, causes = item.stash[_ATTEMPT].entry, causes_of(error, implicit=True)
        for index, verdict in enumerate(item.stash.get(VERDICTS, [])):
            # A score belongs to a whole data set, which no bundle holds.
            if verdict.score or not any(verdict.error is cause for cause in causes):
                continue
            name = bundle_name(entry, index + 1)
            try:
                if not write_bundle(verdict, folder / name):
                    continue
            except HarnessError as trouble:
                _add_note(report, f"No failure bundle could be written: {trouble}")
            else:
                entry.checks[index].bundle = name
                words = ["et-hil", "replay", str(folder / name), *self._replay_options(verdict)]
                _add_note(report, f"Repeat it without the model's code:\n{shlex.join(words)}")

    def _replay_options(self, verdict: Verdict) -> Iterator[str]:
        """What the bundle does not record about the bench."""
        settings, where = self._settings, verdict.where
        if settings.timeout:
            yield f"--hil-timeout={settings.timeout:g}"
        yield from (f"--kernels={path}" for path in verdict.kernels_to_repeat)
        if verdict.on_host:
            return
        for given in settings.targets:
            if given not in shipped_targets() and load_target(given).name == where.target:
                yield from (f"--target={given}", f"--hil-runtime={where.runtime}")
        if settings.launcher:
            yield f"--hil-launcher={settings.launcher}"
        for flag, path in (("--hil-boards", settings.boards), ("--hil-fvp", settings.fvp)):
            if path:
                yield f"{flag}={path}"
        yield from (f"--executorch-sdk={sdk}" for sdk in settings.sdks)


def _add_note(report: pytest.TestReport, text: str) -> None:
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("hil failure bundle", text)
    else:
        report.sections.append(("hil failure bundle", text))


def _properties(entry: Entry) -> Iterator[tuple[str, object]]:
    """For JUnit. A second check's metrics are hil.2.cost and so on."""
    for name in ("target", "launcher", "runtime", "toolchain", "stage", "checked", "board"):
        if (value := getattr(entry, name)) is not None:
            yield f"hil.{name}", value
    for number, check in enumerate(entry.checks, 1):
        prefix = "hil" if number == 1 else f"hil.{number}"
        yield from ((f"{prefix}.{name}", value) for name, value in measured(check).items())
    yield from ((f"hil.recorded.{name}", one.value) for name, one in entry.recorded.items())
