"""How large a float tensor's elements can get, whatever the input. It spares reading them."""

import math
from collections.abc import Callable

import numpy as np

from .call import KernelCall
from .rule import aten

_DEEPEST = 8
_AT_MOST_ONE = aten("_softmax sigmoid tanh sin cos erf")
_AT_MOST_THE_INPUT = (
    *aten("relu gelu neg abs mean amax amin avg_pool2d _adaptive_avg_pool2d clone flip"),
    *aten("permute_copy view_copy slice_copy select_copy squeeze_copy unsqueeze_copy expand_copy"),
    *aten("upsample_nearest2d upsample_bilinear2d reflection_pad1d reflection_pad2d embedding"),
    *aten("max_pool2d_with_indices split_with_sizes_copy repeat"),
    *("executorch_prim::et_view", "dim_order_ops::_clone_dim_order"),
)


def largest_magnitude(call: KernelCall, position: int, depth: int = _DEEPEST) -> float:
    """An upper bound for one of the call's arguments, or infinity."""
    if not call.tensor(position).is_float:
        return math.inf
    if (values := call.array(position)) is not None:
        return float(np.abs(values).max(initial=0))
    if not depth or (source := call.producer(position)) is None:
        return math.inf
    return _of_result(source, lambda at: largest_magnitude(source, at, depth - 1))


def _of_result(call: KernelCall, operand: Callable[[int], float]) -> float:
    def optional(position: int, default: float) -> float:
        return default if call.argument(position) is None else operand(position)

    match call.instruction.name:
        case "cortex_m::dequantize_per_tensor.out":
            return abs(call.real(1)) * (2.0 ** (8 if call.input.dtype == "int8" else 32))
        case "aten::add.out" | "aten::sub.out":
            return operand(0) + abs(call.real(2)) * operand(1)
        case "aten::mul.out":
            return operand(0) * operand(1)
        case "aten::hardtanh.out":
            return max(abs(call.real(1)), abs(call.real(2)))
        case "aten::leaky_relu.out":
            return operand(0) * max(1, abs(call.real(1)))
        case "aten::native_layer_norm.out":
            return math.sqrt(math.prod(call.integers(1))) * optional(2, 1) + optional(3, 0)
        case "aten::convolution.out" if not call.integer(6):
            if (weights := call.array(1)) is not None and weights.size:
                gain = np.abs(weights).reshape(len(weights), -1).sum(axis=1).max()
                return operand(0) * float(gain) + optional(2, 0)
    if call.operator in _AT_MOST_THE_INPUT:
        return operand(0)
    return 1.0 if call.operator in _AT_MOST_ONE else math.inf
