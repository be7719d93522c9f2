"""Small tools for making test models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

Example = tuple[nn.Module, tuple[Any, ...]]


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Repeatable draws that leave the global generator as it was. Also a decorator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def channels_last(tensor: Tensor) -> Tensor:
    # Unlike contiguous(), to() also restrides a tensor with one channel.
    return tensor.to(memory_format=torch.channels_last)


class Formula(nn.Module):
    """A function as a module. It is given the layers first, then the inputs."""

    def __init__(self, function: Callable[..., Any], **layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, *inputs: Any) -> Any:
        return self.function(*self.children(), *inputs)
