"""Rules about the layouts that the cortex_m:: kernels take."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...pte.method import TensorSpec
from . import orders
from .call import KernelCall, Malformed
from .rule import Effect, Rule, cortex_m, with_nhwc

TO_CONTIGUOUS = "Call `.contiguous()` on the operator's input."
_TO_CHANNELS_LAST = (
    "Give the model channels-last images, with `x.to(memory_format=torch.channels_last)`. If the "
    "model itself makes the image, as with a permute, a reshape or an unsqueeze, pass it through "
    "`x.clone(memory_format=torch.channels_last)` before the operator."
)
_TO_ONE_LAYOUT = (
    "Give the operator's inputs one layout: call `.contiguous()` on each, or "
    "`.contiguous(memory_format=torch.channels_last)` on each."
)
_MOST_FOLLOWED = 1 << 22  # Elements.
_CONVERSIONS = "quantize_per_tensor", "dequantize_per_tensor"
_SECOND_INPUTS = {"quantized_add": 4, "quantized_mul": 2, "quantized_div": 2}
_SECOND_INPUTS |= {"maximum": 1, "minimum": 1}


def input_positions(call: KernelCall) -> list[int]:
    """Of an elementwise operator."""
    second = _SECOND_INPUTS.get(call.operator.partition("::")[2])
    return [0] if second is None else [0, second]


def is_by_channel(first: TensorSpec, second: TensorSpec) -> bool:
    """The one broadcast that the kernels for sums and products serve."""
    is_alike = len(first.shape) == len(second.shape) == 4 and first.shape[1] == second.shape[1]
    return is_alike and first.shape[1] in map(math.prod, (first.shape, second.shape))


def _ordered_inputs(call: KernelCall) -> list[TensorSpec]:
    """Those in which the order of the elements matters."""
    return [call.tensor(at) for at in input_positions(call) if not call.is_uniform(at)]


def _unless_plain(operands: Sequence[TensorSpec], result: TensorSpec) -> str | None:
    if all(map(orders.is_plain, (*operands, result))):
        return None
    return orders.describe(operands, result)


def _image(call: KernelCall) -> str | None:
    is_taken = orders.is_exactly_plain if call.is_nhwc else orders.passes_for_nhwc
    if is_taken(call.input) and is_taken(call.output):
        return None
    return orders.describe([call.input], call.output)


def _disguised(call: KernelCall) -> str | None:
    """One channel passes the kernel's test in any dim order, but its rows must still come first."""
    if call.is_nhwc or _image(call):
        return None
    if all(orders.lies_as_nhwc(spec) for spec in (call.input, call.output)):
        return None
    return orders.describe([call.input], call.output)


def _elementwise(call: KernelCall) -> str | None:
    full = [call.tensor(at) for at in input_positions(call)]
    if any(spec.shape != call.output.shape for spec in full):
        return None
    if orders.agree([*full, call.output]) or orders.agree([*_ordered_inputs(call), call.output]):
        return None
    return orders.describe(full, call.output)


def _by_channel(call: KernelCall) -> str | None:
    first, second = map(call.tensor, input_positions(call))
    if first.shape == second.shape or not is_by_channel(first, second):
        return None
    small, large = sorted(input_positions(call), key=lambda at: call.tensor(at).nbytes)
    image = call.tensor(large)
    is_in_step = call.is_uniform(small) or orders.is_innermost(image, 1)
    if is_in_step and orders.agree([image, call.output]):
        return None
    return orders.describe([image], call.output)


def _extreme(call: KernelCall) -> str | None:
    inputs = [call.tensor(at) for at in input_positions(call)]
    if any(one.shape != call.output.shape and math.prod(one.shape) != 1 for one in inputs):
        return _unless_plain(inputs, call.output)
    full = [one for one in _ordered_inputs(call) if one.shape == call.output.shape]
    return None if orders.agree([*full, call.output]) else orders.describe(full, call.output)


def _linear(call: KernelCall) -> str | None:
    specs, last = (call.input, call.output), len(call.input.shape) - 1
    if last < 0 or len(call.output.shape) != last + 1:
        raise Malformed
    if all(orders.is_innermost(one, last) for one in specs) and orders.agree(specs, but_for=last):
        return None
    return orders.describe([call.input], call.output)


def _transpose(call: KernelCall) -> str | None:
    permutation = call.integers(1)
    if sorted(permutation) != list(range(len(call.output.shape))):
        raise Malformed
    if len(permutation) != len(call.input.shape):
        raise Malformed
    found = _unless_plain([call.input], call.output)
    return None if not found or _lands_rightly(call.input, permutation, call.output) else found


