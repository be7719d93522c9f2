"""Folds batch norms, and arithmetic with constants, into the layer before or after them."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.fx import Node

from ..graph.dataflow import operator_name
from .convolution import ConvolutionNode
from .editor import Editor, Replacement, arguments, aten, constant_of, only_user, rewrites, shape_of

_ARITHMETIC = ("add", "sub", "rsub", "mul", "div", "neg")


@dataclass(frozen=True)
class Scaling:
    """`x * scale + shift`, where both are constants that leave the shape of `x` as it is."""

    x: Node
    scale: Tensor
    shift: Tensor


@rewrites("_native_batch_norm_legit_no_training")
def batch_norms(edit: Editor, node: Node) -> Replacement:
    given = arguments(node)
    mean, variance = constant_of(given.running_mean), constant_of(given.running_var)
    if mean is None or variance is None or any(one.args[1] and one.users for one in node.users):
        return None
    by_channel = (-1, *[1] * (len(shape_of(node)) - 2))
    x = edit.call(aten.sub.Tensor, given.x, mean.view(by_channel))
    x = edit.call(aten.mul.Tensor, x, (variance.double() + given.eps).rsqrt().view(by_channel))
    for target, operand in ((aten.mul.Tensor, given.weight), (aten.add.Tensor, given.bias)):
        if operand is not None:
            x = edit.call(target, x, edit.view(operand, (len(mean), *by_channel[1:])))
    return [x, None, None]


@rewrites(*_ARITHMETIC)
def scalings(edit: Editor, node: Node) -> Replacement:
    """Each chain of them is taken whole, at its end."""
    user = only_user(node)
    if (user and _step(edit, user)) or (scaling := _chain(edit, node)) is None:
        return None
    if only_user(scaling.x) and (folded := _into_the_layer_before(edit, scaling)):
        edit.note("its scale and shift were folded into the layer before it")
        return folded
    if _into_the_layer_after(edit, node, scaling):
        edit.note("its scale and shift were folded into the layer after it")
        return scaling.x
    return _as_a_depthwise_layer(edit, scaling)


def _chain(edit: Editor, node: Node) -> Scaling | None:
    last = _step(edit, node)
    if last is None or not only_user(last.x) or (before := _chain(edit, last.x)) is None:
        return last
    return Scaling(before.x, before.scale * last.scale, before.shift * last.scale + last.shift)


def _step(edit: Editor, node: Node) -> Scaling | None:
    name = operator_name(node)
    if name not in _ARITHMETIC or not edit.may_change(node):
        return None
    given, one, zero = arguments(node), torch.ones(()).double(), torch.zeros(()).double()
    if name == "neg":
        return Scaling(given.x, -one, zero)
    is_swapped = constant_of(given.x) is not None
    x, other = (given.other, given.x) if is_swapped else (given.x, given.other)
    value = one * other if isinstance(other, int | float) else constant_of(other)
    is_plain = getattr(given, "alpha", 1) == 1 and not getattr(given, "rounding_mode", None)
    if value is None or not is_plain or shape_of(x) != shape_of(node):
        return None
    value, sign = value.double(), -1 if is_swapped != (name == "rsub") else 1
    scale, shift = {"add": (one, value), "mul": (value, zero), "div": (1 / value, zero)}.get(
        name, (sign * one, -sign * value)
    )
    is_finite = bool(scale.isfinite().all() and shift.isfinite().all())
    return Scaling(x, scale, shift) if is_finite and not (name == "div" and is_swapped) else None


def _along(value: Tensor, shape: tuple[int, ...], dim: int) -> Tensor | None:
    """Its value for each place along that dimension, if it varies along no other."""
    rows = value.expand(shape).movedim(dim, -1).reshape(-1, shape[dim])
    return rows[0] if (rows == rows[0]).all() else None


def _layer(edit: Editor, node: Node) -> tuple[Tensor, Tensor, ConvolutionNode | None] | None:
    """The weight and the bias of a linear layer or a convolution that may be changed."""
    conv = ConvolutionNode.of(node)
    if not (conv or operator_name(node) == "linear") or not edit.may_change(node):
        return None
    given = arguments(node)
    weight, bias = constant_of(given.weight), constant_of(given.bias)
    if weight is None or weight.dim() < 2 or (bias is None and given.bias is not None):
        return None
    zeros = torch.zeros(shape_of(node)[conv.channel_dim if conv else -1])
    return weight.double(), (zeros if bias is None else bias).double(), conv


def _again(edit: Editor, node: Node, weight: Tensor, bias: Tensor) -> Node:
    with edit.at(node):
        if conv := ConvolutionNode.of(node):
            return replace(conv, weight=weight, bias=bias).call(edit)
        return edit.call(aten.linear.default, node.args[0], weight, bias)


def _into_the_layer_before(edit: Editor, scaling: Scaling) -> Node | None:
    if (layer := _layer(edit, scaling.x)) is None:
        return None
    (weight, bias, conv), shape = layer, shape_of(scaling.x)
    dim = conv.channel_dim if conv else -1
    scale, shift = (_along(one, shape, dim) for one in (scaling.scale, scaling.shift))
    if scale is None or shift is None:
        return None
    factors = scale[:, None]
    if conv and conv.output_padding:  # Its weight has the inputs first.
        factors = _by_group(scale, conv.groups, len(weight))
    return _again(edit, scaling.x, weight * _over_the_kernel(factors, weight), bias * scale + shift)


def _into_the_layer_after(edit: Editor, node: Node, scaling: Scaling) -> bool:
    """Also past reshapes and permutes, as from a camera's layout."""
    both = [one.expand(shape_of(node)) for one in (scaling.scale, scaling.shift)]
    while (user := only_user(node)) and operator_name(user) in ("reshape", "permute"):
        node, both = user, [user.target(one, *user.args[1:]) for one in both]  # type: ignore[operator]
    if user is None or (layer := _layer(edit, user)) is None:
        return False
    weight, bias, conv = layer
    scale, shift = (_along(one, shape_of(node), conv.channel_dim if conv else -1) for one in both)
    if scale is None or shift is None or (conv and conv.output_padding):
        return False
    if conv and any(conv.padding) and shift.any():  # The padding would not be shifted.
        return False
    scale, shift = (
        _over_the_kernel(_by_group(one, conv.groups if conv else 1, len(weight)), weight)
        for one in (scale, shift)
    )
    edit.replace(
        user, _again(edit, user, weight * scale, bias + (weight * shift).flatten(1).sum(1))
    )
    return True


