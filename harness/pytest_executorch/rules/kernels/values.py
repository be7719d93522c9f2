"""Rules that the data decides. Each first says whether any data could break it."""

import math

import numpy as np

from ...pte.values import Array
from .call import KernelCall
from .magnitudes import largest_magnitude
from .rule import HELIUM, Effect, Rule, cortex_m, with_nhwc

_VECTOR = 16  # Helium converts so many numbers at once, and the last few one by one.
# Added to a float, this leaves its nearest integer in the low bits.
_ROUNDER = np.float32(1.5 * 2**23)
_LARGEST_SUM = 4096  # Of a softmax's exponentials.
_FRACTION_BITS = 26  # Of the differences that a softmax takes them of.


def _vectorized(call: KernelCall, count: int) -> int:
    is_narrowed = call.chip.core == HELIUM and call.output.dtype == "int8"
    return count - count % _VECTOR if is_narrowed else 0


def _could_wrap(call: KernelCall) -> bool:
    is_vector = _vectorized(call, math.prod(call.input.shape))
    safe_steps = (2**15 - 256 if is_vector else 2**30) * abs(call.real(1))
    return call.input.dtype == "float32" and not largest_magnitude(call, 0) < safe_steps


def _wraps(call: KernelCall) -> str | None:
    if (given := call.array(0)) is None or not given.size:
        return None
    values = given.transpose(call.input.dim_order).ravel()
    zero_point, lowest, highest = map(call.integer, (2, 3, 4))
    with np.errstate(all="ignore"):
        steps = values * (np.float32(1) / np.float32(call.real(1)))
        (far,) = np.nonzero(abs(steps) > 2**15 - 256)
        steps = steps[far]
        narrowed = ((steps + _ROUNDER).view(np.int32) + np.int32(zero_point)).astype(np.int16)
        saturated = steps.astype(float).clip(-(2**31), 2**31 - 1).round().astype(np.int64)
    codes = np.where(
        far < _vectorized(call, values.size), narrowed, (saturated + zero_point).astype(np.int32)
    )
    wrong = far[codes.clip(lowest, highest) != (saturated + zero_point).clip(lowest, highest)]
    if not wrong.size:
        return None
    return f"It is given {values[wrong[0]]:g}, and its scale is {call.real(1):.3g}."


def _row_sums(call: KernelCall, codes: Array) -> Array:
    scale = math.ldexp(call.integer(4), call.integer(5) - 31 - _FRACTION_BITS)
    differences = codes.astype(float) - codes.max(axis=-1, keepdims=True)
    sums: Array = np.exp(differences * scale).sum(axis=-1, where=differences >= call.integer(6))
    return sums


def _overflows(call: KernelCall) -> str | None:
    if (codes := call.array(0)) is None or not codes.size:
        return None
    largest = _row_sums(call, codes).max()
    return f"A row's exponentials sum to {largest:,.0f}." if largest >= _LARGEST_SUM else None


def _under_its_bound(call: KernelCall) -> str | None:
    result, bound = call.array(-1), call.output.shape
    if result is not None and result.shape != bound:
        return f"Its result should have the shape {list(result.shape)}, and keeps {list(bound)}."
    # The real kernel shows no other shape, so its input's has to tell.
    handed_on = slice(1 if "2d" in call.operator else -1)
    given = call.array(0)
    if given is not None and given.shape[handed_on] != call.input.shape[handed_on]:
        return f"It is given the shape {list(given.shape)}, and its result keeps {list(bound)}."
    return None


RULES = (
    Rule(
        "dynamic-shape",
        (
            *with_nhwc("quantized_conv2d", "quantized_depthwise_conv2d"),
            *with_nhwc(
                "quantized_transpose_conv2d", "quantized_max_pool2d", "quantized_avg_pool2d"
            ),
            *cortex_m("quantized_add", "quantized_mul", "quantized_div", "quantized_activation"),
            *cortex_m("quantized_linear", "quantized_batch_matmul", "softmax", "transpose", "pad"),
        ),
        Effect.MISCOMPUTES,
        when="The result has a dynamic shape, and a sample makes it smaller than its bound. The "
        "kernel never resizes it, so the rest is stale. Some kernels refuse or abort instead.",
        way_out="Export the model with static shapes, and pad each input to that size.",
        test=_under_its_bound,
        is_possible=lambda call: call.output.dynamic,
        reads=-1,
    ),
    Rule(
        "quantize-overflow",
        cortex_m("quantize_per_tensor"),
        Effect.MISCOMPUTES,
        when="A value is far outside the calibrated range, as a mask of -1e9 is. On Helium, over "
        "32,767 steps wrap round before they are clamped. On every core, over 2**31 steps may.",
        way_out="Bring the values near the calibrated range first. For a mask, -30 is enough.",
        test=_wraps,
        is_possible=_could_wrap,
    ),
    Rule(
        "softmax-overflow",
        cortex_m("softmax"),
        Effect.MISCOMPUTES,
        when="A row's exponentials, with the greatest taken as 1, sum to 4,096 or more.",
        way_out="Return the logits, and leave the softmax out: int8 cannot hold such small shares.",
        test=_overflows,
        is_possible=lambda call: sum(call.input.shape[-1:]) >= _LARGEST_SUM,
    ),
)