def _lands_rightly(given: TensorSpec, permutation: list[int], made: TensorSpec) -> bool:
    """Taking both to be contiguous, the kernel may still move each element to its place."""
    if (count := math.prod(given.shape)) > _MOST_FOLLOWED:
        return False
    places = np.arange(count)
    stored = places.reshape([given.shape[dim] for dim in given.dim_order])
    wanted = stored.transpose(np.argsort(given.dim_order)).transpose(permutation)
    moved = places.reshape(given.shape).transpose(permutation)
    return np.array_equal(moved.ravel(), wanted.transpose(made.dim_order).ravel())


def _softmax(call: KernelCall) -> str | None:
    last = len(call.input.shape) - 1
    if last < 0 or call.input.shape != call.output.shape or call.integer(1) not in (-1, last):
        return None
    if call.input.shape[last] == 1 or orders.is_walked_rightly([call.input, call.output], last):
        return None
    return orders.describe([call.input], call.output)


def _pad(call: KernelCall) -> str | None:
    if not orders.passes_for_nhwc(call.input) or len(call.output.shape) != 4:
        return _unless_plain([call.input], call.output)
    if orders.lies_as_nhwc(call.input) and orders.lies_as_nhwc(call.output):
        return None
    return orders.describe([call.input], call.output)


_rule = partial(Rule, is_about_layout=True)
_IMAGE = (
    "The input or the output is not channels-last. One channel, or one pixel, excuses it. With "
    "`explicit_layout=True`, both must be contiguous instead."
)

RULES = (
    _rule(
        "pool-layout",
        with_nhwc("quantized_max_pool2d", "quantized_avg_pool2d"),
        Effect.REFUSES,
        when=f"{_IMAGE} A mean over height and width is such a pool too.",
        way_out=_TO_CHANNELS_LAST,
        test=_image,
    ),
    _rule(
        "convolution-layout",
        with_nhwc("quantized_conv2d", "quantized_depthwise_conv2d", "quantized_transpose_conv2d"),
        Effect.REFUSES,
        when=_IMAGE,
        way_out=_TO_CHANNELS_LAST,
        test=_image,
    ),
    _rule(
        "one-channel-layout",
        cortex_m(
            *("quantized_max_pool2d", "quantized_avg_pool2d", "quantized_conv2d"),
            *("quantized_depthwise_conv2d", "quantized_transpose_conv2d"),
        ),
        Effect.MISCOMPUTES,
        when="An image of one channel lies column by column, as after a transpose.",
        way_out=_TO_CHANNELS_LAST,
        test=_disguised,
    ),
    _rule(
        "elementwise-layout",
        (
            *cortex_m("quantized_add", "quantized_mul", "quantized_div", "quantized_activation"),
            *cortex_m(*_CONVERSIONS),
            *(f"quantized_decomposed::{name}" for name in _CONVERSIONS),
        ),
        Effect.MISCOMPUTES,
        when="The inputs and the output have one shape, but not one layout.",
        way_out=_TO_ONE_LAYOUT,
        test=_elementwise,
    ),
    _rule(
        "channel-broadcast-layout",
        cortex_m("quantized_add", "quantized_mul"),
        Effect.MISCOMPUTES,
        when="One input has a value for each channel, and the other is not channels-last.",
        way_out=_TO_CHANNELS_LAST,
        test=_by_channel,
    ),
    _rule(
        "extreme-layout",
        cortex_m("maximum", "minimum"),
        Effect.MISCOMPUTES,
        when="An input lies in another order than the output, which the compiler always makes "
        "contiguous. With a broadcast, any of the three is not contiguous.",
        way_out="Call `.contiguous()` on both of the operator's inputs.",
        test=_extreme,
    ),
    _rule(
        "linear-layout",
        cortex_m("quantized_linear"),
        Effect.MISCOMPUTES,
        when="The last dimension is not innermost, as in a channels-last image, or the input's "
        "and the output's other dimensions lie in different orders.",
        way_out=TO_CONTIGUOUS,
        test=_linear,
    ),
    _rule(
        "matmul-layout",
        cortex_m("quantized_batch_matmul"),
        Effect.MISCOMPUTES,
        when="An input or the output is not contiguous.",
        way_out="Call `.contiguous()` on both of the operator's inputs.",
        test=lambda call: _unless_plain([call.input, call.tensor(2)], call.output),
    ),
    _rule(
        "transpose-layout",
        cortex_m("transpose"),
        Effect.MISCOMPUTES,
        when="The input or the output is not contiguous, as in a permute after a convolution.",
        way_out=TO_CONTIGUOUS,
        test=_transpose,
    ),
    _rule(
        "softmax-layout",
        cortex_m("softmax"),
        Effect.MISCOMPUTES,
        when="The last dimension is not innermost, as in a channels-last image.",
        way_out=TO_CONTIGUOUS,
        test=_softmax,
    ),
    _rule(
        "pad-layout",
        cortex_m("pad"),
        Effect.MISCOMPUTES,
        when="The input passes for channels-last and the output is not, or else either is not "
        "contiguous.",
        way_out=_TO_CHANNELS_LAST,
        test=_pad,
    ),
)
