"""How often the loops of a kernel run. A table gives each loop its instructions."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ..pte.method import TensorSpec
from ..rules.kernels.geometry import Axis

Counts = dict[str, float]


class Work(NamedTuple):
    path: str  # The kernel, and after a space the way that it takes for this call.
    counts: Counts


def elements(spec: TensorSpec) -> int:
    return math.prod(spec.shape)


def up(count: int, size: int) -> int:
    return -(-count // size)


def runs(name: str, count: float, length: int) -> Counts:
    """So many passes over a row, which a kernel may take in vectors, in words or one by one."""
    pieces = {
        "": 1,
        " vectors": up(length, 16),
        " quads": up(length, 4),
        " words": length // 4,
        " leftovers": length % 4,
        " elements": length,
    }
    return {name + piece: count * times for piece, times in pieces.items()}


def taps_inside(axis: Axis) -> int:
    """Summed over the windows: the taps that do not fall into the padding."""
    total = 0
    for tap in range(min(axis.kernel, 1 << 12)):
        offset = tap * axis.dilation - axis.padding
        first, last = max(up(-offset, axis.stride), 0), (axis.size - 1 - offset) // axis.stride
        total += max(min(last, axis.result - 1) - first + 1, 0)
    return total


def windows(height: Axis, width: Axis) -> Counts:
    """Of one channel of one image."""
    pixels, rows = height.result * width.result, taps_inside(height)
    inside = rows * taps_inside(width)
    return {
        "lines": height.result,
        "pixels": pixels,
        "rows": rows * width.result,
        "padded rows": pixels * height.kernel - rows * width.result,
        "taps": inside,
        "padded taps": pixels * height.kernel * width.kernel - inside,
    }


def each(outer: Mapping[str, float], inner: Mapping[str, float]) -> Counts:
    """One set of loops inside another."""
    return {
        " x ".join(filter(None, (name, other))): count * times
        for name, count in outer.items()
        for other, times in inner.items()
    }
