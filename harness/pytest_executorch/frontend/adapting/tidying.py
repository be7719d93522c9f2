"""Brings the many ways of writing one thing down to those that the later passes know."""

import math
from itertools import accumulate, pairwise

import torch
from torch.fx import Node
from torch.nn import functional

from ..graph.dataflow import operator_name
from .editor import Editor, Replacement, arguments, aten, constant_of, rewrites, shape_of

BINARY = ("add", "sub", "mul", "div", "minimum", "maximum")


def drop_copies(edit: Editor) -> None:
    """In float modules too, since the layouts are chosen afresh."""
    for node in list(edit.graph.nodes):
        name = operator_name(node)
        if name == "_assert_tensor_metadata":
            edit.graph.erase_node(node)
        elif name in ("clone", "alias", "detach", "lift_fresh_copy") or _keeps_its_type(node):
            edit.replace(node, node.all_input_nodes[0])
        elif name == "_to_copy":
            node.update_kwarg("memory_format", None)
        elif node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default


def _keeps_its_type(node: Node) -> bool:
    is_cast = operator_name(node) in ("_to_copy", "type_as")
    return is_cast and node.meta["val"].dtype == node.all_input_nodes[0].meta["val"].dtype


@rewrites("squeeze", "unsqueeze")
def reshapes(edit: Editor, node: Node) -> Replacement:
    return edit.view(arguments(node).x, shape_of(node))


@rewrites("transpose", "t")
def transposes(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    dims = list(range(len(shape_of(node))))
    first, second = getattr(given, "dim0", 0), getattr(given, "dim1", -1)
    dims[first], dims[second] = dims[second], dims[first]
    return edit.permute(given.x, dims)


@rewrites("select")
def selections(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    at = given.index % shape_of(given.x)[given.dim]
    return edit.view(edit.slice(given.x, given.dim, at, at + 1), shape_of(node))


@rewrites("split", "split_with_sizes", "unbind", "unsafe_split")
def splits(edit: Editor, node: Node) -> Replacement:
    given, shapes = arguments(node), [one.shape for one in node.meta["val"]]
    sizes = (1 if operator_name(node) == "unbind" else shape[given.dim] for shape in shapes)
    bounds = zip(pairwise(accumulate(sizes, initial=0)), shapes, strict=True)
    return [edit.view(edit.slice(given.x, given.dim, *ends), shape) for ends, shape in bounds]


@rewrites("stack", "concat", "concatenate")
def joins(edit: Editor, node: Node) -> Replacement:
    given, shape = arguments(node), list(shape_of(node))
    if operator_name(node) != "stack":
        return edit.call(aten.cat.default, given.x, given.dim)
    shape[given.dim] = 1
    return edit.call(aten.cat.default, [edit.view(one, shape) for one in given.x], given.dim)


@rewrites("pixel_shuffle")
def pixel_shuffles(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    factor, (*outer, channels, height, width) = given.upscale_factor, shape_of(given.x)
    parts = [math.prod(outer), channels // factor**2, factor, factor, height, width]
    return edit.view(edit.permute(edit.view(given.x, parts), [0, 1, 4, 2, 5, 3]), shape_of(node))


@rewrites("glu")
def gates(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    half = shape_of(node)[given.dim]
    value, gate = (edit.slice(given.x, given.dim, at, at + half) for at in (0, half))
    return edit.call(aten.mul.Tensor, value, edit.call(aten.sigmoid.default, gate))


@rewrites("prelu")
def learned_slopes(edit: Editor, node: Node) -> Replacement:
    x, slopes = arguments(node).x, constant_of(arguments(node).weight)
    if slopes is None:
        return None
    if slopes.min() == slopes.max():
        return edit.call(aten.leaky_relu.default, x, slopes.max().item())
    edit.note("its slopes became a product with the negative half")
    slopes = slopes.view(-1, *[1] * (len(shape_of(x)) - 2))
    below = edit.call(aten.mul.Tensor, edit.call(aten.clamp.default, x, None, 0), slopes)
    return edit.call(aten.add.Tensor, edit.call(aten.relu.default, x), below)


@rewrites("pad", "constant_pad_nd")
def pads(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    x: Node = given.x
    mode, amounts = getattr(given, "mode", "constant"), [max(one, 0) for one in given.pad]
    if mode == "constant" and any(amounts):
        x = edit.call(aten.constant_pad_nd.default, x, amounts, given.value or 0)
    for at, (before, after) in enumerate(zip(given.pad[::2], given.pad[1::2], strict=True)):
        size = shape_of(x)[dim := -1 - at]
        if mode != "constant" and (before or after):
            edit.note(f"its {mode} padding became a choice of rows")
            rows = functional.pad(torch.arange(size).view(1, 1, -1).float(), (before, after), mode)
            x = edit.call(aten.index_select.default, x, dim, rows.flatten().long())
        elif min(before, after) < 0:
            edit.note("its negative padding became a slice")
            x = edit.slice(x, dim, max(-before, 0), size + min(after, 0))
    return x


@rewrites("matmul", "mm", "addmm")
def products(edit: Editor, node: Node) -> Replacement:
    if operator_name(node) == "addmm" and node.kwargs:
        return None
    *terms, left, right = node.args
    assert isinstance(left, Node)
    assert isinstance(right, Node)
    shapes, weight = (shape_of(left), shape_of(right)), constant_of(right)
    if weight is not None and weight.dim() == 2:
        edit.note("a product with a constant became a linear layer")
        result = edit.call(aten.linear.default, left, weight.T)
    elif min(map(len, shapes)) > 1:
        batch = shape_of(node)[:-2]
        whole = (_expanded(edit, one, (*batch, *shape_of(one)[-2:])) for one in (left, right))
        operands = [edit.view(one, (math.prod(batch), *shape_of(one)[-2:])) for one in whole]
        result = edit.view(edit.call(aten.bmm.default, *operands), shape_of(node))
    else:
        return None
    return edit.call(aten.add.Tensor, result, terms[0]) if terms else result


def _expanded(edit: Editor, x: Node, shape: tuple[int, ...]) -> Node:
    is_whole = math.prod(shape_of(x)) == math.prod(shape)
    return x if is_whole else edit.call(aten.expand.default, x, [*shape])


@rewrites("add", "sub")
def weighted_terms(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    if given.alpha == 1 or not isinstance(given.other, Node):
        return None
    return edit.call(node.target, given.x, edit.call(aten.mul.Tensor, given.other, given.alpha))


PASSES = (
    *(reshapes, transposes, selections, splits, joins, pixel_shuffles, gates, learned_slopes),
    *(pads, products, weighted_terms),
)
