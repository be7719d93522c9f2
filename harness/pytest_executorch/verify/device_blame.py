"""Finds the first instruction at which the device parts from the host."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..device.session import Session, TracedInstruction
from ..errors import ConfigError, HarnessError
from ..pte.explain import origin_of
from ..pte.method import Method, is_primitive
from ..pte.outputs import Output
from .case import Case
from .compare import Comparison, compare
from .finding import Finding
from .unwritten import unwritten_elements

# Correct int8 kernels may round one code away from their Python versions.
_ROUNDING_CODES = 1
_UNDEFINED_RESULTS = ("aten::empty", "dim_order_ops::_empty_dim_order")
_ROUNDING = "No instruction is more than one code off, so small differences add up. The first"
_NEEDS_TORCH = (
    "No instruction is named, since recomputing them needs torch and executorch. "
    "Replay it on a computer that has them."
)


def blame_device(case: Case, session: Session, sample: int, length: int) -> list[Finding]:
    """Goes through one sample, recomputing each instruction from the device's own values."""
    method, note = case.method, Finding(case.mismatch_stage)
    try:
        trace = list(session.trace(case.samples, sample, length))
    except HarnessError as error:
        cause = f"Stepping the program to find the cause failed: {str(error).splitlines()[0]}"
        return [replace(note, cause=cause)]

    rounded, unchecked = None, set()
    for traced in trace:
        instruction = method.instructions[traced.index]
        if instruction.kind == "delegate":
            unchecked.add(instruction.name)
        if instruction.kind != "kernel" or is_primitive(instruction.name):
            continue
        try:
            differences = list(_differences(case, traced))
        except (ImportError, ConfigError):
            return [replace(note, cause=_NEEDS_TORCH, hint=_state_hint(method))]
        except Exception:
            unchecked.add(instruction.name)
            continue
        for comparison, is_rounding in differences:
            origin = origin_of(case.program, method, traced.index)
            found = replace(note, instruction=traced.index, origin=origin, comparison=comparison)
            if not is_rounding:
                return [replace(found, cause="First to disagree with the host")]
            rounded = rounded or replace(found, cause=_ROUNDING)
    others = f", except {', '.join(sorted(unchecked))}, which it cannot run" if unchecked else ""
    agreed = f"Given the device's own inputs, the host agrees with every instruction{others}."
    return [replace(rounded or replace(note, cause=agreed), hint=_state_hint(method))]


def _differences(case: Case, traced: TracedInstruction) -> Iterator[tuple[Comparison, bool]]:
    method = case.method
    instruction = method.instructions[traced.index]
    if instruction.operator in _UNDEFINED_RESULTS:
        return
    assert case.recompute
    expected = case.recompute(method, instruction, traced.before)
    for index, wanted in zip(method.results(instruction), expected, strict=False):
        actual = traced.after[index]
        if not isinstance(actual, np.ndarray) or index not in method.used_values:
            continue
        comparison = compare(Output("result"), 0, wanted, actual, case.tolerance)
        if unwritten_elements(actual) == wanted.size > 0:
            comparison = Comparison(comparison.output, 0, problem="the result was never written")
        if not comparison.passed:
            is_code = actual.dtype.name in ("int8", "int16") and "quantize" in instruction.name
            is_code |= instruction.operator == "cortex_m::softmax"
            is_close = not comparison.problem and comparison.error <= _ROUNDING_CODES
            yield comparison, is_code and is_close


def _state_hint(method: Method) -> str | None:
    unset = [str(spec) for spec in method.state.values() if spec.stored is None]
    if not unset:
        return None
    return (
        f"Hint: the .pte stores no initial value for a mutable buffer ({', '.join(unset)}), so it "
        "starts as zeros. Pass backend_config=ExecutorchBackendConfig("
        "passes=[InitializedMutableBufferPass(['its name'])])."
    )
