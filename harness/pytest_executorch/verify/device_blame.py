"""Finds the first instruction at which the device parts from the host."""

from collections.abc import Sequence

from ..device.device import Device, Sample, Step
from ..errors import HarnessError
from ..frontend.recompute import recompute
from ..pte.explain import describe_instruction
from ..pte.method import Method, is_primitive
from ..pte.program import Program
from ..pte.tensors import RawTensor, unpack
from ..report.failure import amount
from .compare import Comparison, Output, compare
from .options import Tolerance
from .unwritten import unwritten_elements

# Correct int8 kernels may round one code away from their Python versions.
_ROUNDING_CODES = 1
_UNDEFINED_RESULTS = ("aten::empty", "dim_order_ops::_empty_dim_order")


def blame_device(
    device: Device,
    program: Program,
    method: Method,
    samples: Sequence[Sample],
    steps: int,
    tolerance: Tolerance,
) -> list[str]:
    """Steps through the last sample, recomputing each instruction from the device's own values."""
    try:
        trace = device.trace(program, method, samples, steps)
    except HarnessError as error:
        return [f"Stepping the program to find the cause failed: {str(error).splitlines()[0]}"]

    rounded: list[str] = []
    unchecked = set()
    for step in trace:
        instruction = method.instructions[step.index]
        if instruction.kind == "delegate":
            unchecked.add(instruction.name)
        if instruction.kind != "kernel" or is_primitive(instruction.name):
            continue
        try:
            differences = _differences(method, step, tolerance)
        except Exception:
            unchecked.add(instruction.name)
            continue
        for comparison, is_rounding in differences:
            heading, *details = describe_instruction(program, method, step.index)
            details.append(f"  differs   {_describe(comparison)}")
            if not is_rounding:
                return [f"First to disagree with the host: {heading}", *details]
            rounded = rounded or [
                "No instruction is more than one code off, so small differences add up. "
                f"The first: {heading}",
                *details,
            ]
    others = f", except {', '.join(sorted(unchecked))}, which it cannot run" if unchecked else ""
    agreed = f"Given the device's own inputs, the host agrees with every instruction{others}."
    return [*(rounded or [agreed]), *_state_hint(method)]


def _differences(method: Method, step: Step, tolerance: Tolerance) -> list[tuple[Comparison, bool]]:
    instruction = method.instructions[step.index]
    if instruction.operator in _UNDEFINED_RESULTS:
        return []
    found = []
    expected = recompute(method, instruction, step.before)
    for index, wanted in zip(method.results(instruction), expected, strict=False):
        raw = step.after[index]
        if not isinstance(raw, RawTensor) or index not in method.used_values:
            continue
        comparison = compare(Output("result", None), 0, wanted, unpack(raw), tolerance)
        if unwritten_elements(raw) == wanted.numel() > 0:
            comparison = Comparison(comparison.output, 0, problem="the result was never written")
        if not comparison.passed:
            is_code = raw.spec.dtype in ("int8", "int16") and "quantize" in instruction.name
            is_code |= instruction.operator == "cortex_m::softmax"
            is_close = not comparison.problem and comparison.error <= _ROUNDING_CODES
            found.append((comparison, is_code and is_close))
    return found


def _describe(comparison: Comparison) -> str:
    if comparison.problem:
        return comparison.problem
    worst = comparison.worst[0]
    return (
        f"in {comparison.off} elements, by up to {amount(comparison.error, None)}: at "
        f"{list(worst.index)} the host has {worst.expected:.6g} and the device {worst.actual:.6g}"
    )


def _state_hint(method: Method) -> list[str]:
    unset = [str(spec) for spec in method.state.values() if spec.stored is None]
    if not unset:
        return []
    return [
        f"Hint: the .pte stores no initial value for a mutable buffer ({', '.join(unset)}), so it "
        "starts as zeros. Pass backend_config=ExecutorchBackendConfig("
        "passes=[InitializedMutableBufferPass(['its name'])])."
    ]
