"""Runs where the tests run: gathers what each test finds, and holds it against the baseline."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

import pytest

from ..api import Harness, Question
from ..config.settings import PytestSettings
from ..device.device import DeviceInfo
from ..errors import ConfigError
from ..report.checks import add_check
from ..report.gate import judge
from ..report.stored.baseline import Baseline
from ..report.stored.schema import GATE_STAGE, Entry, Recorded
from ..report.summary import measured
from ..report.terminal import render_gate_failure
from ..verify.verdict import Verdict
from .markers import ExpectedFailure

TARGET = pytest.StashKey[str]()
THRESHOLDS = pytest.StashKey[dict[str, str]]()
EXPECTED = pytest.StashKey[ExpectedFailure | None]()
REFUSAL = pytest.StashKey[BaseException | None]()  # Of --hil-strict, in this phase.


@dataclass
class Attempt:
    """One run of one test, from its set-up to its teardown."""

    entry: Entry
    failed: dict[int, Verdict] = field(default_factory=dict)  # By position among the checks.
    questions: list[tuple[BaseException, Harness, Question]] = field(default_factory=list)
    is_passing: bool = False

    def add_verdict(self, verdict: Verdict) -> None:
        if verdict.error:
            self.failed[len(self.entry.checks)] = verdict
        add_check(self.entry, verdict)

    def add_metric(self, name: str, recorded: Recorded) -> None:
        if name in self.entry.recorded:
            raise ConfigError(f"'{name}' is recorded twice: give each value its own name")
        self.entry.recorded[name] = recorded


_ATTEMPT = pytest.StashKey[Attempt]()


def plain_nodeid(item: pytest.Item) -> str:
    """Without the group that xdist's loadgroup appends, so that a baseline serves both ways."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


class Recorder:
    def __init__(
        self, settings: PytestSettings, infos: Sequence[DeviceInfo], baseline: Baseline | None
    ) -> None:
        self._settings, self._baseline = settings, baseline
        self._infos = {one.target: one for one in infos}

    def attempt(self, item: pytest.Item) -> Attempt | None:
        """None for a test that has no target."""
        if _ATTEMPT not in item.stash and TARGET in item.stash:
            info = self._infos[item.stash[TARGET]]
            entry = Entry(nodeid=plain_nodeid(item), outcome="interrupted", **vars(info))
            entry.thresholds = item.stash.get(THRESHOLDS, {})
            item.stash[_ATTEMPT] = Attempt(entry)
        return item.stash.get(_ATTEMPT, None)

    def forget(self, item: pytest.Item) -> None:
        """Items live as long as the run, and a rerun starts afresh."""
        del item.stash[_ATTEMPT]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        if attempt := self.attempt(item):
            if attempt.entry.checks or attempt.entry.recorded:
                self.gate(attempt.entry, more_may_follow="hil" in getattr(item, "fixturenames", ()))
            attempt.is_passing = True
        return result

    def gate(self, entry: Entry, more_may_follow: bool = False) -> None:
        if self._baseline is None:
            return
        entry.gate = gate = judge(entry, self._baseline, more_may_follow, self._settings.strict)
        if gate and gate.fails and not self._settings.update_baseline:
            entry.stage = entry.stage or GATE_STAGE
            pytest.fail(render_gate_failure(entry, gate), pytrace=False)


def junit_properties(entry: Entry) -> Iterator[tuple[str, object]]:
    """A second check's metrics are hil.2.cost and so on."""
    for name in ("target", "launcher", "runtime", "toolchain", "stage", "checked", "board"):
        if (value := getattr(entry, name)) is not None:
            yield f"hil.{name}", value
    for number, check in enumerate(entry.checks, 1):
        prefix = "hil" if number == 1 else f"hil.{number}"
        yield from ((f"{prefix}.{name}", value) for name, value in measured(check).items())
    yield from ((f"hil.recorded.{name}", one.value) for name, one in entry.recorded.items())
