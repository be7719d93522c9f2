"""What report.json holds. A released format: add fields with defaults, and rename none."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field, model_validator

from ...device.boards.events import BoardEvent
from ...measure.kernels import KernelOwner
from ...measure.layers import Layer
from ...measure.table import Metrics
from ...pte.lifetimes import Lifetime
from ...pte.program import Rewrite
from ...text import printable
from ...verify.accuracy.score import Score
from ...verify.sensitivity import Sensitivity
from ..support import Support
from ..thresholds import GatedText, ThresholdText
from . import migrations

FORMAT = 1
GATE_STAGE = "baseline"
BUNDLE_PATTERN = r"^bundles/[A-Za-z0-9_-]+-[0-9a-f]{12}\.zip$"

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed", "interrupted"]
Kind = Literal["check", "run"]
GateStatus = Literal["regressed", "unlike", "new", "improved", "held"]


class Part(BaseModel):
    """Unknown keys are ignored, since a later release may add some to the same format."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


class Bench(NamedTuple):
    target: str
    launcher: str
    runtime: str

    def __str__(self) -> str:
        return f"{self.target} ({self.launcher}, {self.runtime})"


class FloatOperator(Part):
    operator: str
    origin: str | None = None
    reason: str | None = None

    @property
    def place(self) -> str:
        return f"{self.operator} from {self.origin}" if self.origin else self.operator

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.reason else self.place


class Mismatch(Part):
    """One output of one sample that is outside the tolerance."""

    output: str
    sample: int
    shape: list[int]
    off: int
    problem: str | None = None
    error_map: list[list[float]] = []
    channels: list[int] = []  # The first in each row of the map, counted on through the batch.


class Check(Part):
    """One call of hil.check, hil.evaluate or hil.run."""

    kind: Kind
    name: str | None = None
    launcher: str | None = None  # The test's is that of its first check.
    outcome: Literal["passed", "failed", "skipped"]
    stage: str | None = None
    flow: str | None = None
    cross_check: Literal["passed", "failed"] | None = None
    drift: str | None = None  # Of a check that passed although it is beyond one step.
    warnings: list[str] = []  # Why it is weak.
    operators: list[str] = []  # Of the whole program, primitive ones aside.
    ran_to_end: bool = False  # On the target.
    calls: dict[str, int] = {}
    shapes: str | None = None  # A digest of the program's operators and their tensors' shapes.
    program: str | None = None  # The SHA-256 of the .pte.
    application: str | None = None  # A digest of the user's firmware, if it ran in that.
    why_no_cost: str | None = None
    kernels: dict[str, KernelOwner] = {}  # Empty if the program did not run to its end.
    board: str | None = None
    flashed: bool | None = None
    metrics: Metrics = Field(default_factory=Metrics)
    score: Score | None = None
    float_operators: list[FloatOperator] = []
    mismatches: list[Mismatch] = []
    rewrites: list[Rewrite] = []
    kept_float: dict[str, int] = {}  # Instructions on the chip, by module.
    sensitivity: list[Sensitivity] = []  # Worst first, if quantization did too much damage.
    sqnr_over_time: list[tuple[int, float]] = []  # With feedback: calls, and each one's SQNR.
    layers: list[Layer] = []
    layer_errors_on: str | None = None  # Where their errors were measured, if they were.
    memory_plan: list[Lifetime] = []  # Of the first method.
    bundle: str | None = Field(
        default=None, pattern=BUNDLE_PATTERN
    )  # Relative to the report's folder.

    @property
    def figures(self) -> dict[str, Any]:
        """Its metrics and its score, by the names that they have in a baseline."""
        score = self.score
        parts = ("metric", "samples", "float", "quantized", "device")
        return vars(self.metrics) | {f"score_{one}": score and getattr(score, one) for one in parts}


class Recorded(Part):
    """One call of hil.record."""

    value: int | float
    better: Literal["lower", "higher"]
    threshold: ThresholdText


class Change(Part):
    """A metric that moved. It is `unlike` if only one side measured it."""

    check: int  # Counted from 1. It is 0 for a recorded metric.
    metric: str
    old: int | float | None
    new: int | float | None
    unit: str
    threshold: str
    verdict: Literal["regressed", "unlike", "improved", "held"]
    operators: list[str] = []


class Gate(Part):
    status: GateStatus
    changes: list[Change] = []
    notes: list[str] = []
    not_compared: list[str] = []  # Metrics of another release's firmware, or of another compiler's.

    @property
    def fails(self) -> bool:
        return self.status in ("regressed", "unlike")


class Entry(Part):
    """One test on one target."""

    nodeid: str
    target: str
    launcher: str
    runtime: str
    launcher_description: str = ""
    runtime_description: str = ""
    toolchain: str = ""
    firmware: str = ""  # Empty in a report from before it was recorded.
    libraries: str = ""  # A digest of ExecuTorch's Cortex-M libraries, if it ran on those.
    outcome: Outcome
    stage: str | None = None
    message: str | None = None
    checks: list[Check] = []
    operator_support: dict[str, Support] = {}  # By operator of the model, for --hil-upstream.
    recorded: dict[str, Recorded] = {}
    thresholds: dict[str, GatedText] = {}  # Those of its own marker.
    gate: Gate | None = None

    _migrated = model_validator(mode="before")(migrations.report_entry)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def checked(self) -> bool:
        return any(check.kind == "check" and check.ran_to_end for check in self.checks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def operators(self) -> list[str]:
        return sorted({name for check in self.checks for name in check.operators})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def board(self) -> str | None:
        return next((check.board for check in reversed(self.checks) if check.board), None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flashed(self) -> bool | None:
        return max((one.flashed for one in self.checks if one.flashed is not None), default=None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metrics(self) -> Metrics:
        """Those of the first check, or else of the first run."""
        ordered = sorted(self.checks, key=lambda check: check.kind != "check")
        return ordered[0].metrics if ordered else Metrics()

    @property
    def bench(self) -> Bench:
        return Bench(self.target, self.launcher, self.runtime)

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("failed", "error")


class BaselineUse(Part):
    name: str
    updated: bool = False
    vanished: list[str] = []
    dropped: bool = False  # Whether the update removed the vanished tests.
    uncompared: list[str] = []  # Why the gate compared nothing, which fails the run.


class Revision(Part):
    commit: str
    committed_at: int  # In seconds since 1970.
    is_clean: bool  # Whether the tracked files were as committed.

    def __str__(self) -> str:
        return self.commit[:10] + ("" if self.is_clean else ", with changes")


class Report(Part):
    format: int = FORMAT
    complete: bool = True
    versions: dict[str, str] = {}
    source: Revision | None = None
    started_at: float | None = None
    baseline: BaselineUse | None = None
    boards_set_aside: dict[str, str] = {}
    board_events: list[BoardEvent] = []
    unused: list[str] = []  # What was given for the run, and served no target.
    skipped_at_collection: list[str] = []  # Files and folders, whose tests are therefore absent.
    tests: list[Entry]


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"at {printable('.'.join(map(str, problem['loc'])))}: {problem['msg']}"


def in_order(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (entry.nodeid, entry.bench))
