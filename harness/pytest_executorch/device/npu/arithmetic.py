"""What each operation computes, in integers that never overflow here."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...pte.values import Array
from .operations import Elementwise, NpuConvolution, OutputStage, Pooling, RoundingMode, Window
from .problems import Unverified
from .weights import Filters

_NEVER_GREATEST = -(1 << 30)
_COMBINATIONS: dict[str, Callable[..., Any]] = {
    **{"multiply": np.multiply, "add": np.add, "subtract": np.subtract},
    **{"minimum": np.minimum, "maximum": np.maximum},
}


def scaled(values: Array, multiplier: Any, shift: Any, rounding: RoundingMode) -> Array:
    """The multiplier and the shift are numbers, or arrays that broadcast."""
    if np.ndim(shift) == 0 and (multiplier, shift) == (1, 0):
        return values
    is_wide = (_largest(values) + 1) * int(np.max(multiplier)) >= 1 << 62 or np.max(shift) > 62
    multiplier, shift = (
        np.asarray(one, object if is_wide else np.int64) for one in (multiplier, shift)
    )
    product = (values.astype(object) if is_wide else values) * np.atleast_1d(multiplier)
    product += (1 << shift) >> 1
    if rounding is RoundingMode.DOUBLE and np.max(shift) > 31:
        product += np.where(values >= 0, 1 << 30, -(1 << 30)) * (shift > 31)
    product >>= shift
    return np.asarray(product.clip(-(1 << 61), 1 << 61) if is_wide else product, np.int64)


def convolved(conv: NpuConvolution, ifm: Array, filters: Filters) -> Array:
    shape, taps = (
        conv.output.ofm.shape,
        _taps(_padded(ifm, conv.window, conv.output, 0), conv.window, conv.output),
    )
    if conv.name == "depthwise":
        kind = (
            np.int32
            if conv.ifm.element_bytes == 1 and filters.weights.size < shape[2] << 12
            else np.int64
        )
        sums: Array = np.zeros(shape, kind)
        for at, seen in taps:
            sums += seen * filters.weights[at][0].astype(kind)
    else:  # A double holds these sums exactly, and has the fast matrix product.
        total = sum(
            seen.astype(float).reshape(-1, seen.shape[2]) @ filters.weights[at].astype(float)
            for at, seen in taps
        )
        sums = np.asarray(total).astype(np.int64).reshape(shape)
    if _largest(sums) >> conv.accumulator_bits - 1:
        raise Unverified(f"its accumulator of {conv.accumulator_bits} bits overflows")
    return scaled(sums + filters.biases, filters.multipliers, filters.shifts, conv.output.rounding)


def pooled(pool: Pooling, ifm: Array) -> Array:
    window, output = pool.window, pool.output
    if pool.name == "max pool":
        return _reduced(np.maximum, _padded(ifm, window, output, _NEVER_GREATEST), window, output)
    sums = _reduced(np.add, _padded(ifm, window, output, 0), window, output)
    if pool.name == "sum of channels":
        sums = sums.sum(2, keepdims=True)
    if any((*window.before, *window.after)):  # The NPU divides by the points that are no padding.
        ones = np.ones((*ifm.shape[:2], 1), np.int32)
        counts = _reduced(np.add, _padded(ones, window, output, 0), window, output)
        return np.asarray(np.sign(sums) * ((2 * abs(sums) + counts) // (2 * counts)))
    assert output.scale
    return scaled(sums, *output.scale, output.rounding)


def combined(operation: Elementwise, first: Array, second: Array) -> Array:
    name, output = operation.name, operation.output
    first, second = np.broadcast_arrays(first.astype(np.int64), second.astype(np.int64))
    if name.startswith("shift"):
        if second.min() < 0 or second.max() > 31:
            raise Unverified("it shifts by less than 0, or by more than 31")
        return (
            first << second if name == "shift left" else scaled(first, 1, second, output.rounding)
        )
    if operation.operand_scales:
        pairs = zip((first, second), operation.operand_scales, strict=True)
        first, second = (scaled(one, *scale, operation.operand_rounding) for one, scale in pairs)
    values: Array = abs(first) if name == "absolute value" else _COMBINATIONS[name](first, second)
    if name in ("minimum", "maximum"):
        return values
    assert output.scale
    return scaled(values, *output.scale, output.rounding)


def finished(values: Array, output: OutputStage, table: bytes) -> Array:
    """With the zero point, the limits and the table."""
    values = values + output.ofm.zero_point
    if output.ofm.element_bytes == 4:
        if values.min() < -(1 << 31) or values.max() >= 1 << 31:
            raise Unverified("an int32 result overflows")
        return values
    values = values.clip(*output.limits, out=values)
    if not table:
        return values
    if output.ofm.element_bytes == 1:
        return np.asarray(np.frombuffer(table, np.int8)[values + 128])
    pairs = np.frombuffer(table, "<i2").reshape(-1, 2).astype(np.int32)[(values + 32768) >> 7]
    between = pairs[..., 0] + ((pairs[..., 1] * (values & 127) + 64) >> 7)
    if _largest(between) >> 15:
        raise Unverified("an int16 table's slope leads out of the range")
    return np.asarray(between)


def _largest(values: Array) -> int:
    """Of the magnitudes, as two's complement counts them."""
    return max(int(values.max()), -1 - int(values.min()), 0)


def _padded(ifm: Array, window: Window, output: OutputStage, filler: int) -> Array:
    if window.upscale == "nearest":
        ifm = ifm.repeat(2, 0).repeat(2, 1)
    elif window.upscale == "zeros":
        spread = np.zeros((2 * ifm.shape[0], 2 * ifm.shape[1], ifm.shape[2]), ifm.dtype)
        spread[::2, ::2], ifm = ifm, spread
    spans = zip(output.ofm.shape, window.stride, window.size, strict=False)
    height, width = ((count - 1) * step + size for count, step, size in spans)
    (top, left), (bottom, right) = window.before, window.after
    ifm = ifm[: height - top - bottom, : width - left - right]
    if ifm.shape[:2] == (height, width):
        return ifm
    return np.pad(ifm, ((top, bottom), (left, right), (0, 0)), constant_values=filler)


def _taps(
    padded: Array, window: Window, output: OutputStage
) -> Iterator[tuple[tuple[int, int], Array]]:
    """For each point of the kernel, what it meets at each point of the output."""
    (height, width, _), (down, across) = output.ofm.shape, window.stride
    for row, column in np.ndindex(window.taps):
        seen = padded[row * window.dilation[0] :: down, column * window.dilation[1] :: across]
        yield (row, column), seen[:height, :width]


def _reduced(combine: np.ufunc, padded: Array, window: Window, output: OutputStage) -> Array:
    """Along one axis, and then the other."""
    for axis in (0, 1):
        if (window.size[axis], window.stride[axis]) != (1, 1):
            windows = np.lib.stride_tricks.sliding_window_view(padded, window.size[axis], axis)
            chosen = windows[(slice(None),) * axis + (slice(None, None, window.stride[axis]),)]
            padded = combine.reduce(np.ascontiguousarray(np.moveaxis(chosen, -1, 0)), 0, np.int64)
    return padded
