"""What became of a case: what ran where, and what was found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ..device.device import CustomKernels, DeviceInfo
from ..device.launcher import JobResult
from ..device.session import Execution
from ..errors import CannotRun, fault_of
from ..fault import Fault, Kind
from ..on_chip.figures import OnChip
from ..pte.values import Samples
from ..rules.audit import FloatOp, find_float_ops
from ..rules.kernels.table import Finding
from .accuracy.score import Score
from .case import Case
from .compare import Comparison
from .lockstep import Inspection
from .sensitivity import Sensitivity


@dataclass(frozen=True)
class DeviceRun:
    where: DeviceInfo
    job: JobResult | None = None  # None if no firmware was launched.
    execution: Execution | None = None  # None if the runner did not finish.
    outputs: Samples | None = None  # Those of the case, as real numbers.
    comparisons: Sequence[Comparison] = ()
    findings: Sequence[Finding] = ()  # Of the rules that this run's values decide.


@dataclass(frozen=True)
class Drift:
    """Outputs that are more than a step off, and yet right."""

    steps: float | None  # None if no output with a step is off.
    lowering: Inspection
    device: Inspection | None  # None if no device ran the program.
    sqnr_db: tuple[float, float] | None  # Against the float model: its own, and the reference's.


@dataclass(frozen=True)
class Verdict:
    where: DeviceInfo  # The target's.
    case: Case | None = None  # None if the model did not get that far.
    stages: Sequence[str] = ()  # Those that were begun.
    runs: Sequence[DeviceRun] = ()
    warnings: Sequence[str] = ()
    faults: Sequence[Fault] = ()  # Of the first stage that failed.
    error: BaseException | None = None  # Why it could not be judged, or what the caller raised.
    sqnr_db: float | None = None  # The lowest of the outputs', quantized against float.
    # With the reference, if no device could run the program. Or why the lowered graph cannot run.
    lowered: Sequence[Comparison] | str = ()
    drift: Drift | None = None
    inspection: Inspection | None = None  # Of the instructions on a device whose outputs failed.
    score: Score | None = None  # Of a data set whose outputs were all found to be right.
    custom: CustomKernels = field(default_factory=CustomKernels)
    on_chip: OnChip | None = None  # None on the host.
    sensitivity: Sequence[Sensitivity] = ()  # If quantization did too much damage.
    ways_to_int8: Mapping[int, str] = field(default_factory=dict)  # By instruction. Each was tried.
    name: str | None = None  # What the test calls it.

    def failing(self, *faults: Fault) -> Self:
        return replace(self, faults=faults)

    def warning(self, *messages: str) -> Self:
        return replace(self, warnings=[*self.warnings, *messages])

    @property
    def passed(self) -> bool:
        return not self.faults and self.error is None

    @property
    def is_refuted(self) -> bool:
        """A check that could not be run has not passed, and is not refuted either."""
        return not (self.passed or isinstance(self.error, CannotRun))

    @property
    def fault(self) -> Fault | None:
        return self.faults[0] if self.faults else fault_of(self.error)

    @property
    def has_wrong_outputs(self) -> bool:
        stages = ("quantize", "audit", "lower", "device")
        return any(one.stage in stages for one in self.faults) and not self.breaks_a_rule

    @property
    def breaks_a_rule(self) -> bool:
        """All that ran was right, and the real kernels would not be."""
        return any(one.kind is Kind.BROKEN_RULE for one in self.faults)

    @cached_property
    def float_ops(self) -> list[FloatOp]:
        case = self.case
        found = find_float_ops(case.program, case.method) if case and case.is_quantized else []
        return [one.with_way_out(self.ways_to_int8.get(one.site.instruction or 0)) for one in found]

    @property
    def kernels_to_repeat(self) -> Sequence[Path]:
        """With those that were given and failed to build."""
        return self.custom.linked or (self.case.kernels if self.case else ())

    @property
    def on_target(self) -> DeviceRun | None:
        return next((run for run in self.runs if run.where == self.where), None)

    @property
    def cross_check(self) -> DeviceRun | None:
        return next((run for run in self.runs if run.where != self.where), None)

    @property
    def deciding_run(self) -> DeviceRun | None:
        """The target's, unless only a later device failed."""
        is_right = self.passed or self.score or self.breaks_a_rule
        return self.on_target if is_right or not self.runs else self.runs[-1]

    @property
    def comparisons(self) -> Sequence[Comparison]:
        runs = (run for run in (self.deciding_run, self.on_target) if run and run.comparisons)
        lowered = () if isinstance(self.lowered, str) else self.lowered
        return next((run.comparisons for run in runs), lowered)
