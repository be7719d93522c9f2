"""What the NPU is told to do, as plain values. IFM is an operation's input, and OFM its output."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

Shape = tuple[int, int, int]  # Height, width and depth.
Pair = tuple[int, int]  # For the height, and for the width.


class RoundingMode(IntEnum):
    DOUBLE = 0
    TRUNCATE = 1
    NATURAL = 2


class Scale(NamedTuple):
    multiplier: int
    shift: int


class Extent(NamedTuple):
    region: int
    start: int
    size: int


@dataclass(frozen=True)
class FeatureMap:
    region: int
    shape: Shape
    element_bytes: int
    zero_point: int
    is_bricked: bool  # NHCWB16: each row holds its channels in bricks of 16.
    strides: Shape  # In bytes. The last is from one brick to the next.
    tiles: tuple[tuple[int, int, int], ...]  # The first row, the number of rows and the address.


@dataclass(frozen=True)
class Window:
    size: Pair  # With the dilation.
    stride: Pair
    dilation: Pair
    before: Pair  # The padding.
    after: Pair
    upscale: Literal["none", "nearest", "zeros"]

    @property
    def taps(self) -> Pair:
        (rows, columns), (down, across) = self.size, self.dilation
        return (rows - 1) // down + 1, (columns - 1) // across + 1


@dataclass(frozen=True)
class OutputStage:
    ofm: FeatureMap
    scale: Scale | None  # None if each channel has a record.
    rounding: RoundingMode
    limits: Pair
    table: Extent | None


@dataclass(frozen=True)
class Weights:
    streams: tuple[Extent, ...]  # One for each core that has channels.
    records: tuple[Extent, ...]
    cores: int
    group: int  # The output channels whose weights lie together.
    block_depth: int
    is_part_kernel: bool


@dataclass(frozen=True)
class NpuConvolution:
    name: Literal["convolution", "depthwise"]
    ifm: FeatureMap
    window: Window
    weights: Weights
    accumulator_bits: int
    output: OutputStage


@dataclass(frozen=True)
class Pooling:
    name: Literal["max pool", "average pool", "sum of channels"]
    ifm: FeatureMap
    window: Window
    output: OutputStage


@dataclass(frozen=True)
class Elementwise:
    name: str
    first: FeatureMap | int  # A scalar has lost its zero point.
    second: FeatureMap | int | None
    operand_scales: tuple[Scale, Scale] | None  # Of a sum or a difference.
    operand_rounding: RoundingMode
    output: OutputStage


@dataclass(frozen=True)
class Dma:
    source: Extent
    destination: Extent
    name = "DMA"


Operation = NpuConvolution | Pooling | Elementwise | Dma
