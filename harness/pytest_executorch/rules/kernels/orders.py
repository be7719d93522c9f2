"""The order of a tensor's elements in memory."""

import math
from collections.abc import Iterable, Sequence

from ...pte.method import TensorSpec

CHANNELS_LAST = (0, 2, 3, 1)


def layout(spec: TensorSpec, order: Iterable[int] | None = None) -> list[int]:
    """A dim order, less the dimensions of size 1, whose places make no difference."""
    return [dim for dim in (spec.dim_order if order is None else order) if spec.shape[dim] != 1]


def is_plain(spec: TensorSpec) -> bool:
    return layout(spec) == sorted(layout(spec))


def is_exactly_plain(spec: TensorSpec) -> bool:
    return list(spec.dim_order) == sorted(spec.dim_order)


def is_exactly_channels_last(spec: TensorSpec) -> bool:
    rank = len(spec.shape)
    return rank in (4, 5) and spec.dim_order == (0, *range(2, rank), 1)


def passes_for_nhwc(spec: TensorSpec) -> bool:
    """The test that the Cortex-M kernels make of an image."""
    if len(spec.shape) != 4:
        return False
    return spec.shape[1] == 1 or spec.shape[2:] == (1, 1) or spec.dim_order == CHANNELS_LAST


def lies_as_nhwc(spec: TensorSpec) -> bool:
    return layout(spec) == layout(spec, CHANNELS_LAST)


def is_innermost(spec: TensorSpec, dim: int) -> bool:
    return spec.shape[dim] == 1 or layout(spec)[-1] == dim % len(spec.shape)


def agree(specs: Sequence[TensorSpec], but_for: int | None = None) -> bool:
    """Whether tensors of one rank have their dimensions in one order, one of them aside."""
    orders = {tuple(dim for dim in layout(spec) if dim != but_for) for spec in specs}
    return len(orders) < 2


def steps_rightly(spec: TensorSpec, dim: int) -> bool:
    """Whether a dimension has the stride that it would have in a contiguous tensor."""
    inner = spec.dim_order[spec.dim_order.index(dim) + 1 :]
    stride = math.prod(spec.shape[one] for one in inner)
    return spec.shape[dim] == 1 or stride == math.prod(spec.shape[dim + 1 :])


def is_walked_rightly(specs: Sequence[TensorSpec], dim: int) -> bool:
    """By a kernel that works along one dimension, and takes its tensors to be contiguous."""
    return all(steps_rightly(spec, dim) for spec in specs) and agree(specs, but_for=dim)


def in_words(spec: TensorSpec) -> str:
    if is_exactly_plain(spec):
        return "contiguous"
    if is_exactly_channels_last(spec):
        return "channels-last"
    return f"in the dim order {spec.dim_order}"


def describe(operands: Sequence[TensorSpec], result: TensorSpec) -> str:
    """As in "Its input is contiguous, and its output is channels-last"."""
    words = list(dict.fromkeys(map(in_words, operands)))
    subject = "input is" if len(operands) == 1 else "inputs are"
    return f"Its {subject} {' and '.join(words)}, and its output is {in_words(result)}."
