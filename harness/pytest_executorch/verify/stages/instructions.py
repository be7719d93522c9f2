"""Judges each instruction on the device alone, recomputing it from the device's own inputs."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ...device.trace import Trace, TracedInstruction, Tracer
from ...errors import ConfigError
from ...protocol.results import UNDEFINED_RESULTS
from ...pte.explain import origin_of
from ...pte.method import Instruction, Method, TensorSpec, is_primitive
from ...pte.values import HostValue, Samples, type_of
from ..case import Case
from ..compare import Comparison, are_same, is_same
from ..finding import Finding, Inspection
from ..lockstep import OperatorJudge
from .unwritten import unwritten_elements

_NEEDS_TORCH = (
    "No instruction is named, since recomputing them needs torch and executorch. "
    "Replay it on a computer that has them."
)


def inspect_instructions(
    case: Case, tracer: Tracer, numbers: Sequence[int], outputs: Samples, follow_graph: bool
) -> Inspection:
    """`outputs` are those of the first run, which this one has to repeat.

    With `follow_graph`, the lowered graph is also given the device's values. That finds a .pte
    which every kernel carries out faithfully, but which is not what was lowered.
    """
    inspector = _Inspector(case, tracer)
    following = case.graphs.following() if case.graphs and follow_graph else nullcontext()
    with following as follow:
        for trace in tracer.traces(numbers):
            fault = inspector.first_fault(trace)
            if fault is None and not are_same([trace.outputs], [outputs[trace.sample]]):
                cause = f"Sample {case.number(trace.sample)} gave other outputs when run again."
                fault = Finding(case.mismatch_stage, cause)
            if fault is None and follow and (fault := follow(trace)):
                fault = replace(fault, hint=state_hint(case.method))
            if fault:
                return Inspection(replace(fault, sample=trace.sample), errors=inspector.errors)
    unjudged = tuple(sorted(inspector.unjudged))
    return Inspection(None, len(inspector.judged), unjudged, inspector.errors)


def state_hint(method: Method) -> str | None:
    unset = [str(spec) for spec in method.state.values() if spec.stored is None]
    if not unset:
        return None
    return (
        f"Hint: the .pte stores no initial value for a mutable buffer ({', '.join(unset)}), so it "
        "starts as zeros. Pass backend_config=ExecutorchBackendConfig("
        "passes=[InitializedMutableBufferPass(['its name'])])."
    )


class _Inspector:
    def __init__(self, case: Case, tracer: Tracer) -> None:
        self.judged: set[int] = set()
        self.unjudged: set[str] = set()
        self.errors: dict[int, tuple[float, bool]] = {}
        self._case = case
        self._method = case.method
        self._tracer = tracer
        self._judge = OperatorJudge(case.tolerance, case.reference != "float")

    def first_fault(self, trace: Trace) -> Finding | None:
        method, inputs = self._method, self._case.samples[trace.sample]
        # What each tensor was last given, and at which turn. An operand has to be that still.
        held = {
            index: (0, value) for index, value in zip(method.input_indices, inputs, strict=True)
        }
        for turn, traced in enumerate(trace.instructions):
            instruction = method.instructions[traced.index]
            for index, value in traced.before.items():
                source = _source_of(method, index)
                if isinstance(value, np.ndarray) and source in held:
                    since, given = held[source]
                    if value.tobytes() != np.asarray(given).tobytes():
                        return self._stray_writer(trace, source, given, range(since, turn))
            if _may_write_through_a_view(instruction):
                held.clear()
            held |= {index: (turn + 1, value) for index, value in traced.after.items()}
            if instruction.kind == "delegate":
                self.unjudged.add(f"the inside of {instruction.name}")
            elif instruction.kind == "kernel" and (fault := self._recompute(traced)):
                return fault
        return None

    def _recompute(self, traced: TracedInstruction) -> Finding | None:
        method, instruction = self._method, self._method.instructions[traced.index]
        if is_primitive(instruction.name) or instruction.operator in UNDEFINED_RESULTS:
            return None
        assert self._case.recompute
        try:
            expected = self._case.recompute(method, instruction, traced.before)
        except (ImportError, ConfigError):
            return Finding(self._case.mismatch_stage, _NEEDS_TORCH, hint=state_hint(method))
        except Exception:
            self.unjudged.add(instruction.name)
            return None
        self.judged.add(traced.index)
        may_round = "quantize" in instruction.name or instruction.operator == "cortex_m::softmax"
        for index, wanted in zip(method.results(instruction), expected, strict=False):
            actual = traced.after[index]
            if not isinstance(actual, np.ndarray) or index not in method.used_values:
                continue
            found: Comparison | None = self._judge.compare(wanted, actual, may_round)
            if found and not found.problem:
                error = (found.error, bool(found.output.step))
                self.errors[traced.index] = max(error, self.errors.get(traced.index, error))
            if found and unwritten_elements(actual) == wanted.size > 0:
                found = Comparison(found.output, 0, problem="the result was never written")
            elif found and found.passed:
                found = self._judge.bias((traced.index, index), wanted, actual)
            if found:
                return self._finding("First to disagree with the host", traced.index, found)
        return None

    def _stray_writer(self, trace: Trace, index: int, given: HostValue, turns: range) -> Finding:
        """Goes through the sample again, and reads the damaged tensor after each instruction."""
        (again,) = self._tracer.traces([trace.sample], watched=[index])
        what = type_of(np.asarray(given))
        for traced in again.instructions[turns.start : turns.stop]:
            if not is_same(traced.after[index], given):
                cause = f"It wrote outside its own results, into a live {what} tensor"
                return self._finding(cause, traced.index, None)
        cause = f"A {what} tensor changed between being written and being read by"
        return self._finding(cause, trace.instructions[turns.stop].index, None)

    def _finding(self, cause: str, index: int, comparison: Comparison | None) -> Finding:
        origin = origin_of(self._case.program, self._method, index)
        return Finding(self._case.mismatch_stage, cause, index, None, origin, comparison)


def _source_of(method: Method, index: int) -> int:
    """The tensor that this one is a view of, if both hold their elements in the same order."""
    source = method.views.get(index, index)
    specs = (method.values[index], method.values[source])
    orders = [spec.dim_order for spec in specs if isinstance(spec, TensorSpec)]
    return source if all(list(order) == sorted(order) for order in orders) else index


def _may_write_through_a_view(instruction: Instruction) -> bool:
    is_loop_output = instruction.operator == "executorch_prim::et_copy_index"
    return instruction.in_place or instruction.kind in ("move", "delegate") or is_loop_output
