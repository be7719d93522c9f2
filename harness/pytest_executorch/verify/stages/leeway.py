"""Where a program that is not quantized has several right answers: ties and narrow floats."""

import math
from collections.abc import Sequence

import numpy as np

from ...device.trace import TracedInstruction
from ...pte.method import Instruction, Method, TensorSpec
from ...pte.values import Array, Samples, unpack
from ..case import Case
from ..compare import NARROW_FLOATS, Comparison, compare

_TOP_K = "aten::topk"
_MATRIX_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::linear")
_ALONG_A_ROW = ("softmax", "norm", "cumsum")
_TERMS_OF_A_NETWORK = 36  # Torch's own kernels keep wider sums, so only the layers' results round.


def breaks_ties(method: Method) -> bool:
    """Torch says which of equal values `argmax` takes, but not which `topk` does."""
    return any(one.operator == _TOP_K for one in method.instructions)


def has_free_kernels(method: Method) -> bool:
    """Whether two right kernels may give results that are beyond the default tolerance."""
    return breaks_ties(method) or any(spec.dtype in NARROW_FLOATS for spec in method.tensors)


def may_differ(method: Method, failed: Sequence[Comparison]) -> bool:
    """An integer may hang on the last bit of a float."""
    are_answers = all(one.worst and not isinstance(one.worst[0].expected, float) for one in failed)
    return are_answers or has_free_kernels(method)


def agree(case: Case, expected: Samples, actual: Samples) -> bool:
    """Of two forms of a model that both ran on torch's kernels."""
    tolerance = case.criteria.tolerance
    return all(
        compare(output, 0, one, other, tolerance.for_precision(one, _TERMS_OF_A_NETWORK)).passed
        for wanted, got in zip(expected, actual, strict=True)
        for output, one, other in zip(case.outputs, wanted, got, strict=True)
    )


def own_operators_give(case: Case, expected: Samples) -> bool:
    assert case.oracle
    own = case.oracle.own_outputs(case.program, case.method, case.samples)
    return not isinstance(own, str) and agree(case, expected, [*map(case.real, own)])


def terms_of(method: Method, instruction: Instruction) -> int:
    """How many terms an element of its result is summed from. It may be too many."""
    operands, results = (
        [spec.shape for at in indices if isinstance(spec := method.values[at], TensorSpec)]
        for indices in (method.operands(instruction), method.results(instruction))
    )
    if not (operands and results):
        return 1
    if instruction.operator == "aten::convolution":
        return math.prod(operands[1]) // min(operands[1][:2])
    if instruction.operator in _MATRIX_PRODUCTS or any(w in instruction.name for w in _ALONG_A_ROW):
        return max((size for shape in operands for size in shape), default=1)
    return max(math.prod(operands[0]) // max(math.prod(results[0]), 1), 1)


def with_its_ties(method: Method, traced: TracedInstruction, expected: list[Array]) -> list[Array]:
    """The expected results, or the device's if those differ only in the choice among equals."""
    instruction = method.instructions[traced.index]
    if instruction.operator != _TOP_K:
        return expected
    source, _, dim, _, is_sorted = (
        traced.before.get(at, method.values[at]) for at in instruction.args[:5]
    )
    scores = unpack(source, source.stored or b"") if isinstance(source, TensorSpec) else source
    values, indices = (np.asarray(traced.after[at]) for at in method.results(instruction))
    if not (isinstance(scores, np.ndarray) and scores.ndim and isinstance(dim, int)):
        return expected
    if indices.shape != expected[1].shape or ((indices < 0) | (indices >= scores.shape[dim])).any():
        return expected
    chosen = np.take_along_axis(scores, indices, dim)
    ours, theirs = (one if is_sorted else np.sort(one, dim) for one in (chosen, expected[0]))
    are_distinct = np.diff(np.sort(indices, dim), axis=dim).all()
    if are_distinct and np.array_equal(ours, theirs, equal_nan=True):
        return [chosen.astype(values.dtype), indices]
    return expected
