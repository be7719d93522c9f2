"""Input tensors that are drawn only when a case is built."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..building import channels_last

Draw = Callable[[], Tensor]


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Draw:
    return lambda: torch.randn(shape).to(dtype)


def nhwc(*shape: int) -> Draw:
    """Channels-last in memory. The shape is torch's: batch, channels, height, width."""
    return lambda: channels_last(torch.randn(shape))


def between(low: float, high: float, *shape: int) -> Draw:
    return lambda: torch.empty(shape).uniform_(low, high)


def integers(low: int, high: int, *shape: int, dtype: torch.dtype = torch.int64) -> Draw:
    return lambda: torch.randint(low, high, shape, dtype=dtype)


def bools(*shape: int, share: float = 0.5) -> Draw:
    return lambda: torch.rand(shape) < share


def exactly(*values: float) -> Draw:
    return lambda: torch.tensor(values)
