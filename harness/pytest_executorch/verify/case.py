"""A case: a program, its inputs and whatever references exist. Every way in makes one."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

from ..device.trace import Trace
from ..errors import Stage
from ..pte.edges import has_quantized_operators
from ..pte.method import Instruction, Method
from ..pte.outputs import Output
from ..pte.program import Program
from ..pte.values import Array, HostValue, Sample, Samples
from .compare import Tolerance
from .finding import Finding, Inspection

# An instruction's results, from the values that the device held before it.
Recompute = Callable[[Method, Instruction, Mapping[int, HostValue]], list[Array]]
# For an integer or bool output's position: the float tensors that decide it, such as an argmax's
# operand, from the float and the quantized model. None if they are not known.
Scores = Callable[[int], tuple[Samples, Samples] | None]


class Graphs(Protocol):
    """What only the model behind a program can tell. It is asked only beyond one step."""

    def lowered_outputs(self) -> Samples | str:
        """For each of the case's samples, or why there are none."""

    def inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        """Gives each lowered operator the reference's own inputs, for these samples."""

    def following(self) -> AbstractContextManager[Callable[[Trace], Finding | None]]:
        """Gives each lowered operator the device's values, for one trace after another."""

    def dithered(self, numbers: Sequence[int]) -> tuple[Samples, list[Samples]]:
        """The float model's outputs, if any, and the quantized model's with other roundings."""

    def texts(self) -> dict[str, str]:
        """Each graph, by name."""


@dataclass(frozen=True)
class Case:
    program: Program
    samples: Samples  # They run in order, on one load of the method.
    outputs: Sequence[Output]  # The method's last outputs: those that the model returns.
    method_name: str = "forward"
    subject: Literal["model", "program", "tester"] | None = None  # None for a run or a replay.

    expected: Samples | None = None  # As real numbers, even where the program returns codes.
    # What gave them. Only a "quantized" one can be told to have drifted by rounding.
    reference: str = "expected"
    reference_name: str = "expected one"
    tolerance: Tolerance = field(default_factory=Tolerance)
    mismatch_stage: Stage = "device"  # A bundle may already know that the lowering is at fault.

    # For a quantized model. They cover the first samples: those that are not perturbations.
    float_outputs: Samples = ()
    float_inputs: Samples = ()  # The samples before they became codes, if they did.
    calibration: Samples | None = None  # None if the first sample served. Empty if it is unknown.
    min_sqnr_db: float | None = None  # None leaves quantization unjudged.
    scores: Scores | None = None
    frozen_state: Sequence[str] = ()  # Buffers that quantization made constants.
    faulty_pass: Sequence[Finding] = ()  # About a pass of the user's that changed the outputs.

    ops: Mapping[str, int] = field(default_factory=dict)
    allowed_float_ops: Collection[str] | None = None  # None allows any.

    numbers: Sequence[int] = ()  # What messages call the samples, if not 0, 1, 2 and so on.
    most_judged: int | None = None  # Of the samples that drift, the furthest off. None judges all.

    graphs: Graphs | None = None
    recompute: Recompute | None = None

    # Each sample's method, in a plain run of several. The first is `method_name`.
    calls: Sequence[str] = ()
    kernels: Sequence[Path] = ()  # The user's own, beside those of the target.

    @property
    def method(self) -> Method:
        return self.program.method(self.method_name)

    @property
    def methods(self) -> tuple[Method, ...]:
        """Those to load, in the order of their first calls."""
        return tuple(map(self.program.method, dict.fromkeys([self.method_name, *self.calls])))

    @property
    def sample_methods(self) -> list[Method]:
        return [*map(self.program.method, self.calls)] or [self.method] * len(self.samples)

    @property
    def operator_calls(self) -> dict[str, int]:
        """How often each operator and delegate stands in the methods, sorted by name."""
        counts = sum((Counter(method.calls) for method in self.methods), Counter[str]())
        return dict(sorted(counts.items()))

    @property
    def is_quantized(self) -> bool:
        if self.program.compiled:
            return self.program.compiled.is_quantized
        return self.subject is not None and has_quantized_operators(self.method)

    @property
    def is_audited(self) -> bool:
        """And cross-checked. ExecuTorch's own testers make their own checks."""
        return self.subject in ("model", "program")

    @property
    def is_check(self) -> bool:
        """Otherwise the program only runs."""
        return self.expected is not None or bool(self.float_outputs)

    def number(self, position: int) -> int:
        return self.numbers[position] if self.numbers else position

    def outputs_of(self, method: Method | None) -> Sequence[Output]:
        return self._other_outputs.get(method.name, self.outputs) if method else self.outputs

    def returned(self, values: Sample, method: Method | None = None) -> Sample:
        """Of all a method's outputs, those that the model returns."""
        return values[len(values) - len(self.outputs_of(method)) :]

    def real(self, returned: Sample, method: Method | None = None) -> Sample:
        return list(map(Output.real, self.outputs_of(method), returned))

    @cached_property
    def _other_outputs(self) -> dict[str, list[Output]]:
        return {method.name: self.program.outputs(method) for method in self.methods[1:]}
