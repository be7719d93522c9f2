"""One thing that a stage found wrong, or found out about the cause."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import Stage
from .compare import Comparison


@dataclass(frozen=True)
class Finding:
    stage: Stage
    cause: str | None = None
    instruction: int | None = None  # In the method, if one is to blame.
    operator: str | None = None  # In the lowered graph, if one is to blame.
    origin: str | None = None  # The user's module and line.
    comparison: Comparison | None = None  # The output or result that is off, and by how much.
    hint: str | None = None
    sample: int | None = None  # On which an instruction or an operator was found to be wrong.


@dataclass(frozen=True)
class Inspection:
    """What came of judging operators one at a time."""

    fault: Finding | None = None
    judged: int = 0
    unjudged: tuple[str, ...] = ()  # What could not be, in words.
    # By instruction on a device: the largest error of its results, and whether that is in steps.
    errors: Mapping[int, tuple[float, bool]] = field(default_factory=dict)
    where: str | None = None  # That device.
