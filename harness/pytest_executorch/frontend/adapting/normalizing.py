"""Spells out layer norms, log-softmax and attention in operators that have int8 kernels."""

import math

import torch
from torch.fx import Node

from .editor import Editor, Replacement, arguments, aten, rewrites, shape_of


@rewrites("layer_norm")
def layer_norms(edit: Editor, node: Node) -> Replacement:
    edit.note("it became sums, products and a table")
    given, shape = arguments(node), shape_of(node)
    size = math.prod(given.normalized_shape)
    count = math.prod(shape) // size
    rows = edit.view(given.x, (count, size))
    mean = edit.call(aten.linear.default, rows, torch.full((1, size), 1 / size))
    centred = edit.call(aten.sub.Tensor, rows, mean)
    # The squares are summed in 32 bits, and never rounded one by one.
    pair = (edit.view(centred, one) for one in ((count, 1, size), (count, size, 1)))
    squares = edit.view(edit.call(aten.bmm.default, *pair), (count, 1))
    variance = edit.call(aten.add.Tensor, edit.call(aten.div.Tensor, squares, size), given.eps)
    scaled = edit.call(aten.mul.Tensor, centred, edit.call(aten.rsqrt.default, variance))
    for target, operand in ((aten.mul.Tensor, given.weight), (aten.add.Tensor, given.bias)):
        if operand is not None:
            scaled = edit.call(target, scaled, edit.view(operand, (size,)))
    return edit.view(scaled, shape)


@rewrites("log_softmax", "_log_softmax")
def log_softmaxes(edit: Editor, node: Node) -> Replacement:
    """The logarithm of an int8 softmax would lose every share below 1/256."""
    edit.note("it became a difference from the logarithm of a sum")
    given = arguments(node)
    greatest = edit.call(aten.amax.default, given.x, [given.dim], True)
    below = edit.call(aten.sub.Tensor, given.x, greatest)
    total = edit.call(aten.sum.dim_IntList, edit.call(aten.exp.default, below), [given.dim], True)
    return edit.call(aten.sub.Tensor, below, edit.call(aten.log.default, total))


@rewrites("scaled_dot_product_attention")
def attention(edit: Editor, node: Node) -> Replacement:
    """A mask has no int8 form, since its range would leave none for the scores."""
    given = arguments(node)
    if given.attn_mask is not None or given.is_causal or given.dropout_p or given.enable_gqa:
        return None
    edit.note("fused attention became two products and a softmax")
    scale = shape_of(given.query)[-1] ** -0.5 if given.scale is None else given.scale
    scores = edit.call(aten.matmul.default, given.query, edit.move(given.key, -1, -2))
    shares = edit.call(aten.softmax.int, edit.call(aten.mul.Tensor, scores, scale), -1)
    return edit.call(aten.matmul.default, shares, given.value)


PASSES = (layer_norms, log_softmaxes, attention)
