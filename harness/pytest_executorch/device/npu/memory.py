"""The NPU's regions. They know which of their bytes have been written."""

from collections.abc import Iterator
from enum import StrEnum
from functools import partial

import numpy as np

from ...pte.values import Array
from .operations import Extent, FeatureMap
from .problems import Violation

CONSTANTS, SCRATCH, FAST_SCRATCH, SHRAM = 0, 1, 2, -1

_NAMES = {
    CONSTANTS: "the weights",
    SCRATCH: "the scratch",
    FAST_SCRATCH: "the fast scratch",
    SHRAM: "the SHRAM",
}
_BRICK = 16
_WRITTEN = -1  # As an element of any size.


class _Access(StrEnum):
    READ = "reads"
    WRITE = "writes"


class Regions:
    def __init__(self, constants: bytes, sizes: dict[int, int]) -> None:
        self._bytes = {region: np.zeros(size, np.int8) for region, size in sizes.items()}
        self._marks = {region: np.zeros(size, np.int8) for region, size in sizes.items()}
        self._bytes[CONSTANTS] = np.frombuffer(constants, np.int8)

    def read(self, extent: Extent) -> bytes:
        span = self._span(extent, _Access.READ)
        if extent.region != CONSTANTS and not self._marks[extent.region][span].all():
            raise _unwritten(extent.region)
        return self._bytes[extent.region][span].tobytes()

    def write(self, extent: Extent, data: bytes) -> None:
        span = self._span(extent, _Access.WRITE)
        self._bytes[extent.region][span] = np.frombuffer(data, np.int8)
        self._marks[extent.region][span] = _WRITTEN

    def copy(self, source: Extent, destination: Extent) -> None:
        """It may carry gaps along, which stay gaps."""
        taken, given = self._span(source, _Access.READ), self._span(destination, _Access.WRITE)
        self._bytes[destination.region][given] = self._bytes[source.region][taken]
        marks = _WRITTEN if source.region == CONSTANTS else self._marks[source.region][taken]
        self._marks[destination.region][given] = marks

    def load(self, ifm: FeatureMap) -> Array:
        """Less its zero point."""
        values: Array = np.empty(ifm.shape, np.int64 if ifm.element_bytes == 4 else np.int32)
        for part, stored, marks in self._pieces(ifm, values, _Access.READ):
            if marks is not None and not (marks == _WRITTEN).all():
                raise _unwritten(ifm.region)
            part[...] = stored
        if ifm.zero_point:
            values -= ifm.zero_point
        return values

    def store(self, ofm: FeatureMap, values: Array) -> None:
        for part, stored, marks in self._pieces(ofm, np.ascontiguousarray(values), _Access.WRITE):
            assert marks is not None
            stored[...], marks[...] = part, _WRITTEN

    def _pieces(
        self, where: FeatureMap, values: Array, access: _Access
    ) -> Iterator[tuple[Array, Array, Array | None]]:
        """Parts of the values, each with the memory and the marks that hold it."""
        size, region = where.element_bytes, where.region
        for part, start, strides in _parts(where, values):
            reaches = [(count - 1) * step for count, step in zip(part.shape, strides, strict=True)]
            lowest = start + sum(min(one, 0) for one in reaches)
            self._span(Extent(region, lowest, sum(map(abs, reaches)) + size), access)
            view = partial(np.ndarray, part.shape, f"<i{size}", offset=start, strides=strides)
            marks: Array | None = None if region == CONSTANTS else view(self._marks[region])
            yield part, view(self._bytes[region]), marks

    def _span(self, extent: Extent, access: _Access) -> slice:
        region, start, size = extent
        if region not in self._bytes:
            raise Violation(f"it {access} region {region}, which the program does not have")
        if region == CONSTANTS and access is _Access.WRITE:
            raise Violation("it writes to the weights")
        if start < 0 or start + size > len(self._bytes[region]):
            held = f"{_NAMES[region]}, which has {len(self._bytes[region]):,}"
            raise Violation(f"it {access} bytes {start:,} to {start + size:,} of {held}")
        return slice(start, start + size)


def _parts(where: FeatureMap, values: Array) -> Iterator[tuple[Array, int, tuple[int, ...]]]:
    """Each has one address, and one stride for each axis."""
    (down, across, deeper), size = where.strides, where.element_bytes
    bricks, rest = divmod(where.shape[2], _BRICK)
    for first, rows, address in where.tiles:
        tile = values[first : first + rows]
        if not where.is_bricked:
            yield tile, address, (down, across, size)
            continue
        if bricks:
            whole = tile[..., : bricks * _BRICK].reshape(*tile.shape[:2], bricks, _BRICK)
            yield whole, address, (down, _BRICK * size, deeper, size)
        if rest:
            yield tile[..., -rest:], address + bricks * deeper, (down, _BRICK * size, size)


def _unwritten(region: int) -> Violation:
    return Violation(f"it reads bytes of {_NAMES[region]} that nothing has written")
