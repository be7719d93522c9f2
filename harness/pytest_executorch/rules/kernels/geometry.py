"""A convolution's sizes, and the path that CMSIS-NN takes for it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

from ...pte.method import TensorSpec
from .call import KernelCall, Malformed
from .rule import DSP, HELIUM

HELIUM_BLOCK_CHANNELS = 124  # A depthwise convolution takes so many at a time.
_MOST_ROLLING_CHANNELS = 16


class Route(Enum):
    POINTWISE = auto()
    ONE_ROW = auto()
    GENERAL = auto()
    DEPTHWISE_3X3 = auto()
    DEPTHWISE_FAST = auto()
    DEPTHWISE_BY_FOUR = auto()
    DEPTHWISE_GENERAL = auto()
    ROLLING = auto()  # Transposed, through a ring of rows of sums.
    REVERSED = auto()  # Transposed, as a plain convolution with its kernel flipped.


class Axis(NamedTuple):
    size: int
    result: int
    kernel: int
    stride: int
    padding: int  # Before the first element.
    dilation: int
    output_padding: int

    @property
    def left_over(self) -> int:
        """How many elements of the padded input no window reaches."""
        return self.size + 2 * self.padding - (self.result - 1) * self.stride - self.kernel

    @property
    def padded_results(self) -> int:
        """How many windows reach into the padding at the start."""
        return -(-self.padding // self.stride)


def nchw(call: KernelCall, spec: TensorSpec) -> tuple[int, int, int, int]:
    if len(spec.shape) != 4:
        raise Malformed
    batch, first, second, third = spec.shape
    return (batch, third, first, second) if call.is_nhwc else (batch, first, second, third)


@dataclass(frozen=True)
class Convolution:
    core: str
    batch: int
    channels: int
    results: int  # Channels too.
    groups: int
    height: Axis
    width: Axis
    has_bias: bool
    is_depthwise: bool
    is_transposed: bool
    scratch: TensorSpec

    @classmethod
    def of(cls, call: KernelCall) -> Self:
        is_depthwise, is_transposed = "depthwise" in call.operator, "transpose" in call.operator
        batch, channels, *sizes = nchw(call, call.input)
        _, results, *result_sizes = nchw(call, call.output)
        weight, stride, padding = call.tensor(1).shape, call.integers(3), call.integers(4)
        dilation = call.integers(6 if is_transposed else 5)
        extra = call.integers(5) if is_transposed else [0, 0]
        lists = sizes, result_sizes, weight[1:3], stride, padding[:2], dilation, extra
        if len(weight) != 4 or any(len(one) != 2 for one in lists):
            raise Malformed
        if min(channels, *weight, *stride) < 1 or (not is_depthwise and channels % weight[3]):
            raise Malformed
        height, width = map(Axis._make, zip(*lists, strict=True))
        return cls(
            *(call.chip.core, batch, channels, results),
            *(channels if is_depthwise else channels // weight[3], height, width),
            *(call.argument(2) is not None, is_depthwise, is_transposed),
            call.tensor(13 if is_depthwise or is_transposed else 12),
        )

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.height, self.width

    @property
    def taps(self) -> int:
        return self.height.kernel * self.width.kernel

    @property
    def pixels(self) -> int:
        """Of one image of the output."""
        return self.height.result * self.width.result

    @property
    def is_converted(self) -> bool:
        """Helium runs a depthwise convolution of one channel as a plain one."""
        return self.is_depthwise and self.core == HELIUM and self.channels == 1 < self.results

    @property
    def route(self) -> Route:
        if self.is_transposed:
            is_small = all(axis.stride <= 2 for axis in self.axes)
            is_deep = self.channels > _MOST_ROLLING_CHANNELS
            return Route.REVERSED if is_small and is_deep else Route.ROLLING
        is_dilated = any(axis.dilation != 1 for axis in self.axes)
        if self.is_depthwise and not self.is_converted:
            return self._depthwise_route(is_dilated)
        height, width = self.axes
        if self.groups > 1:
            return Route.GENERAL
        if self.taps == 1 and not (is_dilated or height.padding or width.padding):
            return Route.POINTWISE
        is_row = height.size == height.kernel == width.dilation == 1
        is_aligned = width.stride * self.channels % 4 == 0
        return Route.ONE_ROW if self.core == HELIUM and is_row and is_aligned else Route.GENERAL

    def _depthwise_route(self, is_dilated: bool) -> Route:
        multiplier = self.results // self.channels
        if is_dilated or (multiplier != 1 and multiplier % 4):
            return Route.DEPTHWISE_GENERAL
        if multiplier != 1:
            return Route.DEPTHWISE_BY_FOUR
        if self.core != HELIUM and all(one.kernel == 3 and one.padding <= 1 for one in self.axes):
            return Route.DEPTHWISE_3X3
        return Route.DEPTHWISE_FAST if self.core in (HELIUM, DSP) else Route.DEPTHWISE_GENERAL

    @property
    def splits_its_row(self) -> bool:
        """Whether the one-row path keeps the work. It hands a row that is all edges on."""
        return self.route is Route.ONE_ROW and 2 * self.width.padded_results <= self.width.result
