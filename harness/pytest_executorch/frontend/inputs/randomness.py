"""What follows from the seed: a test's random generators, and variations of its inputs."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from ...verify.stages.weak_data import value_range
from ..graph.tensors import TorchValue, to_numpy


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def perturbations(
    example: Sequence[TorchValue], count: int, seed: int
) -> Iterator[list[TorchValue]]:
    """The first negates the float inputs, and the rest are drawn from each one's own range.

    Integer and bool tensors are only shuffled, since any other value may be an invalid index.
    """
    generator = torch.Generator().manual_seed(seed)
    return ([_vary(value, turn, generator) for value in example] for turn in range(count))


def _vary(value: TorchValue, turn: int, generator: torch.Generator) -> TorchValue:
    if not isinstance(value, torch.Tensor) or value.numel() == 0:
        return value
    varied = torch.empty_like(value)
    if not value.is_floating_point():
        order = torch.randperm(value.numel(), generator=generator)
        return varied.copy_(value.flatten()[order].view(value.shape))
    low, high = value_range([to_numpy(value)])
    if turn == 0 and low < 0 < high:
        return varied.copy_(-value)
    if turn == 0 and low < high:  # Data of one sign may have to keep it, so it is mirrored.
        return varied.copy_(low + high - value)
    if low == high:
        low, high = sorted((low / 2, low)) if low else (0, 1)
    drawn = low + (high - low) * torch.rand(value.shape, generator=generator, dtype=torch.float64)
    return varied.copy_(torch.where(value.isfinite(), drawn, value))
