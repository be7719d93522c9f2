"""Gives int8 forms to what changes a tensor's size: upsampling, adaptive pools and reductions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn import functional

from ..graph.dataflow import operator_name
from .editor import Editor, Replacement, arguments, aten, rewrites, shape_of

_NEAREST = (
    *("upsample_nearest1d", "upsample_nearest2d"),
    *("_upsample_nearest_exact1d", "_upsample_nearest_exact2d"),
)


def _weights_along(node: Node, dim: int) -> Tensor:
    """The matrix by which torch's own operator resizes one dimension, from unit vectors."""
    shape = shape_of(node.args[0])
    others = [1 if at != dim else -1 for at in range(2, len(shape))]
    units = torch.eye(shape[dim]).view(shape[dim], 1, *others).expand(-1, 1, *shape[2:])
    operator: Callable[..., Tensor] = node.target  # type: ignore[assignment]
    resized = operator(units, *node.args[1:], **node.kwargs).movedim(dim, 0)
    return resized.flatten(2)[..., 0]


def _along(edit: Editor, x: Node, dim: int, weights: Tensor) -> Node:
    return edit.move(edit.call(aten.linear.default, edit.move(x, dim, -1), weights), -1, dim)


@rewrites(*_NEAREST)
def nearest_upsampling(edit: Editor, node: Node) -> Replacement:
    edit.note("nearest upsampling became a choice of rows")
    x: Node = arguments(node).x
    for dim in reversed(range(2, len(shape_of(x)))):  # The short copies first, while they are few.
        x = edit.call(aten.index_select.default, x, dim, _weights_along(node, dim).argmax(1))
    return x


@rewrites("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d")
def smooth_upsampling(edit: Editor, node: Node) -> Replacement:
    edit.note("interpolation became a linear layer along each dimension")
    x: Node = arguments(node).x
    for dim in range(2, len(shape_of(x))):
        x = _along(edit, x, dim, _weights_along(node, dim))
    return x


@rewrites(*(f"adaptive_{kind}_pool{count}d" for kind in ("avg", "max") for count in (1, 2)))
def adaptive_pools(edit: Editor, node: Node) -> Replacement:
    x, name = node.all_input_nodes[0], operator_name(node)
    count, is_max = 1 if name.endswith("1d") else 2, "max" in name
    sizes = list(zip(shape_of(x)[-count:], shape_of(node)[-count:], strict=True))
    if is_max and any(user.args[1] and user.users for user in node.users):
        return None
    if not any(given % made for given, made in sizes):
        pool = getattr(aten, name.removeprefix("adaptive_")).default
        pooled = edit.call(pool, x, [given // made for given, made in sizes])
        return [pooled, None] if is_max else pooled
    if is_max:
        return None
    edit.note("its uneven windows became a linear layer along each dimension")
    for dim, (given, made) in enumerate(sizes, -count):
        x = _along(edit, x, dim, functional.adaptive_avg_pool1d(torch.eye(given), made).T)
    return x


@rewrites("max")
def greatest_values(edit: Editor, node: Node) -> Replacement:
    if node.target is not aten.max.dim or any(user.args[1] and user.users for user in node.users):
        return None
    given = arguments(node)
    return [edit.call(aten.amax.default, given.x, [given.dim], given.keepdim), None]


@rewrites("mean", "amax", "sum")
def reductions(edit: Editor, node: Node) -> Replacement:
    given, name = arguments(node), operator_name(node)
    shape = shape_of(given.x)
    if not shape:
        return None
    dims = sorted({dim % len(shape) for dim in getattr(given, "dim", None) or range(len(shape))})
    others = [dim for dim in range(len(shape)) if dim not in dims]
    x, count = edit.permute(given.x, others + dims), math.prod(shape[dim] for dim in dims)
    rest = [shape[dim] for dim in others]
    if name == "sum":  # A pool would keep its input's scale.
        edit.note("a sum became a linear layer")
        reduced = edit.call(aten.linear.default, edit.view(x, (*rest, count)), torch.ones(1, count))
        return edit.view(reduced, shape_of(node))
    window = [count // shape[dims[-1]], shape[dims[-1]]]
    image = edit.view(x, (math.prod(rest[:-1]), math.prod(rest[-1:]), *window))
    if (name, dims, len(shape)) != ("mean", [2, 3], 4):  # ExecuTorch does the same for that.
        edit.note(f"its {name} became a pool")
    pool = aten.avg_pool2d.default if name == "mean" else aten.max_pool2d.default
    return edit.view(edit.call(pool, image, window), shape_of(node))


PASSES = (nearest_upsampling, smooth_upsampling, adaptive_pools, greatest_values, reductions)
