"""Everything that one check or run found out, whether it passed or not."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..device.device import Device, Execution
from ..device.launcher import Delivery
from ..pte.audit import FloatOp
from ..pte.program import Program
from ..pte.values import Leaf
from .compare import Comparison, Output
from .options import Tolerance


@dataclass
class Evidence:
    """Filled in stage by stage, so what a failure did not reach keeps its default."""

    device: Device
    program: Program | None = None
    method: str = "forward"
    float_ops: list[FloatOp] = field(default_factory=list)
    sqnr_db: float | None = None  # The lowest of the outputs', quantized against float.
    tolerance: Tolerance = field(default_factory=Tolerance)
    outputs: list[Output] = field(default_factory=list)
    samples: list[list[Leaf]] = field(default_factory=list)
    expected: list[list[Leaf]] | None = None  # None for a run, which checks nothing.
    actual: list[list[Leaf]] | None = None
    execution: Execution | None = None  # On the device.
    comparisons: list[Comparison] = field(default_factory=list)  # Those that decided.
    host_checked: bool = False  # Whether ExecuTorch's own kernels also ran it, on the host.
    failed_on: Device | None = None  # The device, or the host if only that one failed.
    last_delivery: Delivery | None = None  # From that device, even if its runner failed.
    error: BaseException | None = None
    graphs: Callable[[], dict[str, str]] = dict  # As text, by name. Costly.
