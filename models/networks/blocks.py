"""Blocks of larger networks, for their mix of operators."""

import torch
from torch import Tensor, nn

from ..building import Example, seeded
from .data import signal
from .layers import conv_norm
from .weights import conditioned


@seeded()
def encoder_layer() -> Example:
    """Torch's own transformer layer: 8 tokens of 32 features, 4 heads."""
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    for linear in (layer.self_attn.out_proj, layer.linear1, layer.linear2):
        nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
    return layer.eval(), (signal(1, 8, 32),)


@seeded()
def yolo_block() -> Example:
    """A strided convolution, a residual bottleneck and a detection head, with in-place SiLU."""
    head = nn.Conv2d(16, 6, 1)
    # Four box coordinates, then two scores with the low prior that detectors give them.
    head.bias = nn.Parameter(torch.tensor([0.0, 0.0, 2.0, 2.0, -4.5, -3.0]))
    module = nn.Sequential(_conv_silu(3, 16, 3, stride=2), Bottleneck(16), head)
    return conditioned(module, 1, 3, 32, 32)


class Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = _conv_silu(channels, channels // 2, 1)
        self.expand = _conv_silu(channels // 2, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.expand(self.squeeze(x))


def _conv_silu(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(*conv_norm(inputs, outputs, kernel, stride), nn.SiLU(inplace=True))
