"""The architectures of the four MLPerf Tiny benchmarks, at their real sizes."""

from itertools import pairwise

from torch import Tensor, nn

from ..building import Example, seeded
from .layers import classifier, conv_norm
from .weights import conditioned


@seeded()
def ds_cnn() -> Example:
    """Keyword spotting: 49 frames of 10 cepstral coefficients, 12 classes."""
    module = nn.Sequential(
        nn.Conv2d(1, 64, (10, 4), stride=2, padding=(5, 1), bias=False),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        *[_separable(64, 64) for _ in range(4)],
        classifier((25, 5), 64, 12),
    )
    return conditioned(module, 1, 1, 49, 10)


@seeded()
def resnet8() -> Example:
    """Image classification: 32x32 pixels, 10 classes."""
    module = nn.Sequential(
        *conv_norm(3, 16, 3),
        nn.ReLU(),
        Residual(16, 16, stride=1),
        Residual(16, 32, stride=2),
        Residual(32, 64, stride=2),
        classifier(8, 64, 10),
    )
    return conditioned(module, 1, 3, 32, 32)


@seeded()
def mobilenet_v1() -> Example:
    """Visual wake words: width 0.25, 96x96 pixels, 2 classes."""
    widths = 8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256
    strides = 1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1
    module = nn.Sequential(
        *conv_norm(3, 8, 3, stride=2),
        nn.ReLU(),
        *[
            _separable(inputs, outputs, stride)
            for (inputs, outputs), stride in zip(pairwise(widths), strides, strict=True)
        ],
        classifier(3, 256, 2),
    )
    return conditioned(module, 1, 3, 96, 96)


@seeded()
def autoencoder() -> Example:
    """Anomaly detection: 5 frames of 128 mel bands. Batch norms are folded into the layers."""
    widths = 640, 128, 128, 128, 128, 8, 128, 128, 128, 128
    hidden = [nn.Sequential(nn.Linear(*sizes), nn.ReLU()) for sizes in pairwise(widths)]
    return conditioned(nn.Sequential(*hidden, nn.Linear(128, 640)), 1, 640)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *conv_norm(inputs, outputs, 3, stride), nn.ReLU(), *conv_norm(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        *conv_norm(inputs, inputs, 3, stride, groups=inputs),
        nn.ReLU(),
        *conv_norm(inputs, outputs, 1),
        nn.ReLU(),
    )
