"""What `verify` asks of anything that runs programs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..protocol.load import Load
from ..pte.method import Method
from ..pte.program import Program
from ..pte.values import Samples
from .launcher import JobResult
from .session import Execution
from .trace import Trace


@dataclass(frozen=True)
class DeviceInfo:
    """What runs a target's tests, in words."""

    target: str
    cpu: str
    launcher: str
    launcher_description: str
    runtime: str
    runtime_description: str
    toolchain: str = "none"
    firmware: str = ""
    libraries: str = ""

    def __str__(self) -> str:
        return f"{self.target} ({self.launcher}, {self.runtime} runtime)"


@dataclass(frozen=True)
class CustomKernels:
    """The user's own kernels that a program calls."""

    files: Mapping[str, Path] = field(default_factory=dict)  # By operator.
    linked: Sequence[Path] = ()  # All that is linked for them.
    description: str = ""  # Of all that the given files register.


class LoadedProgram(Protocol):
    last_result: JobResult | None  # Even if the run failed. None where no firmware is involved.

    def run(self, samples: Samples, methods: Sequence[Method]) -> Execution:
        """Runs the samples in order on one load, each with its method."""

    def traces(
        self, numbers: Sequence[int], watched: Collection[int] = (), only: Collection[int] = ()
    ) -> Iterator[Trace]:
        """Repeats these samples of the last run, one instruction at a time.

        `watched` values are read after every instruction. `only` these instructions are read.
        """


class Device(Protocol):
    info: DeviceInfo

    def obstacle(self, load: Load) -> str | None:
        """Why the methods' delegates cannot run here, if they cannot."""

    def custom_kernels(self, program: Program, given: Sequence[Path]) -> CustomKernels:
        """Among the given files and the target's own, even if it cannot link them."""

    def open(
        self, load: Load, kernels: Sequence[Path]
    ) -> AbstractContextManager[LoadedProgram]: ...
