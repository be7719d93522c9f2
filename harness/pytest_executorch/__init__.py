"""Hardware-in-the-loop tests for ExecuTorch on Arm Cortex-M."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import Harness as Harness
    from .device.boards.flashers.base import Flasher as Flasher
    from .device.launcher import Connection as Connection
    from .device.launcher import Launcher as Launcher
    from .device.semihosting import ProcessConnection as ProcessConnection
    from .errors import *  # noqa: F403
    from .frontend.compiler.flows import *  # noqa: F403
    from .frontend.graph.structure import Inputs as Inputs
    from .frontend.model.passes import changes_function as changes_function
    from .frontend.shrinking.reproducer import Reproducer as Reproducer
    from .measure.layers import Layer as Layer
    from .program import Program as Program
    from .result import Result as Result
    from .verify.accuracy.score import Score as Score
    from .verify.sensitivity import Sensitivity as Sensitivity

# Imported on first use, since pytest loads this package for every run and some need torch.
_EXPORTS = {
    "api": ("Harness",),
    "device.boards.flashers.base": ("Flasher",),
    "device.semihosting": ("ProcessConnection",),
    "device.launcher": ("Connection", "Launcher"),
    "errors": (
        *("BenchError", "BuildError", "CannotRun", "CheckFailed", "CompileError", "ConfigError"),
        *("FirmwareError", "HarnessError", "WeakCheckWarning"),
    ),
    "frontend.compiler.flows": ("CortexMFlow", "EthosUFlow", "Flow", "PortableFlow"),
    "frontend.model.passes": ("changes_function",),
    "frontend.shrinking.reproducer": ("Reproducer",),
    "frontend.graph.structure": ("Inputs",),
    "program": ("Program",),
    "result": ("Result",),
    "measure.layers": ("Layer",),
    "verify.accuracy.score": ("Score",),
    "verify.sensitivity": ("Sensitivity",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
if not TYPE_CHECKING:  # A type checker cannot follow this, and goes by the imports above.
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