def _by_group(values: Tensor, groups: int, rows: int) -> Tensor:
    """For each of a weight's rows, the values of its group."""
    return values.view(groups, -1).repeat_interleave(rows // groups, 0)


def _over_the_kernel(factors: Tensor, weight: Tensor) -> Tensor:
    return factors.view(*factors.shape, *[1] * (weight.dim() - 2))


def _as_a_depthwise_layer(edit: Editor, scaling: Scaling) -> Node | None:
    """Unlike a product and a sum, it keeps each channel's scale exact, and rounds once."""
    shape, both = shape_of(scaling.x), (scaling.scale, scaling.shift)
    if all(one.min() == one.max() for one in both):
        return None  # It becomes a table.
    for dim, size in enumerate(shape):
        scale, shift = (_along(one, shape, dim) for one in both)
        if scale is not None and shift is not None and not (scale == 1).all():
            edit.note("its scale and shift became a depthwise layer")
            rows = edit.move(scaling.x, dim, 0)
            image = edit.view(rows, (1, size, math.prod(shape) // size, 1))
            weight = scale.view(size, 1, 1, 1)
            conv = ConvolutionNode(image, weight, shift, [1, 1], [0, 0], [1, 1], size, None)
            return edit.move(edit.view(conv.call(edit), shape_of(rows)), 0, dim)
    return None
