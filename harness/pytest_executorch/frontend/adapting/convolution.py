"""A convolution with constant weights, whichever of torch's operators it was written as."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor
from torch.fx import Node

from ..graph.dataflow import operator_name
from .editor import Editor, arguments, aten, constant_of, shape_of

CONVOLUTIONS = ("conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d")


def each(given: Any, count: int) -> list[int]:
    """One size may stand for that of every dimension."""
    sizes = [given] if isinstance(given, int) else list(given)
    return sizes * count if len(sizes) == 1 else sizes


@dataclass(frozen=True)
class ConvolutionNode:
    x: Node
    weight: Tensor
    bias: Tensor | None
    stride: list[int]
    padding: Any  # A list, or "same" or "valid".
    dilation: list[int]
    groups: int
    output_padding: list[int] | None  # None unless it is transposed.

    @classmethod
    def of(cls, node: Node) -> Self | None:
        if operator_name(node) not in CONVOLUTIONS:
            return None
        given = arguments(node)
        weight, bias = constant_of(given.weight), constant_of(given.bias)
        if weight is None or (bias is None and given.bias is not None):
            return None
        count, extra = weight.dim() - 2, getattr(given, "output_padding", None)
        padding = given.padding if isinstance(given.padding, str) else each(given.padding, count)
        return cls(
            *(given.x, weight, bias, each(given.stride, count), padding),
            *(each(given.dilation, count), given.groups, extra and each(extra, count)),
        )

    @property
    def kernel(self) -> list[int]:
        return list(self.weight.shape[2:])

    @property
    def sizes(self) -> list[int]:
        """The input's length, or its height and width."""
        return list(shape_of(self.x)[-len(self.kernel) :])

    @property
    def channel_dim(self) -> int:
        return -1 - len(self.kernel)

    def call(self, edit: Editor) -> Node:
        first = (self.x, self.weight, self.bias, self.stride, self.padding)
        is_signal = len(self.kernel) == 1
        if self.output_padding is None:
            target = aten.conv1d.default if is_signal else aten.conv2d.default
            return edit.call(target, *first, self.dilation, self.groups)
        target = aten.conv_transpose1d.default if is_signal else aten.conv_transpose2d.input
        return edit.call(target, *first, self.output_padding, self.groups, self.dilation)
