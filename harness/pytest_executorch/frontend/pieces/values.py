"""A piece's tensors: captured from the model, or drawn from a seed."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_DIGITS = 3


def uniform(seed: int, low: float, high: float, shape: list[int]) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    return low + (high - low) * torch.rand(shape, generator=generator)


def integers(seed: int, low: int, high: int, shape: list[int]) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(low, high + 1, shape, generator=generator)


@dataclass(frozen=True)
class Draw:
    seed: int
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Value:
    tensor: Tensor
    draw: Draw | None = None  # None if it holds the user's own numbers.

    def drawn(self, seed: int) -> "Value":
        """Random numbers of the same range. Itself, if it has no such range."""
        tensor = self.tensor
        if self.draw or tensor.numel() == 0 or tensor.is_complex():
            return self
        low, high = tensor.min().item(), tensor.max().item()
        if not math.isfinite(high - low) or (isinstance(high, int) and high + 1 >= 1 << 63):
            return self
        if tensor.is_floating_point():
            draw = Draw(seed, float(f"{low:.{_DIGITS}g}"), float(f"{high:.{_DIGITS}g}"))
        else:
            draw = Draw(seed, int(low), int(high))
        return Value(_laid_out_like(tensor, _numbers(draw, tensor, list(tensor.shape))), draw)

    def resized(self, shape: list[int]) -> "Value":
        """No size may grow."""
        if shape == list(self.tensor.shape):
            return self
        if self.draw:
            numbers = _numbers(self.draw, self.tensor, shape)
        else:
            numbers = self.tensor[tuple(map(slice, shape))]
        return Value(_laid_out_like(self.tensor, numbers), self.draw)


def captured(tensor: Tensor) -> Value:
    """A copy of a result, in one of the two layouts that a program gives its tensors."""
    layout = torch.channels_last if is_channels_last(tensor) else torch.contiguous_format
    return Value(tensor.detach().clone(memory_format=layout))


def is_channels_last(tensor: Tensor) -> bool:
    """By the strides, since with one channel torch calls a tensor contiguous in both layouts."""
    return tensor.dim() == 4 and tensor.stride(1) == 1 and not has_plain_strides(tensor)


def has_plain_strides(tensor: Tensor) -> bool:
    return tensor.stride() == torch.empty(tensor.shape, device="meta").stride()


def _numbers(draw: Draw, like: Tensor, shape: list[int]) -> Tensor:
    if like.is_floating_point():
        return uniform(draw.seed, draw.low, draw.high, shape)
    return integers(draw.seed, int(draw.low), int(draw.high), shape)


def _laid_out_like(like: Tensor, numbers: Tensor) -> Tensor:
    strides = like.stride()
    order = sorted(range(like.dim()), key=lambda axis: -strides[axis])
    if is_channels_last(like):
        order = [0, 2, 3, 1]
    return torch.empty_permuted(numbers.shape, order, dtype=like.dtype).copy_(numbers)
