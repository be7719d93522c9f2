"""The seam to ExecuTorch's own testers: all that --hil-upstream patches, and nothing else."""

import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from unittest.mock import patch

from ...errors import ConfigError
from ...versions import installed
from ..graph.phases import quiet

_BACKENDS = "executorch.backends"
_SERIALIZE = f"{_BACKENDS}.arm.test.tester.serialize"
_COMPARED = ("reference_output", "stage_output", "quantization_scale", "atol", "rtol", "qtol")


class DeviceSteps(Protocol):
    def run(self, manager: Any, inputs: Any, cpu: str | None, npu: str | None) -> Any:
        """The outputs of an ExecutorchProgramManager's program, for that core or else that NPU."""

    def compared(self, arguments: dict[str, Any], failure: AssertionError | None) -> None:
        """Hears of each comparison of the testers', whatever gave its outputs. It may raise."""


@contextmanager
def testers_on(steps: DeviceSteps) -> Iterator[None]:
    stage = _find(_SERIALIZE, "Serialize", "compile_spec", "build_dir_suffix")
    run_on_fvp = _find(_SERIALIZE, "Serialize.run_artifact", "inputs")
    ethos_u = _find(f"{_BACKENDS}.arm.ethosu", "EthosUCompileSpec", "target")
    cortex_m = _find(f"{_BACKENDS}.cortex_m.test.tester", "CortexMSerialize", "target_config")
    tester = _find(f"{_BACKENDS}.test.harness.tester", "Tester")
    compare = _find(f"{_BACKENDS}.test.harness.tester", "Tester._compare_outputs", *_COMPARED)

    def run_artifact(self: Any, inputs: Any) -> Any:
        manager, spec = (
            _attribute(self, a) for a in ("executorch_program_manager", "compile_spec")
        )
        if isinstance(self, cortex_m):  # Its compile spec is a placeholder.
            return steps.run(
                manager, inputs, _attribute(self, "build_dir_suffix").lstrip("_"), None
            )
        if isinstance(spec, ethos_u):
            return steps.run(manager, inputs, None, _attribute(spec, "target"))
        return run_on_fvp(self, inputs)

    def compare_outputs(*args: Any, **kwargs: Any) -> None:
        bound = inspect.signature(compare).bind(*args, **kwargs)
        bound.apply_defaults()
        try:
            compare(*args, **kwargs)
        except AssertionError as failure:
            steps.compared(bound.arguments, failure)
            raise
        steps.compared(bound.arguments, None)

    with (
        patch.object(stage, "run_artifact", run_artifact),
        patch.object(tester, "_compare_outputs", staticmethod(compare_outputs)),
    ):
        yield


def register_shared_flow() -> Callable[[], Any]:
    """The shared suite has a Cortex-M flow only if an FVP is on the path. Gives how to undo it."""
    registry = f"{_BACKENDS}.test.suite.flow"
    _find(registry, "_load_cortex_m")
    flow = _find(f"{_BACKENDS}.test.suite.flows.cortex_m", "CORTEX_M_TEST_FLOW")
    patcher = patch(f"{registry}._load_cortex_m", lambda: [flow])
    patcher.start()
    return patcher.stop


def _find(module: str, path: str, *parameters: str) -> Any:
    try:
        with quiet():
            found: Any = importlib.import_module(module)
    except ImportError as error:
        raise _moved(f"{module} cannot be imported ({error})") from error
    for name in path.split("."):
        found = _attribute(found, name)
    if lost := [name for name in parameters if name not in inspect.signature(found).parameters]:
        raise _moved(f"{module}.{path} no longer takes {', '.join(lost)}")
    return found


def _attribute(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise _moved(f"{getattr(owner, '__name__', type(owner).__name__)} has no {name}")
    return getattr(owner, name)


def _moved(what: str) -> ConfigError:
    return ConfigError(
        f"--hil-upstream does not fit the testers of executorch {installed('executorch')}: {what}. "
        "Upgrade pytest-executorch, or adapt its frontend/testers/patches.py."
    )
