"""Known faults in the middle of a network of 30 layers that are right."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from .building import Example, channels_last, seeded
from .known_faults import CASES

LAYERS = 30


def _around(fault: nn.Module, convolution: type[nn.Module], before: int, after: int) -> nn.Module:
    """`before` and `after` are the channels that the fault takes and gives."""

    def half(first: int, last: int) -> list[nn.Module]:
        widths = [first, *[8] * (LAYERS // 4), last]
        layers = []
        for inputs, outputs in pairwise(widths):
            layer = convolution(inputs, outputs, 3, padding=1)
            # Close to an identity, or the signal would fade into the biases, and the fault with it.
            layer.weight.data += nn.init.dirac_(torch.empty_like(layer.weight))
            layers += [layer, nn.ReLU()]
        return layers[:-1]

    return nn.Sequential(*half(4, before), fault, *half(after, 4)).eval()


@seeded()
def nhwc_cat() -> Example:
    model = _around(CASES["nhwc_cat"]()[0], nn.Conv2d, 3, 6)
    return model, (channels_last(torch.randn(1, 4, 12, 12)),)


@seeded()
def _before_conv1d(name: str) -> Example:
    return _around(CASES[name]()[0], nn.Conv1d, 4, 4), (torch.randn(1, 4, 32),)


# Each with the options under which it fails.
BURIED: dict[str, tuple[Callable[[], Example], dict[str, object]]] = {
    "nhwc_cat": (nhwc_cat, {}),
    "sigmoid_relu_conv1d": (lambda: _before_conv1d("sigmoid_relu_conv1d"), {}),
    "tanh_conv1d": (lambda: _before_conv1d("tanh_conv1d"), {"explicit_layout": True}),
}
