"""Layers that several networks share."""

from torch import nn


def conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def classifier(plane: int | tuple[int, int], channels: int, classes: int) -> nn.Sequential:
    """Gives logits: a softmax would flatten all but the largest to zero, and hide their errors."""
    return nn.Sequential(nn.AvgPool2d(plane), nn.Flatten(), nn.Linear(channels, classes))
