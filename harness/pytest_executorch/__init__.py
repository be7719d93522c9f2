"""Hardware-in-the-loop tests for ExecuTorch on Arm Cortex-M."""

import importlib
from typing import TYPE_CHECKING

from .errors import (
    BenchError,
    BuildError,
    CannotRun,
    CheckFailed,
    CompileError,
    ConfigError,
    FirmwareError,
    HarnessError,
    WeakCheckWarning,
)

if TYPE_CHECKING:
    from .api import Harness
    from .frontend.flows import CortexMFlow, EthosUFlow, Flow, PortableFlow
    from .frontend.inputs import Inputs
    from .pte.program import Program
    from .results import Result

__all__ = [
    "BenchError",
    "BuildError",
    "CannotRun",
    "CheckFailed",
    "CompileError",
    "ConfigError",
    "CortexMFlow",
    "EthosUFlow",
    "FirmwareError",
    "Flow",
    "Harness",
    "HarnessError",
    "Inputs",
    "PortableFlow",
    "Program",
    "Result",
    "WeakCheckWarning",
]

# Imported on first use, since pytest loads this package for every run and most need torch.
_HOMES = {
    **dict.fromkeys(("CortexMFlow", "EthosUFlow", "Flow", "PortableFlow"), "frontend.flows"),
    "Harness": "api",
    "Inputs": "frontend.inputs",
    "Program": "pte.program",
    "Result": "results",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
