"""Keeps track of how each of the model's tensors lies, and moves bytes only when it must."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from .editor import Editor, aten, constant_of, shape_of
from .layout import Arrangement, Order, Transpose, plain
from .operators import reinterpret

_LONGEST_FAST_ROW = 8191  # The rule transpose-size.


@dataclass(frozen=True)
class Placed:
    """One of the model's tensors: the node that holds its bytes, and how they lie."""

    holder: Node
    layout: Arrangement


class TensorMemory:
    def __init__(self, edit: Editor) -> None:
        self._edit = edit
        self.placed: dict[Node, Placed] = {}
        self.moved = 0  # Elements that transposes copy.
        self._orders: dict[Node, Order] = {}  # Of the holders that are not contiguous.
        self._made: dict[object, Node] = {}

    def of(self, node: Node) -> Placed:
        return self.placed.get(node) or Placed(node, Arrangement.of(shape_of(node)))

    def holding(self, holder: Node, order: Order, layout: Arrangement) -> Placed:
        self._orders[holder] = order
        return Placed(holder, layout)

    def order_of(self, holder: Node) -> Order:
        return self._orders.get(holder, plain(len(shape_of(holder))))

    def as_tensor(self, node: Node, order: Order | None = None) -> Any:
        """With its own shape, in that dim order."""
        shape = shape_of(node)
        return self.viewed(self.laid_out(node, Arrangement.of(shape, order)), shape, order)

    def as_stored(self, node: Node, order: Order) -> Any:
        """A contiguous tensor, whose dimensions are the node's in that order."""
        shape = shape_of(node)
        return self.viewed(
            self.laid_out(node, Arrangement.of(shape, order)), [shape[d] for d in order]
        )

    def laid_out(self, node: Node, layout: Arrangement) -> Node:
        """A holder of the node's elements as the layout has them."""
        placed = self.of(node)
        holder, transposes = placed.holder, placed.layout.transposes_to(layout)
        if transposes and (key := (holder, placed.layout.parts, layout.parts)) not in self._made:
            if constant_of(holder) is None:
                self.moved += math.prod(layout.shape) * len(transposes)
                self._edit.note("a transpose gives it its input in the layout that it needs")
            for shape, dims in map(_for_the_fast_kernel, transposes):
                operand = self.viewed(holder, shape)
                holder = self._edit.call(aten.permute_copy.default, operand, dims)
            self._made[key] = holder
        return self._made[key] if transposes else holder

    def viewed(self, holder: Node, shape: Sequence[int], order: Order | None = None) -> Any:
        """The same bytes."""
        wanted = (tuple(shape), order or plain(len(shape)))
        if wanted == (shape_of(holder), self.order_of(holder)):
            return holder
        if (value := constant_of(holder)) is not None and wanted[1] == plain(len(shape)):
            return self._edit.constant(value.reshape(shape))
        if (key := (holder, *wanted)) not in self._made:
            given = map(list, (self.order_of(holder), *wanted))
            self._made[key] = self._edit.call(reinterpret, holder, *given)
            self._orders[self._made[key]] = wanted[1]
        return self._made[key]


def _for_the_fast_kernel(transpose: Transpose) -> Transpose:
    """On Helium, only a swap of the last two dimensions, of two or of four, has a vector loop."""
    shape, dims = transpose
    if dims not in ([1, 0], [0, 2, 1]):
        return transpose
    shape = [1, *shape][-3:]
    if max(shape[1:]) > _LONGEST_FAST_ROW:
        return Transpose(shape, [0, 2, 1])
    return Transpose([1, *shape], [0, 1, 3, 2])
