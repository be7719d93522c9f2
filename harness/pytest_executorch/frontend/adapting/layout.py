"""Where a tensor's elements lie in memory, after any reshapes and permutes that moved nothing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from operator import mul
from typing import NamedTuple, Self

Order = tuple[int, ...]  # Dimensions, from the outermost in memory to the innermost.

_MOST_DIMENSIONS = 4  # Of ExecuTorch's int8 transpose.


class DimPart(NamedTuple):
    """A dimension, a factor of one, or several that lie together."""

    size: int
    stride: int


class Transpose(NamedTuple):
    shape: list[int]
    dims: list[int]


def plain(rank: int) -> Order:
    return tuple(range(rank))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1) if rank > 2 else plain(rank)


@dataclass(frozen=True)
class Arrangement:
    shape: tuple[int, ...]
    parts: tuple[DimPart, ...]  # As the elements are counted, and as few as possible.

    @classmethod
    def of(cls, shape: Sequence[int], order: Order | None = None) -> Self:
        strides, stride = {}, 1
        for dim in reversed(order or plain(len(shape))):
            strides[dim], stride = stride, stride * shape[dim]
        return cls.of_parts(shape, (DimPart(size, strides[dim]) for dim, size in enumerate(shape)))

    @classmethod
    def of_parts(cls, shape: Sequence[int], parts: Iterable[DimPart]) -> Self:
        merged: list[DimPart] = []
        for part in (one for one in parts if one.size > 1):
            if merged and merged[-1].stride == part.size * part.stride:
                part = DimPart(merged.pop().size * part.size, part.stride)
            merged.append(part)
        return cls(tuple(shape), tuple(merged))

    def reshaped(self, shape: Sequence[int]) -> Self:
        return self.of_parts(shape, self.parts)

    def by_dimension(self) -> list[list[DimPart]] | None:
        """None if a reshape has cut across the parts."""
        if (parts := _cut(self.parts, _marks(self.shape))) is None:
            return None
        found: list[list[DimPart]] = []
        for size in self.shape:
            found.append([])
            while size > 1:
                found[-1].append(parts.pop(0))
                size //= found[-1][-1].size
        return found

    def permuted(self, dims: Sequence[int]) -> Self | None:
        if (parts := self.by_dimension()) is None:
            return None
        return self.of_parts([self.shape[dim] for dim in dims], chain(*(parts[d] for d in dims)))

    @property
    def order(self) -> Order | None:
        """None unless each dimension lies in one piece. Sizes of 1 go where convolutions want."""
        rank, parts = len(self.shape), self.by_dimension()
        if parts is None or any(len(one) > 1 for one in parts):
            return None
        by_stride = sorted(
            range(rank), key=lambda d: -parts[d][0].stride if parts[d] else -math.inf
        )
        usual = (channels_last(rank), plain(rank))[:: 1 if rank == 4 else -1]
        return next(one for one in (*usual, tuple(by_stride)) if self.of(self.shape, one) == self)

    def with_innermost(self, dim: int) -> Self:
        """Itself, if each row along that dimension lies together, even if out of order."""
        parts, size = self.by_dimension(), self.shape[dim]
        if parts is not None and all(one.size * one.stride <= size for one in parts[dim]):
            return self
        others = (one for one in self.order or plain(len(self.shape)) if one != dim)
        return self.of(self.shape, (*others, dim))

    def transposes_to(self, other: Self) -> list[Transpose]:
        """Each takes the bytes that the one before it left, as a contiguous tensor."""
        marks = {*_marks([one.size for one in self.parts]), *_marks([o.size for o in other.parts])}
        ours, theirs = _cut(self.parts, marks), _cut(other.parts, marks)
        if ours is None or theirs is None:
            between = self.of(self.shape)
            return self.transposes_to(between) + between.transposes_to(other)
        return list(_transposes([one.size for one in ours], _in_memory(ours), _in_memory(theirs)))


def _marks(sizes: Sequence[int]) -> list[int]:
    """For each size, the elements that it and those after it span."""
    return list(accumulate(reversed(sizes), mul))


def _cut(parts: Sequence[DimPart], marks: Iterable[int]) -> list[DimPart] | None:
    """The same parts, cut so that one ends at each mark."""
    found, inner = list[DimPart](), 1
    for size, stride in reversed(parts):
        for mark in sorted({one for one in marks if inner < one < inner * size}):
            factor = mark // inner
            if mark % inner or size % factor:
                return None
            found.append(DimPart(factor, stride))
            size, stride, inner = size // factor, stride * factor, mark
        found.append(DimPart(size, stride))
        inner *= size
    return found[::-1]


def _in_memory(parts: Sequence[DimPart]) -> list[int]:
    return sorted(range(len(parts)), key=lambda at: -parts[at].stride)


def _transposes(sizes: list[int], source: list[int], target: list[int]) -> Iterator[Transpose]:
    while source != target:
        runs = _runs(source, target)
        if len(runs) > _MOST_DIMENSIONS:  # Only the first part that is out of place moves.
            at = next(at for at, part in enumerate(target) if part != source[at])
            runs = _runs(source, list(dict.fromkeys(target[: at + 1] + source)))
        before = sorted(runs, key=lambda run: source.index(run[0]))
        shape = [math.prod(sizes[part] for part in run) for run in before]
        yield Transpose(shape, [before.index(run) for run in runs])
        source = list(chain(*runs))


def _runs(source: list[int], target: list[int]) -> list[list[int]]:
    """The target, in pieces that also lie together in the source."""
    runs: list[list[int]] = []
    for part in target:
        if runs and source.index(part) == source.index(runs[-1][-1]) + 1:
            runs[-1].append(part)
        else:
            runs.append([part])
    return runs
