"""Random weights of a trained network's size.

With torch's initial weights, the signal fades within a few layers and the output is its bias.
These keep the signal's size, as training does, and pass rounding noise on just as well.
"""

import torch
from torch import Tensor, nn

from ..building import Example
from .data import signal

_BATCH = 32


def conditioned(module: nn.Module, *shape: int) -> Example:
    """Draws Kaiming weights, and fits each norm in one pass over inputs of that shape."""
    hooks = []
    for layer in module.eval().modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        elif isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(_fit_norm))
    with torch.no_grad():
        module(signal(_BATCH, *shape[1:]))
    for hook in hooks:
        hook.remove()
    return module, (signal(*shape),)


def _fit_norm(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
    norm.running_var.copy_(inputs[0].var((0, 2, 3)))
    norm.weight.uniform_(0.8, 1.2)
    # With half of each layer's units off, a random MobileNet is too chaotic for int8.
    norm.bias.uniform_(0.5, 1.5)
