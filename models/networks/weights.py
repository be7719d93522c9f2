"""Random weights that behave like trained ones.

With torch's initial weights, the signal fades within a few layers and the output is its bias.
Merely scaled up, they pass rounding noise as well as they pass signal, so that two correct int8
implementations end several steps apart. Here each layer listens only to the directions in which
its input really varies, as a trained layer does, and so damps the noise.
"""

import torch
from torch import Tensor, nn

from ..building import Example
from .data import signal

_BATCH = 32
_DIRECTIONS = 6
_TAP_SPREAD = 0.5

_Layer = nn.Linear | nn.Conv1d | nn.Conv2d
_Norm = nn.BatchNorm1d | nn.BatchNorm2d


def conditioned(module: nn.Module, *shape: int) -> Example:
    """Sets the weights layer by layer, in one pass over inputs of that shape."""
    module.eval()
    hooks = [
        layer.register_forward_pre_hook(_fit_layer if isinstance(layer, _Layer) else _fit_norm)
        for layer in module.modules()
        if isinstance(layer, _Layer | _Norm)
    ]
    with torch.no_grad():
        module(signal(_BATCH, *shape[1:]))
    for hook in hooks:
        hook.remove()
    return module, (signal(*shape),)


def _fit_layer(layer: _Layer, inputs: tuple[Tensor]) -> None:
    (x,) = inputs
    channel_dim = -1 if isinstance(layer, nn.Linear) else 1
    weight = _smooth_filters(layer.weight.shape)
    if weight.shape[1] > _DIRECTIONS:
        weight = torch.einsum("oi...,ij->oj...", weight, _projection(_rows(x, channel_dim)))
    layer.weight.copy_(weight)

    response = _rows(layer.forward(x), channel_dim)
    gain = 1 / response.var(0).mean().sqrt()
    layer.weight.mul_(gain)
    if layer.bias is not None:
        layer.bias.add_((layer.bias - response.mean(0)) * gain)


def _fit_norm(norm: _Norm, inputs: tuple[Tensor]) -> None:
    rows = _rows(inputs[0], 1)
    norm.running_mean.copy_(rows.mean(0))
    # The shared part keeps a quiet channel from being amplified along with its noise.
    norm.running_var.copy_((rows.var(0) + rows.var(0).mean()) / 2)
    norm.weight.mul_(torch.empty_like(norm.weight).uniform_(0.8, 1.2))
    norm.bias.uniform_(0.0, 1.0)


def _smooth_filters(shape: torch.Size) -> Tensor:
    """The taps of a filter share a sign on average, but differ, so that their order matters."""
    gains = torch.randn(*shape[:2], *[1] * (len(shape) - 2))
    if shape[1] == 1:  # A channel has no other path through a depthwise filter.
        gains = gains.sign()
    return gains * (1 + _TAP_SPREAD * torch.randn(shape))


def _projection(rows: Tensor) -> Tensor:
    """Onto the principal components."""
    directions = torch.linalg.eigh(rows.T.cov().double()).eigenvectors[:, -_DIRECTIONS:]
    return (directions @ directions.T).float()


def _rows(tensor: Tensor, channel_dim: int) -> Tensor:
    return tensor.movedim(channel_dim, -1).flatten(0, -2)
