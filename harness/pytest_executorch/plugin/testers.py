"""--hil-upstream: the device steps of ExecuTorch's own tests run on the chosen targets."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from typing import NoReturn

import pytest

from ..config.settings import PytestSettings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.device import Device
from ..errors import CannotRun, CheckFailed, CompileError, HarnessError, causes_of
from ..report.support import Support, worst
from ..verify.verdict import Verdict
from ..versions import executorch_series
from .markers import MISSPELT
from .recording import SUPPORT, TARGET, VERDICTS
from .strict import Strictness, refuse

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
    try:
        executorch_series()
        from ..frontend.testers.patches import register_shared_flow

        config.add_cleanup(register_shared_flow())
    except HarnessError as error:
        raise pytest.UsageError(str(error)) from None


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


class UpstreamPlugin:
    def __init__(
        self,
        config: pytest.Config,
        settings: PytestSettings,
        devices: Sequence[Device],
        strictness: Strictness | None,
    ) -> None:
        from ..frontend.testers.patches import testers_on
        from ..frontend.testers.runs import TesterRuns

        self._seed, self._devices, self._strictness = settings.seed, devices, strictness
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
            with seeded(self._seed):  # The shared suite would draw a seed of its own.
                return (yield)
        finally:
            self._item = None
            item.stash.get(VERDICTS, []).clear()  # Items live as long as the run.

    # Innermost, so that the gate sees the last run's verdict.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        flow = getattr(getattr(item, "callspec", None), "params", {}).get("test_runner")
        hardware = _SHARED_FLOWS.get(getattr(flow, "name", ""))
        if hardware:
            self._choose(*hardware)
        try:
            result = yield
        except pytest.skip.Exception as skip:
            if hardware and skip.msg == f"{_SHARED_SKIP}None":
                _skip("the suite leaves out what ExecuTorch's portable kernels cannot run")
            raise
        except RuntimeError as error:
            if plainer := _plainer(item, error, hardware is not None):
                raise plainer from None
            raise
        finally:
            self._runs.finish()
        if hardware and not item.stash[VERDICTS]:
            _skip("nothing was delegated, so the suite ran nothing")
        return result

    def _choose(self, cpu: str | None, npu: str | None) -> Device:
        item = self._item
        assert item, "a tester ran outside a test"
        suited = (device for device in self._devices if _suits(device.target, cpu, npu))
        device = next(suited, None)
        item.stash.setdefault(VERDICTS, [])
        item.stash.setdefault(MISSPELT, [])
        if device is None:
            remedy = f"--cortex-m-target={cpu}, or a --target" if cpu else "a --target"
            reason = f"not run, since no chosen target has {cpu or npu}: give {remedy} that has it"
            if self._strictness:
                refuse(item, reason)
            _skip(reason)
        item.stash.setdefault(TARGET, device.target.name)
        return device

    def _observe(self, verdict: Verdict, support: dict[str, Support]) -> None:
        item = self._item
        assert item
        item.stash[VERDICTS].append(verdict)
        earlier = item.stash.get(SUPPORT, {}) if verdict.passed else {}
        item.stash[SUPPORT] = worst([earlier, support])
        if self._strictness:
            self._strictness.judge(item, verdict)
        if isinstance(verdict.error, CannotRun):
            _skip(str(verdict.error))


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
        reasons = dict.fromkeys(map(summarize, (causes[1], causes[-1])))
        lines = [f"  cause: {reason}" for reason in reversed(reasons)]
        return CompileError("\n".join(["ExecuTorch's tester failed before the device", *lines]))
    return None


def _suits(target: Target, cpu: str | None, npu: str | None) -> bool:
    return target.cpu == cpu if cpu else bool(target.npu and target.npu.accelerator == npu)


def _skip(reason: str) -> NoReturn:
    raise pytest.skip.Exception(reason, _use_item_location=True) from None
