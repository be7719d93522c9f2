"""Rules about the shapes, types and arguments that the cortex_m:: kernels take."""

import math

from ...releases import Release
from .call import KernelCall, Malformed
from .layouts import input_positions, is_by_channel
from .rule import HELIUM, Effect, Rule, cortex_m, with_nhwc

_LARGEST_SIZE = 65_535  # Of what CMSIS-NN keeps in 16 bits.
_GATHERED_ROWS = 8  # Helium reads so many rows at once, through offsets of 16 bits.
_MOST_DIMENSIONS = 4
_EXPORT_AGAIN = "ExecuTorch's compiler does not write this. Mend the pass or the tool that did."
_SHIFTS = {"quantized_add": (3, 7, 10), "quantized_mul": (6,), "softmax": (5,)}
# Where the lists that need a height and a width stand.
_PAIRS = {
    "quantized_conv2d": (3, 4, 5),
    "quantized_depthwise_conv2d": (3, 4, 5),
    "quantized_transpose_conv2d": (3, 4, 5, 6),
    "quantized_avg_pool2d": (1, 2, 3),
    "quantized_max_pool2d": (1, 2, 3, 4),
}


def _name(call: KernelCall) -> str:
    return call.operator.partition("::")[2].removesuffix("_nhwc")


def _broadcast(call: KernelCall) -> str | None:
    first, second = map(call.tensor, input_positions(call))
    is_served = _name(call) != "quantized_div" and is_by_channel(first, second)
    if first.shape == second.shape or is_served or first.dynamic or second.dynamic:
        return None
    return f"Its inputs have the shapes {list(first.shape)} and {list(second.shape)}."


def _extreme_broadcast(call: KernelCall) -> str | None:
    shapes = [(1, 1, 1, *call.tensor(at).shape) for at in input_positions(call)]
    for position, (one, other) in enumerate((shapes, shapes[::-1])):
        if one[-3] > 1 and one[-2:] == (1, 1) and other[-2] > 1:
            return f"An input has the shape {list(call.tensor(position).shape)}."
    return None


def _extreme_rank(call: KernelCall) -> str | None:
    shape = call.output.shape
    is_cut = len(shape) > _MOST_DIMENSIONS + 1 or math.prod(shape[:-_MOST_DIMENSIONS]) > 1
    return f"Its output has the shape {list(shape)}." if is_cut else None


def _rank(call: KernelCall) -> str | None:
    rank = len(call.input.shape)
    return None if 0 < rank <= _MOST_DIMENSIONS else f"Its input has {rank} dimensions."


def _swaps_last_two(call: KernelCall) -> bool:
    """Whether CMSIS-NN takes its short cut, which swaps them whatever it was asked."""
    permutation = call.integers(1)
    if len(permutation) != len(call.input.shape):
        raise Malformed
    is_fast = call.chip.core == HELIUM and len(permutation) == 4 and permutation[:2] == [0, 1]
    return is_fast or len(permutation) == 2


def _identity(call: KernelCall) -> str | None:
    is_identity = call.integers(1) == sorted(call.integers(1))
    if is_identity and _swaps_last_two(call) and min(call.input.shape[-2:]) > 1:
        return f"It permutes by {call.integers(1)}, and the kernel swaps the last two dimensions."
    return None


def _long_transpose(call: KernelCall) -> str | None:
    if not _swaps_last_two(call):
        return None
    rows, columns = call.input.shape[-2:]
    reach = (min(rows, _GATHERED_ROWS) - 1) * columns if call.chip.core == HELIUM else 0
    if max(rows, columns, reach) <= _LARGEST_SIZE:
        return None
    return f"It swaps {rows:,} rows with {columns:,} columns."


def _softmax_dimension(call: KernelCall) -> str | None:
    dim, rank = call.integer(1), len(call.input.shape)
    return None if dim in (-1, rank - 1) else f"It is along dimension {dim} of {rank}."


def _negative_pad(call: KernelCall) -> str | None:
    least = min(0, *call.integers(1), *call.integers(2))
    return f"It pads by {least}." if least else None


def _batch(call: KernelCall) -> str | None:
    batch = math.prod(call.input.shape[:1])
    return f"Its batch is {batch}." if batch != 1 and not call.input.dynamic else None


def _pairs(call: KernelCall) -> str | None:
    for position in _PAIRS[_name(call)]:
        given = call.integers(position)
        is_padding = position == 4 and _name(call).endswith("conv2d")
        has_sides = is_padding and len(given) == 4 and call.chip.release is Release.V1_6
        if len(given) != 2 and not has_sides:
            return f"One of its lists is {given}."
    return None


def _shifts(call: KernelCall) -> str | None:
    shifts = [call.integer(position) for position in _SHIFTS[_name(call)]]
    return next((f"It shifts by {shift}." for shift in shifts if abs(shift) > 31), None)


