"""Judges each instruction on the device alone, recomputing it from the device's own inputs."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ...device.device import LoadedProgram
from ...device.trace import Trace, TracedInstruction
from ...errors import ConfigError
from ...fault import Fault, Kind, Site
from ...protocol.results import UNDEFINED_RESULTS
from ...pte.explain import site_of
from ...pte.method import Instruction, Method, TensorSpec, is_primitive
from ...pte.values import HostValue, Samples, type_of
from ...rules.kernels.orders import is_plain
from ..case import Case
from ..compare import are_same, is_same
from ..lockstep import Inspection, Lockstep
from .leeway import terms_of, with_its_ties

_NEEDS_TORCH = (
    "No instruction is named, since recomputing them needs torch and executorch. "
    "Replay it on a computer that has them."
)


def inspect_instructions(
    case: Case, loaded: LoadedProgram, numbers: Sequence[int], outputs: Samples, follow_graph: bool
) -> Inspection:
    """`outputs` are those of the first run, which this one has to repeat.

    With `follow_graph`, the lowered graph is also given the device's values. That finds a .pte
    which every kernel carries out faithfully, but which is not what was lowered.
    """
    lead, is_quantized = "First to disagree with the host", case.references.kind != "float"
    lockstep = Lockstep(case.program, lead, case.criteria.tolerance, is_quantized)
    following = case.graphs.following() if case.graphs and follow_graph else nullcontext()
    with following as follow:
        for trace in loaded.traces(numbers):
            _judge_trace(case, loaded, lockstep, trace)
            if not are_same([trace.outputs], [outputs[trace.sample]]):
                lead = (
                    f"Sample {case.calls.number(trace.sample)} gave other outputs when run again."
                )
                lockstep.blame(Kind.UNREPEATABLE, Site(sample=trace.sample), lead=lead)
            if follow and not lockstep.fault and (fault := follow(trace)):
                fault = replace(fault, kind=Kind.WRONG_SERIALIZATION)
                lockstep.fault = fault.with_hints(
                    _view_hint(case.method, fault.site.instruction) or state_hint(case.method)
                )
            if lockstep.fault:
                break
    return lockstep.inspection


def state_hint(method: Method) -> str | None:
    unset = [str(spec) for spec in method.state.values() if spec.stored is None]
    if not unset:
        return None
    return (
        f"Hint: the .pte stores no initial value for a mutable buffer ({', '.join(unset)}), so it "
        "starts as zeros. Pass backend_config=ExecutorchBackendConfig("
        "passes=[InitializedMutableBufferPass(['its name'])])."
    )


def _view_hint(method: Method, index: int | None) -> str | None:
    operands = method.operands(method.instructions[index]) if index is not None else ()
    sources = (method.values[method.views[one]] for one in operands if one in method.views)
    if all(is_plain(source) for source in sources if isinstance(source, TensorSpec)):
        return None
    return (
        "Its input is a reshape of a channels-last tensor, as from `flatten(2)`, and ExecuTorch "
        "takes the bytes as they lie. Way out: call `.contiguous()` before the reshape."
    )


def _judge_trace(case: Case, loaded: LoadedProgram, lockstep: Lockstep, trace: Trace) -> None:
    """Up to the first fault."""
    method, inputs = case.method, case.samples[trace.sample]
    # What each tensor was last given, and at which turn. An operand has to be that still.
    held = {index: (0, value) for index, value in zip(method.input_indices, inputs, strict=True)}
    for turn, traced in enumerate(trace.instructions):
        instruction = method.instructions[traced.index]
        for index, value in traced.before.items():
            source = _source_of(method, index)
            if isinstance(value, np.ndarray) and source in held:
                since, given = held[source]
                if value.tobytes() != np.asarray(given).tobytes():
                    lead, at = _stray_writer(loaded, trace, source, given, range(since, turn))
                    site = site_of(case.program, method, at, trace.sample)
                    lockstep.blame(Kind.STRAY_WRITE, site, lead=lead)
                    return
        if _may_write_through_a_view(instruction):
            held.clear()
        held |= {index: (turn + 1, value) for index, value in traced.after.items()}
        if instruction.kind == "delegate":
            lockstep.unjudged.add(f"the inside of {instruction.name}")
        elif instruction.kind == "kernel":
            _recompute(case, lockstep, traced, trace.sample)
        if lockstep.fault:
            return


def _recompute(case: Case, lockstep: Lockstep, traced: TracedInstruction, sample: int) -> None:
    method, instruction = case.method, case.method.instructions[traced.index]
    if is_primitive(instruction.name) or instruction.operator in UNDEFINED_RESULTS:
        return
    assert case.oracle
    try:
        expected = case.oracle.recompute(method, instruction, traced.before)
    except (ImportError, ConfigError):
        fault = Fault("device", Kind.NO_CULPRIT, _NEEDS_TORCH, sites=(Site(sample=sample),))
        lockstep.fault = fault.with_hints(state_hint(method))
        return
    except Exception:
        lockstep.unjudged.add(instruction.name)
        return
    lockstep.judged.add(traced.index)
    site = site_of(case.program, method, traced.index, sample)
    may_round = "quantize" in instruction.name or instruction.operator == "cortex_m::softmax"
    expected, terms = with_its_ties(method, traced, expected), terms_of(method, instruction)
    for index, wanted in zip(method.results(instruction), expected, strict=False):
        if isinstance(actual := traced.after[index], np.ndarray) and index in method.used_values:
            lockstep.show((traced.index, index), site, wanted, actual, may_round, terms)


def _stray_writer(
    loaded: LoadedProgram, trace: Trace, index: int, given: HostValue, turns: range
) -> tuple[str, int]:
    """Goes through the sample again, and reads the damaged tensor after each instruction."""
    (again,) = loaded.traces([trace.sample], watched=[index])
    what = type_of(np.asarray(given))
    for traced in again.instructions[turns.start : turns.stop]:
        if not is_same(traced.after[index], given):
            return f"It wrote outside its own results, into a live {what} tensor", traced.index
    reader = trace.instructions[turns.stop].index
    return f"A {what} tensor changed between being written and being read by", reader


def _source_of(method: Method, index: int) -> int:
    """The tensor that this one is a view of, if both hold their elements in the same order."""
    source = method.views.get(index, index)
    specs = (method.values[index], method.values[source])
    orders = [spec.dim_order for spec in specs if isinstance(spec, TensorSpec)]
    return source if all(list(order) == sorted(order) for order in orders) else index


def _may_write_through_a_view(instruction: Instruction) -> bool:
    is_loop_output = instruction.operator == "executorch_prim::et_copy_index"
    return instruction.in_place or instruction.kind in ("move", "delegate") or is_loop_output
