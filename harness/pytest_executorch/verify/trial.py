"""Runs a program on one device and holds its outputs against the reference."""

from dataclasses import dataclass, replace

from ..device.device import Device, Execution
from ..device.launcher import Delivery
from ..pte.method import Method
from ..pte.program import Program
from ..pte.structure import returned
from ..pte.tensors import RawTensor, RawValue, pack_inputs, unpack
from ..pte.values import Leaf, Samples
from .compare import Comparison, Output, compare_samples
from .device_blame import blame_device
from .evidence import Evidence
from .options import Tolerance
from .unwritten import unwritten_elements


@dataclass(frozen=True)
class Trial:
    device: Device
    program: Program
    method: Method
    packed: list[list[RawValue]]
    execution: Execution

    @classmethod
    def run(cls, device: Device, evidence: Evidence) -> "Trial":
        """Runs the evidence's program and samples. It names this device until it is cleared."""
        program = evidence.program
        assert program
        method = program.method(evidence.method)
        packed = [pack_inputs(program, method, sample) for sample in evidence.samples]
        evidence.failed_on, evidence.last_delivery = device, None

        def keep(delivery: Delivery) -> None:
            evidence.last_delivery = delivery

        return cls(device, program, method, packed, device.run(program, method, packed, keep))

    @property
    def raw_outputs(self) -> list[list[RawValue]]:
        return [returned(self.program, self.method, sample) for sample in self.execution.outputs]

    @property
    def outputs(self) -> list[list[Leaf]]:
        return [[unpack(value) for value in sample] for sample in self.raw_outputs]

    def compare(
        self, outputs: list[Output], expected: Samples, tolerance: Tolerance
    ) -> list[Comparison]:
        comparisons = compare_samples(outputs, expected, self.outputs, tolerance)
        raw = [value for sample in self.raw_outputs for value in sample]
        if len(raw) != len(comparisons):
            return comparisons
        # Judged on the bytes, since torch would read an unwritten bool as True.
        return [
            replace(comparison, problem=f"the firmware never wrote {count} of its elements")
            if (count := unwritten_elements(value)) and not _is_expected(comparison, value)
            else comparison
            for comparison, value in zip(comparisons, raw, strict=True)
        ]

    def blame(self, sample: int, tolerance: Tolerance) -> list[str]:
        samples, steps = self.packed[: sample + 1], self.execution.steps[sample]
        return blame_device(self.device, self.program, self.method, samples, steps, tolerance)


def _is_expected(comparison: Comparison, value: RawValue) -> bool:
    return comparison.passed and isinstance(value, RawTensor) and value.spec.dtype != "bool"