def _types(call: KernelCall) -> str | None:
    given, made = call.input.dtype, call.output.dtype
    if _name(call) == "quantize_per_tensor":
        is_taken = given == "float32" and made in ("int8", "int16")
    elif _name(call) == "dequantize_per_tensor":
        is_taken = made == "float32" and given in ("int8", "int16")
    else:
        is_taken = all(spec.dtype == "int8" for spec in call.tensors)
    return None if is_taken else f"It takes {given} to {made}."


def _zero_point(call: KernelCall) -> str | None:
    zero_point, lowest, highest = map(call.integer, (2, 3, 4))
    if lowest <= zero_point <= highest:
        return None
    return f"Its zero point is {zero_point}, and its range is {lowest} to {highest}."


RULES = (
    Rule(
        "broadcast",
        cortex_m("quantized_add", "quantized_mul", "quantized_div"),
        Effect.ABORTS,
        when="The inputs differ in shape. A sum or a product may have one input of the shape "
        "(1, C, 1, 1).",
        way_out="Bring the smaller input to the other's shape first, with `expand_as`.",
        test=_broadcast,
    ),
    Rule(
        "extreme-broadcast",
        cortex_m("maximum", "minimum"),
        Effect.MISCOMPUTES,
        when="One input's shape ends in (C, 1, 1) with C over 1, and the other has several rows.",
        way_out="Make both inputs contiguous, and `flatten(-2)` them. Then reshape the result.",
        test=_extreme_broadcast,
    ),
    Rule(
        "extreme-rank",
        cortex_m("maximum", "minimum"),
        Effect.MISCOMPUTES,
        when="It has five dimensions and the first is over 1. More than five are refused.",
        way_out="Flatten both inputs to at most four dimensions, and reshape the result.",
        test=_extreme_rank,
    ),
    Rule(
        "rank",
        cortex_m("transpose", "pad"),
        Effect.REFUSES,
        when="The input has no dimensions, or more than four.",
        way_out="Reshape it to at most four dimensions, by merging neighbours that stay together.",
        test=_rank,
    ),
    Rule(
        "transpose-identity",
        cortex_m("transpose"),
        Effect.MISCOMPUTES,
        when="The permutation changes nothing, with two dimensions, or on Helium with four.",
        way_out="Leave the permute out.",
        test=_identity,
    ),
    Rule(
        "transpose-size",
        cortex_m("transpose"),
        Effect.MISCOMPUTES,
        when="It swaps the dimensions of a matrix, or on Helium the last two of four, and one is "
        "over 65,535. On Helium, so is the length of a row times the rows after the first, of "
        "which up to 7 count.",
        way_out="Reshape it to three dimensions, as (1, rows, columns), and swap the last two.",
        test=_long_transpose,
    ),
    Rule(
        "softmax-dimension",
        cortex_m("softmax"),
        Effect.REFUSES,
        when="It is not along the last dimension, as in `Softmax(1)` on (N, C, 1, 1).",
        way_out="Make that dimension the last one first: with `flatten(1)` if those after it have "
        "size 1, and otherwise with `x.contiguous().transpose(dim, -1)`.",
        test=_softmax_dimension,
    ),
    Rule(
        "negative-pad",
        cortex_m("pad"),
        Effect.OVERRUNS,
        when="An amount is negative, so that it crops.",
        way_out="Crop with a slice of a contiguous tensor, as in `x.contiguous()[..., :-2]`.",
        test=_negative_pad,
    ),
    Rule(
        "depthwise-batch",
        with_nhwc("quantized_depthwise_conv2d"),
        Effect.REFUSES,
        when="The batch is over 1.",
        way_out="Export the model with a batch of 1.",
        test=_batch,
    ),
    Rule(
        "list-length",
        with_nhwc(*_PAIRS),
        Effect.REFUSES,
        when="A kernel size, stride, padding or dilation does not have two values. From 1.6, a "
        "convolution's padding may have four.",
        way_out="Give each as a pair, such as `stride=(2, 2)`. If the program is from a later "
        "ExecuTorch, install that release.",
        test=_pairs,
    ),
    Rule(
        "shift",
        cortex_m(*_SHIFTS),
        Effect.ABORTS,
        when="A shift is outside -31 to 31, since the scales are that far apart.",
        way_out="Calibrate on data for which no input is all zeros, or tiny beside the other.",
        test=_shifts,
    ),
    Rule(
        "dtype",
        cortex_m("quantize_per_tensor", "dequantize_per_tensor", "maximum", "minimum"),
        Effect.ABORTS,
        when="A conversion is not between float32 and int8 or int16, or a maximum or minimum is "
        "not of int8.",
        way_out="Keep the model in float32, and quantize its activations to int8.",
        test=_types,
    ),
    Rule(
        "zero-point",
        cortex_m("dequantize_per_tensor"),
        Effect.ABORTS,
        when="The zero point is outside the range of the codes.",
        way_out=_EXPORT_AGAIN,
        test=_zero_point,
    ),
)
