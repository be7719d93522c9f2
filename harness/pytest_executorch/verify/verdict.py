"""What became of a case: what ran where, and what was found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..device.device import Overview
from ..device.launcher import JobResult
from ..device.session import Execution
from ..pte.values import Samples
from ..rules.audit import FloatOp
from .accuracy.score import Score
from .case import Case
from .compare import Comparison
from .finding import Finding, Inspection
from .stages.drift import Drift


@dataclass(frozen=True)
class DeviceRun:
    where: Overview
    job: JobResult | None = None  # None if nothing was launched.
    execution: Execution | None = None  # None if the runner did not finish.
    outputs: Samples | None = None  # Those that the model returns.
    comparisons: Sequence[Comparison] = ()


@dataclass(frozen=True)
class Hop:
    """The error that is added between two forms of the model."""

    source: str
    destination: str
    error: Sequence[Comparison] | str  # Or why it is not known.
    where: Overview | None = None


@dataclass(frozen=True)
class Verdict:
    where: Overview
    case: Case | None = None  # None if the model did not get that far.
    float_ops: Sequence[FloatOp] = ()
    sqnr_db: float | None = None  # The lowest of the outputs', quantized against float.
    lowered: Sequence[Comparison] = ()  # With the reference, if no device could run the program.
    on_target: DeviceRun | None = None
    on_host: DeviceRun | None = None  # The cross-check on ExecuTorch's kernels.
    warnings: Sequence[str] = ()
    findings: Sequence[Finding] = ()  # The first is the failure, and the rest explain it.
    drift: Drift | None = None  # Outputs beyond one step that were found to be right.
    hops: Sequence[Hop] = ()
    inspection: Inspection | None = None  # Of the instructions on a device whose outputs failed.
    error: BaseException | None = None  # Why the case could not be judged.
    score: Score | None = None  # Of a data set whose outputs were all found to be right.
    name: str | None = None  # What the test calls it.
    # The file that registers each of the program's operators that has a kernel of the user's.
    custom_kernels: Mapping[str, Path] = field(default_factory=dict)
    kernel_files: Sequence[Path] = ()  # All that is linked for them.

    @property
    def passed(self) -> bool:
        return not self.findings and self.error is None

    @property
    def kernels_to_repeat(self) -> Sequence[Path]:
        """With those that were given and failed to build."""
        return self.kernel_files or (self.case.kernels if self.case else ())

    @property
    def has_wrong_outputs(self) -> bool:
        return bool(self.findings) and self.score is None

    @property
    def deciding_run(self) -> DeviceRun | None:
        """The target's, unless only the cross-check failed."""
        return self.on_target if self.passed or self.score else self.on_host or self.on_target

    @property
    def comparisons(self) -> Sequence[Comparison]:
        runs = (run for run in (self.deciding_run, self.on_target) if run and run.comparisons)
        return next((run.comparisons for run in runs), self.lowered)
