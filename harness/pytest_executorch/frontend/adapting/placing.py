"""Gives each operator its operands as its int8 kernel reads them.

Convolutions and pools get channels-last images, and all else contiguous tensors. The model's own
reshapes and permutes only change how the bytes are read.
"""

import math
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from torch.fx import Node, map_arg

from ..graph.dataflow import operator_name
from .convolution import ConvolutionNode
from .editor import Editor, arguments, aten, constant_of, shape_of
from .layout import Arrangement, DimPart, Order, channels_last, plain
from .memory import Placed, TensorMemory
from .tidying import BINARY

_IMAGE = channels_last(4)


class Placing:
    def __init__(self, edit: Editor, inputs: Mapping[Node, Order]) -> None:
        self._edit, self.memory = edit, TensorMemory(edit)
        for node, order in inputs.items():
            self.memory.placed[node] = self.memory.holding(
                node, order, Arrangement.of(shape_of(node), order)
            )
        self._ways: dict[str, Callable[[Node], Placed | None]] = {
            **dict.fromkeys(("conv2d", "conv_transpose2d"), self._convolution),
            **dict.fromkeys(("max_pool2d", "avg_pool2d"), self._pool),
            **dict.fromkeys(BINARY, self._binary),
            **dict.fromkeys(("softmax", "_softmax"), self._softmax),
            **dict.fromkeys(("slice", "index_select"), self._choice),
            **{"reshape": self._reshape, "permute": self._permute, "linear": self._linear},
            **{"pointwise": self._table, "clamp": self._clamp},
            **{"cat": self._cat, "constant_pad_nd": self._pad},
        }

    def place(self, node: Node) -> None:
        """An operator that has no way of its own stays, and gets contiguous operands."""
        way = self._ways.get(operator_name(node))
        with self._edit.at(node):
            if way and self._edit.may_change(node) and (placed := way(node)):
                self.memory.placed[node] = placed
            else:
                node.args, node.kwargs = map_arg((node.args, node.kwargs), self._contiguous)

    def _contiguous(self, node: Node) -> Any:
        return self.memory.as_tensor(node) if node in self.memory.placed else node

    def _again(self, node: Any, operand: Node, order: Order, layout: Arrangement) -> Placed:
        result = self._edit.call(node.target, operand, *node.args[1:], **node.kwargs)
        return self.memory.holding(result, order, layout)

    def _order(self, node: Node) -> Order:
        return self.memory.of(node).layout.order or plain(len(shape_of(node)))

    def _reshape(self, node: Node) -> Placed:
        placed = self.memory.of(arguments(node).x)
        return Placed(placed.holder, placed.layout.reshaped(shape_of(node)))

    def _permute(self, node: Node) -> Placed | None:
        given = arguments(node)
        placed, contiguous = self.memory.of(given.x), Arrangement.of(shape_of(given.x))
        if placed.layout.by_dimension() is None:
            placed = Placed(self.memory.laid_out(given.x, contiguous), contiguous)
        layout = placed.layout.permuted(given.dims)
        return Placed(placed.holder, layout) if layout else None

    def _convolution(self, node: Node) -> Placed | None:
        return self._on_an_image(node) if ConvolutionNode.of(node) else None

    def _pool(self, node: Node) -> Placed | None:
        given = vars(arguments(node))
        has_kernel = max(given.get("dilation", [1])) == 1 and not given.get("divisor_override")
        return self._on_an_image(node) if has_kernel else None

    def _on_an_image(self, node: Node) -> Placed:
        image = self.memory.as_tensor(arguments(node).x, _IMAGE)
        return self._again(node, image, _IMAGE, Arrangement.of(shape_of(node), _IMAGE))

    def _table(self, node: Node) -> Placed:
        placed = self.memory.of(arguments(node).x)
        return self._again(node, placed.holder, self.memory.order_of(placed.holder), placed.layout)

    def _clamp(self, node: Node) -> Placed | None:
        """The quantizer joins it to its layer only if nothing stands between them."""
        if len(node.all_input_nodes) > 1:
            return None
        holder = self.memory.of(arguments(node).x).holder
        if holder.op != "call_function":
            return self._table(node)
        with self._edit.graph.inserting_after(holder):
            return self._table(node)

    def _linear(self, node: Node) -> Placed | None:
        """A row's elements may lie in any order, since the weight's columns can follow them."""
        given = arguments(node)
        weight, bias = constant_of(given.weight), constant_of(given.bias)
        if weight is None or weight.dim() != 2 or (bias is None and given.bias is not None):
            return None
        (made, size), (rows, layout) = weight.shape, self._rows(given.x, -1)
        *outer, inner = layout.by_dimension() or [[]]
        places = torch.arange(size).as_strided([one.size for one in inner], [p[1] for p in inner])
        columns = weight[:, places.flatten().argsort()]
        parts = [DimPart(one.size, one.stride // size * made) for one in chain(*outer)]
        result = self._edit.call(aten.linear.default, rows, columns, bias)
        return Placed(result, Arrangement.of_parts(shape_of(node), [*parts, DimPart(made, 1)]))

    def _softmax(self, node: Node) -> Placed:
        given = arguments(node)
        rows, layout = self._rows(given.x, given.dim)
        return Placed(self._edit.call(aten.softmax.int, rows, 1), layout)

    def _rows(self, node: Node, dim: int) -> tuple[Node, Arrangement]:
        """A matrix whose rows run along that dimension."""
        shape = shape_of(node)
        layout = self.memory.of(node).layout.with_innermost(dim % len(shape))
        rows = (math.prod(shape) // shape[dim], shape[dim])
        return self.memory.viewed(self.memory.laid_out(node, layout), rows), layout

    def _binary(self, node: Node) -> Placed | None:
        operands, shape, memory = list[Any](node.args), shape_of(node), self.memory
        if len(operands) != 2 or node.kwargs or not all(isinstance(n, Node) for n in operands):
            return None
        for at, one in enumerate(operands):  # Each gets the result's rank.
            operands[at] = self._edit.view(
                one, (1,) * (len(shape) - len(shape_of(one))) + shape_of(one)
            )
            if operands[at] is not one and constant_of(one) is None:
                memory.placed[operands[at]] = self._reshape(operands[at])
        whole = [one for one in operands if shape_of(one) == shape]
        lead = next((one for one in whole if constant_of(one) is None), None)
        if lead is None or len(whole) < 2:
            return self._broadcast(node, operands, self._order(lead) if lead else plain(len(shape)))
        placed = memory.of(lead)
        form = shape_of(placed.holder), memory.order_of(placed.holder)
        if operator_name(node) in ("minimum", "maximum") or form[1] not in (
            _IMAGE,
            plain(len(form[0])),
        ):
            form = (math.prod(shape),), (0,)
        pair = (memory.viewed(memory.laid_out(one, placed.layout), *form) for one in operands)
        return memory.holding(self._edit.call(node.target, *pair), form[1], placed.layout)

    def _broadcast(self, node: Node, operands: list[Node], order: Order) -> Placed:
        """The kernels of sums and products repeat a row of channels. All else is expanded first."""
        memory, name, layout = (
            self.memory,
            operator_name(node),
            Arrangement.of(shape_of(node), order),
        )
        stored, total = [layout.shape[dim] for dim in order], math.prod(layout.shape)
        if name in ("add", "mul"):
            operands = sorted(operands, key=lambda one: shape_of(one) != layout.shape)
        large, small = ([shape_of(one)[dim] for dim in order] for one in operands)
        start = next((at for at, size in enumerate(small) if size > 1), 0)
        holders = [memory.laid_out(one, Arrangement.of(shape_of(one), order)) for one in operands]
        if name in ("add", "mul", "sub") and large == stored and small[start:] == stored[start:]:
            channels = math.prod(small)
            shapes = ((1, channels, total // channels, 1), (1, channels, 1, 1))
            pair = [memory.viewed(*one, _IMAGE) for one in zip(holders, shapes, strict=True)]
            return memory.holding(self._edit.call(node.target, *pair), _IMAGE, layout)
        self._edit.note("its smaller operand is expanded first")
        for at, shape in enumerate((large, small)):
            if shape != stored:
                operand = memory.viewed(holders[at], shape)
                repeats = [whole // size for whole, size in zip(stored, shape, strict=True)]
                holders[at] = self._edit.call(aten.repeat.default, operand, repeats)
        pair = [memory.viewed(one, (total,)) for one in holders]
        return Placed(self._edit.call(node.target, *pair), layout)

    def _cat(self, node: Node) -> Placed:
        given = arguments(node)
        if len(given.x) == 1:
            return self.memory.of(given.x[0])
        order = self._order(max(given.x, key=lambda one: math.prod(shape_of(one))))
        operands = [self.memory.as_stored(one, order) for one in given.x]
        joined = self._edit.call(aten.cat.default, operands, order.index(given.dim % len(order)))
        return Placed(joined, Arrangement.of(shape_of(node), order))

    def _choice(self, node: Node) -> Placed:
        given = arguments(node)
        if operator_name(node) == "slice" and shape_of(given.x) == shape_of(node):
            return self.memory.of(given.x)
        order = self._order(given.x)
        operand, dim = self.memory.as_stored(given.x, order), order.index(given.dim % len(order))
        if operator_name(node) == "index_select":
            chosen = self._edit.call(node.target, operand, dim, given.index)
        else:
            bounds = slice(given.start, given.end, given.step).indices(shape_of(operand)[dim])
            chosen = self._edit.call(aten.slice_copy.Tensor, operand, dim, *bounds)
        return Placed(chosen, Arrangement.of(shape_of(node), order))

    def _pad(self, node: Node) -> Placed | None:
        """With three dimensions, which the kernel cannot take for a channels-last image."""
        given = arguments(node)
        if min(given.pad) < 0:
            return None
        order, rank = self._order(given.x), len(shape_of(node))
        amounts = {rank - 1 - at // 2: given.pad[at : at + 2] for at in range(0, len(given.pad), 2)}
        holder = self.memory.laid_out(given.x, Arrangement.of(shape_of(given.x), order))
        sizes, padded = [1], list[int]()  # A dimension with no padding joins the one before it.
        for dim in order:
            size = shape_of(given.x)[dim]
            if any(amounts.get(dim, ())):
                sizes, padded = [*sizes, size], [*amounts[dim], *padded]
            else:
                sizes[-1] *= size
                padded[:2] = [amount * size for amount in padded[:2]]
        while padded:
            count = min(len(padded) // 2, 2)
            operand = self.memory.viewed(holder, (math.prod(sizes[:-count]), *sizes[-count:]))
            holder = self._edit.call(node.target, operand, padded[: 2 * count], given.value)
            sizes, padded, inner = (
                sizes[:-count],
                padded[2 * count :],
                math.prod(shape_of(holder)[1:]),
            )
            sizes[-1] *= inner
            padded[:2] = [amount * inner for amount in padded[:2]]
        return Placed(holder, Arrangement.of(shape_of(node), order))
