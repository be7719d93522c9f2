"""The geometry of the page's pictures, which the templates turn into SVG."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..pte.lifetimes import Lifetime
from .stored.schema import Mismatch

# The share of the tolerance up to which a cell of an error map takes each colour.
_ERROR_LEVELS = (0, 1, 4, 16)
_MOST_TICKS = 14


class Band(NamedTuple):
    """The rows of an error map that show one channel, or several together."""

    row: int
    label: str


def colour_runs(row: list[float]) -> list[tuple[int, int, int]]:
    """The start, length and colour of each stretch of one colour in a row of an error map."""
    runs, start = [], 0
    for level, cells in groupby(row, lambda used: sum(used > top for top in _ERROR_LEVELS)):
        length = len(list(cells))
        runs.append((start, length, level))
        start += length
    return runs


def channel_bands(mismatch: Mismatch) -> Iterator[Band]:
    if len(mismatch.shape) < 3 or not mismatch.channels:
        return
    batch, channels = mismatch.shape[0], max(mismatch.shape[1], 1)

    def name(number: int) -> str:
        return str(number) if batch == 1 else str(list(divmod(number, channels)))

    firsts = list(dict.fromkeys(mismatch.channels))
    for first, end in zip(firsts, [*firsts[1:], batch * channels], strict=True):
        label = name(first) if end - first == 1 else f"{name(first)}-{name(end - 1)}"
        yield Band(mismatch.channels.index(first), label)


def plan_paths(plan: Sequence[Lifetime]) -> dict[str, str]:
    """One path for each role, since an element for each tensor makes a long report slow."""
    paths = defaultdict[str, str](str)
    for one in plan:
        length = one.last - one.first + 1
        paths[one.role] += f"M{one.first} {one.offset}h{length}v{one.size}h-{length}z"
    return dict(sorted(paths.items()))


def ticks(instructions: int) -> range:
    return range(0, instructions, math.ceil(instructions / _MOST_TICKS) or 1)


class Plot(NamedTuple):
    """A line in a box of 100 by 100, with y downwards, and the values at the box's ends."""

    points: list[tuple[float, float]]
    lowest: float
    highest: float

    @property
    def line(self) -> str:
        return " ".join(f"{x:.4g},{y:.4g}" for x, y in self.points)


def plot(values: Sequence[tuple[float, float]], last: float | None = None) -> Plot:
    """x runs from 0 to `last`, or to that of the last value."""
    lowest, highest = min(y for _, y in values), max(y for _, y in values)
    width, height = last or values[-1][0] or 1, highest - lowest
    points = [(100 * x / width, 100 * (highest - y) / height if height else 50) for x, y in values]
    return Plot(points, lowest, highest)
