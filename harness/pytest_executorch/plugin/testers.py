"""--hil-upstream: the device steps of ExecuTorch's own tests run on the chosen targets."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack

import pytest

from ..config.settings import PytestSettings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.station import Station
from ..errors import CheckFailed, CompileError, HarnessError, causes_of
from ..fault import Kind
from ..report.support import Support, worst
from ..verify.verdict import Verdict
from ..versions import executorch_series
from .recording import TARGET, Recorder
from .strict import refuse, skip, skip_or_refuse

_DEFAULT_CPU = "cortex-m55"
_NO_FVP = "Did not find Corstone"
# The shared suite's flows that run on a device, with their core and NPU.
_SHARED_FLOWS = {
    "cortex_m": (_DEFAULT_CPU, None),
    "arm_ethos_u55": (None, "ethos-u55-128"),
    "arm_ethos_u85": (None, "ethos-u85-128"),
}
_SHARED_SKIP = "Test failed for reasons other than backend failure. Error: "


def before_conftests(config: pytest.Config) -> None:
    """The shared suite lists its flows as its conftest.py is imported."""
    executorch_series()
    from ..frontend.testers.patches import register_shared_flow

    config.add_cleanup(register_shared_flow())


def with_targets_for_cores(config: pytest.Config, names: Sequence[str]) -> list[str]:
    """Adds a simulated target for each --cortex-m-target that no chosen one has."""
    cores = config.getoption("--cortex-m-target", None) or ([] if names else [_DEFAULT_CPU])
    chosen = {load_target(name).cpu for name in names}
    simulated = [target for target in map(load_target, shipped_targets()) if target.qemu]
    added = [
        next((target.name for target in simulated if target.cpu == core), None)
        for core in dict.fromkeys(cores)
        if core not in chosen
    ]
    if not names and not any(added):
        raise pytest.UsageError(f"no shipped target is a {cores[0]}: give yours with --target")
    return [*names, *filter(None, added)]


class TestersPlugin:
    def __init__(
        self,
        config: pytest.Config,
        settings: PytestSettings,
        stations: Sequence[Station],
        recorder: Recorder,
    ) -> None:
        from ..frontend.testers.patches import testers_on
        from ..frontend.testers.runs import TesterRuns

        self._settings, self._stations, self._recorder = settings, stations, recorder
        self._item: pytest.Item | None = None
        self._runs = TesterRuns(self._choose, self._observe)
        patches = ExitStack()
        patches.enter_context(testers_on(self._runs))
        config.add_cleanup(patches.close)

    @pytest.hookimpl(tryfirst=True)  # Which prints it last.
    def pytest_report_header(self) -> str:
        return "hil: ExecuTorch's testers use the first target with their core, and no cross-check"

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """A test that no FVP can run here is skipped with the reason, and otherwise must pass."""
        for node in {node for item in items for node in item.listchain()}:
            node.own_markers[:] = [
                mark for mark in node.own_markers if _NO_FVP not in str(mark.kwargs.get("reason"))
            ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        from ..frontend.inputs.randomness import seeded

        self._item = item
        try:
            with seeded(self._settings.seed):  # The shared suite would draw a seed of its own.
                return (yield)
        finally:
            self._item = None

    # Innermost, so that the gate sees the last run's verdict.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        flow = getattr(getattr(item, "callspec", None), "params", {}).get("test_runner")
        hardware = _SHARED_FLOWS.get(getattr(flow, "name", ""))
        if hardware:
            self._choose(*hardware)
        try:
            result = yield
        except pytest.skip.Exception as skipped:
            if hardware and skipped.msg == f"{_SHARED_SKIP}None":
                skip("the suite leaves out what ExecuTorch's portable kernels cannot run")
            raise
        except RuntimeError as error:
            if plainer := _plainer(item, error, hardware is not None):
                raise plainer from None
            raise
        finally:
            self._runs.finish()
        if hardware and (attempt := self._recorder.attempt(item)) and not attempt.entry.checks:
            skip("nothing was delegated, so the suite ran nothing")
        return result

    def _choose(self, cpu: str | None, npu: str | None) -> Station:
        item = self._item
        assert item, "a tester ran outside a test"
        suited = (one for one in self._stations if _suits(one.target, cpu, npu))
        station = next(suited, None)
        if station is None:
            remedy = f"--cortex-m-target={cpu}, or a --target" if cpu else "a --target"
            reason = f"not run, since no chosen target has {cpu or npu}: give {remedy} that has it"
            if self._settings.strict:
                refuse(item, reason)
            skip(reason)
        item.stash.setdefault(TARGET, station.target.name)
        return station

    def _observe(self, verdict: Verdict, support: dict[str, Support]) -> None:
        item = self._item
        assert item
        attempt = self._recorder.attempt(item)
        assert attempt
        attempt.add_verdict(verdict)
        earlier = attempt.entry.operator_support if verdict.passed else {}
        attempt.entry.operator_support = worst([earlier, support])
        skip_or_refuse(item, verdict, self._settings)


def _plainer(item: pytest.Item, error: RuntimeError, is_shared: bool) -> BaseException | None:
    """The shared suite says only "Test failure.", whatever the cause."""
    from ..frontend.graph.phases import summarize

    if any(mark.kwargs.get("raises") for mark in item.iter_markers("xfail")):
        return None
    causes = causes_of(error)
    for cause in causes:
        if isinstance(cause, CheckFailed | HarnessError):
            return cause.with_traceback(None)
    if is_shared and len(causes) > 1:
        reasons = list(dict.fromkeys(map(summarize, (causes[-1], causes[1]))))
        text = "\n  cause: ".join(["ExecuTorch's tester failed before the device", *reasons])
        return CompileError(text, Kind.RAISED, cause=reasons[0].partition("\n")[0])
    return None


def _suits(target: Target, cpu: str | None, npu: str | None) -> bool:
    return target.cpu == cpu if cpu else bool(target.npu and target.npu.accelerator == npu)
