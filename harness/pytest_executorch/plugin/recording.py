"""Runs where the tests run: gates each, and puts what it found on its reports as plain data."""

import shlex
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ..config.target_files import load_target, shipped_targets
from ..device.overview import Overview
from ..errors import HarnessError, failure_stage
from ..report.baseline import Baseline
from ..report.checks import add_check
from ..report.folder import bundle_name
from ..report.gate import judge
from ..report.model import GATE_STAGE, Entry
from ..report.summary import measured
from ..report.terminal import render_gate_failure
from . import stash
from .options import Choices

if TYPE_CHECKING:
    from ..verify.evidence import Evidence

ENTRY_ATTRIBUTE = "hil_entry"


@dataclass
class _Attempt:
    entry: Entry
    is_passing: bool = False


_ATTEMPT = pytest.StashKey[_Attempt]()


def plain_nodeid(item: pytest.Item) -> str:
    """Without the group that xdist's loadgroup appends, so that a baseline serves both ways."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


class Recorder:
    def __init__(
        self, choices: Choices, overviews: list[Overview], baseline: Baseline | None
    ) -> None:
        self._choices = choices
        self._overviews = {one.target: one for one in overviews}
        self._baseline = baseline

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        value = yield
        if request.fixturename == "hil" and stash.TARGET in request.node.stash:
            # Runs after the teardown of fixtures that use `hil`, and before its own.
            request.addfinalizer(lambda: self._gate_at_teardown(request.node))
        return value

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        if stash.TARGET in item.stash:
            attempt = self._attempt(item)
            if attempt.entry.checks:
                self._gate(attempt.entry)
            attempt.is_passing = True
        return result

    # Outermost, so that it sees the outcome after the xfail markers have had their say.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if stash.TARGET not in item.stash:
            return report
        entry = self._attempt(item).entry
        if call.excinfo:
            entry.stage = entry.stage or failure_stage(call.excinfo.value)
            if report.failed and self._choices.report:
                self._bundle(item, call.excinfo.value, report, self._choices.report)
        if call.when != "call":  # Also on the set-up's report, in case the worker then dies.
            setattr(report, ENTRY_ATTRIBUTE, entry.model_dump())
        if call.when == "teardown":
            report.user_properties.extend(_properties(entry))
            del item.stash[_ATTEMPT]
        return report

    def _attempt(self, item: pytest.Item) -> _Attempt:
        """The test's current attempt, with every check that it has made so far."""
        if _ATTEMPT not in item.stash:
            one = self._overviews[item.stash[stash.TARGET]]
            entry = Entry(nodeid=plain_nodeid(item), outcome="interrupted", **vars(one))
            item.stash[_ATTEMPT] = _Attempt(entry)
        attempt = item.stash[_ATTEMPT]
        for evidence in item.stash.get(stash.EVIDENCE, [])[len(attempt.entry.checks) :]:
            add_check(attempt.entry, evidence)
        return attempt

    def _gate(self, entry: Entry) -> None:
        if self._baseline is None:
            return
        entry.gate = gate = judge(entry, self._baseline)
        if gate and gate.fails and not self._choices.update_baseline:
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
        entry, causes = item.stash[_ATTEMPT].entry, _causes(error)
        for index, evidence in enumerate(item.stash.get(stash.EVIDENCE, [])):
            if not any(evidence.error is cause for cause in causes):
                continue
            from ..report.bundle import write_bundle

            name = bundle_name(entry, index + 1)
            try:
                if not write_bundle(evidence, folder / name):
                    continue
            except (OSError, HarnessError) as trouble:
                _add_note(report, f"No failure bundle could be written: {trouble}")
            else:
                entry.checks[index].bundle = name
                words = ["et-hil", "replay", str(folder / name), *self._replay_options(evidence)]
                _add_note(report, f"Repeat it without the model's code:\n{shlex.join(words)}")

    def _replay_options(self, evidence: "Evidence") -> Iterator[str]:
        """What the bundle does not record about the bench."""
        choices, device = self._choices, evidence.device
        if evidence.failed_on not in (None, device):
            return
        for given in choices.targets:
            if given not in shipped_targets() and load_target(given) == device.target:
                yield from (f"--target={given}", f"--hil-runtime={device.runtime.name}")
        if choices.launcher:
            yield f"--hil-launcher={choices.launcher}"
        for flag, path in (("--hil-boards", choices.boards), ("--hil-fvp", choices.fvp)):
            if path:
                yield f"{flag}={path}"
        yield from (f"--executorch-sdk={sdk}" for sdk in choices.sdks)


def _causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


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
