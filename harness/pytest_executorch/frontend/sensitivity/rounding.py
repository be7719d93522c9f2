"""One observer's rounding, which can be switched on alone, and what it does to its tensor."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ...verify.sensitivity import Cause

_LEVELS = 256
_DWARFING = 12  # Times the usual channel.
_STEADY = 12  # A channel's largest value over its mean, beyond which that is an outlier.
_FEW_LEVELS = 32
_BULK = (0.005, 0.995)


class Rounding(torch.nn.Module):
    def __init__(self, observer: Any, scales: tuple[Tensor, Tensor], noun: str) -> None:
        """`noun` is what its owner calls the tensor."""
        super().__init__()
        self.is_on, self.usage = False, RangeUse(noun, None)
        self.is_watching, self._noun = False, noun
        self._scale, self._zero_point = scales
        self._axis = getattr(observer, "ch_axis", None) or 0
        span = torch.iinfo(observer.dtype)
        self._ends = (observer.quant_min or span.min, observer.quant_max or span.max)
        self._calibrated = _bulk_in_steps(observer, self._scale)
        self.has_codes = span.bits == 8

    def watch(self) -> None:
        self.is_watching, self.usage = True, RangeUse(self._noun, self._calibrated)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.is_on or (self.is_watching and self.has_codes)) or not x.numel():
            return x
        shape = [-1 if dim == self._axis else 1 for dim in range(x.dim())]
        scale, zero_point = (one.view(shape) for one in (self._scale, self._zero_point))
        steps = x / scale
        rounded = (steps.round() + zero_point).clamp(*self._ends) - zero_point
        if self.is_watching:
            self.usage.add(steps, rounded)
        return (rounded * scale).to(x.dtype) if self.is_on else x


def _bulk_in_steps(observer: Any, scale: Tensor) -> float | None:
    """The span of all but a hundredth of the calibration values, if the observer kept that."""
    if (counts := getattr(observer, "histogram", None)) is None:
        return None
    return _bulk(counts) / len(counts) * float((observer.max_val - observer.min_val) / scale)


def _bulk(counts: Tensor) -> int:
    shares = counts.double().cumsum(0) / counts.sum()
    low, high = torch.searchsorted(shares, torch.tensor(_BULK).double()).tolist()
    return int(high - low + 1)


class RangeUse:
    """Of one tensor's levels, over some samples. Sizes are in steps."""

    def __init__(self, noun: str, calibrated: float | None) -> None:
        self._noun, self._calibrated = noun, calibrated
        self._counts = torch.zeros(2 * _LEVELS)
        self._clipped, self._lost, self._largest = 0, 0.0, 0.0
        # By dimension and its size: each channel's sum and largest value, and how many it had.
        self._channels: dict[tuple[int, int], tuple[Tensor, Tensor, int]] = {}

    def add(self, steps: Tensor, rounded: Tensor) -> None:
        steps, rounded = steps.nan_to_num(0, 0, 0), rounded.nan_to_num(0)
        self._counts += (rounded.flatten().long() + _LEVELS).bincount(minlength=2 * _LEVELS)
        beyond, sizes = (steps - rounded).abs(), steps.abs()
        self._clipped += int((beyond > 1).sum())
        self._lost += float(beyond[beyond > 1].square().sum())
        self._largest = max(self._largest, float(beyond.max()))
        dims = (0, 1) if self._noun == "weights" else (1, steps.dim() - 1)
        for dim in {one for one in dims if 0 <= one < steps.dim()}:
            rows = sizes.movedim(dim, 0).reshape(steps.shape[dim], -1)
            zeros = torch.zeros(len(rows))
            total, most, count = self._channels.get((dim, len(rows)), (zeros, zeros, 0))
            added = total + rows.sum(1), most.maximum(rows.amax(1)), count + rows.shape[1]
            self._channels[dim, len(rows)] = added

    def findings(self) -> Iterator[tuple[float, Cause, str]]:
        """Each with how many times an ordinary rounding's error it makes."""
        count, noun = int(self._counts.sum()), self._noun
        if not count:
            return
        if self._lost > count:
            share, reach = self._clipped / count, self._largest / _LEVELS
            words = f"{share:.1%} of its {noun} is clipped, by up to {reach:.2g} times the range"
            yield (12 * self._lost / count) ** 0.5, "clipping", words
        used = _bulk(self._counts)
        if dwarfing := max(self._dwarfing(), default=None):
            ratio, channel = dwarfing
            yield (
                ratio,
                "channel",
                f"channel {channel} of its {noun} is {ratio:,.0f} times the usual one",
            )
        elif self._calibrated is not None and self._calibrated < _FEW_LEVELS:
            words = (
                f"99% of the calibration values span {max(self._calibrated, 1):.0f} of 256 levels"
            )
            yield (
                _LEVELS / max(self._calibrated, 1),
                "outlier",
                f"an outlier sets the range of its {noun}: {words}",
            )
        elif used < _FEW_LEVELS <= count:
            yield (
                _LEVELS / used,
                "levels",
                f"only {used} of the 256 levels of its {noun} are in use",
            )

    def _dwarfing(self) -> Iterator[tuple[float, int]]:
        for total, most, count in self._channels.values():
            top, live = int(total.argmax()), total[total > 0]
            if len(live) > 1 and most[top] <= _STEADY * total[top] / count:
                ratio = float(total[top] / live.median())
                yield from [(ratio, top)] * (ratio >= _DWARFING)
