"""Inputs with structure. White noise would average out in a pool and leave a constant output."""

import torch
from torch import Tensor
from torch.nn import functional

from ..building import channels_last, seeded

_KNOTS = 3
_GRAIN = 0.1


def signal(*shape: int) -> Tensor:
    """For each batch item and channel: a level, a slow wave and some grain. Images are NHWC."""
    if len(shape) == 2:
        return signal(shape[0], 1, shape[1]).squeeze(1)
    batch, channels, *extent = shape
    level = _uniform(batch, channels, *[1] * len(extent))
    knots = _uniform(batch, channels, *[_KNOTS] * len(extent))
    is_image = len(extent) == 2
    wave = functional.interpolate(
        knots, extent, mode="bilinear" if is_image else "linear", align_corners=True
    )
    drawn = level + wave + _GRAIN * _uniform(*shape)
    return channels_last(drawn) if is_image else drawn


def inputs_like(inputs: tuple[Tensor, ...], count: int, seed: int = 1) -> list[tuple[Tensor, ...]]:
    """More inputs for a network, to calibrate it or to check it."""
    with seeded(seed):
        return [tuple(signal(*tensor.shape) for tensor in inputs) for _ in range(count)]


def _uniform(*shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-1, 1)
