"""Gives convolutions and pools the forms that ExecuTorch's int8 kernels take, and get right."""

from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.nn import functional

from ...releases import Release, release_in_use
from ..graph.dataflow import operator_name
from .convolution import CONVOLUTIONS, ConvolutionNode, each
from .editor import Editor, Replacement, arguments, aten, rewrites, shape_of

_SWAP = (0, 1, 3, 2)
_MOST_ROLLING_CHANNELS = 16  # With more, CMSIS-NN transposes a convolution in another way.


@rewrites("conv1d", "conv2d")
def named_padding(edit: Editor, node: Node) -> Replacement:
    conv = ConvolutionNode.of(node)
    if conv is None or not isinstance(conv.padding, str):
        return None
    edit.note(f'padding="{conv.padding}" became numbers')
    spans = zip(conv.kernel, conv.dilation, strict=True)
    totals = [(size - 1) * gap * (conv.padding == "same") for size, gap in spans]
    if any(total % 2 for total in totals):
        return _padded_first(edit, conv, [(one // 2, one - one // 2) for one in totals]).call(edit)
    return replace(conv, padding=[total // 2 for total in totals]).call(edit)


def _padded_first(
    edit: Editor, conv: ConvolutionNode, amounts: list[tuple[int, int]]
) -> ConvolutionNode:
    flat = [amount for pair in reversed(amounts) for amount in pair]
    padded = edit.call(aten.constant_pad_nd.default, conv.x, flat, 0)
    return replace(conv, x=padded, padding=[0] * len(amounts))


def _as_image(edit: Editor, x: Node, dimensions: int) -> Node:
    """With a batch, and a signal as one row."""
    shape = shape_of(x)
    if dimensions == 1:
        edit.note("it works on an image of one row")
    sizes = (1, *shape[-dimensions:])[-2:]
    return edit.view(x, (*(1, *shape)[-2 - dimensions : -dimensions], *sizes))


@rewrites(*CONVOLUTIONS)
def convolutions_of_images(edit: Editor, node: Node) -> Replacement:
    if (conv := ConvolutionNode.of(node)) is None:
        return None
    conv = replace(conv, x=_as_image(edit, conv.x, len(conv.kernel)))
    if len(conv.kernel) == 1:
        conv = ConvolutionNode(
            *(conv.x, conv.weight.unsqueeze(2), conv.bias, [1, *conv.stride], [0, *conv.padding]),
            *([1, *conv.dilation], conv.groups, conv.output_padding and [0, *conv.output_padding]),
        )
    return edit.view(conv.call(edit), shape_of(node))


@rewrites("max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d")
def pools_of_images(edit: Editor, node: Node) -> Replacement:
    given, name = arguments(node), operator_name(node)
    count = 1 if name.endswith("1d") else 2

    def pair(sizes: Any, of_the_row: int) -> list[int]:
        return [of_the_row, *each(sizes, count)][-2:]

    x, kernel = _as_image(edit, given.x, count), pair(given.kernel_size, 1)
    stride, padding = pair(given.stride or given.kernel_size, 1), pair(given.padding, 0)
    if name.startswith("max"):
        rest = (pair(given.dilation, 1), given.ceil_mode)
        pooled = edit.call(aten.max_pool2d.default, x, kernel, stride, padding, *rest)
    else:  # To count the padding, ExecuTorch copies the input, even where there is none.
        rest = (given.ceil_mode, given.count_include_pad and any(padding))
        divisor = getattr(given, "divisor_override", None)
        pooled = edit.call(aten.avg_pool2d.default, x, kernel, stride, padding, *rest, divisor)
    return edit.view(pooled, shape_of(node))


@rewrites("max_pool2d")
def pools_that_round_up(edit: Editor, node: Node) -> Replacement:
    """A window that hangs over the edge holds the edge's own row, so a repeat of it is harmless."""
    given = arguments(node)
    if not given.ceil_mode or max(given.dilation) > 1:
        return None
    edit.note("ceil_mode became a repeat of the last rows")
    x, padding = given.x, list(given.padding)
    for at, dim in enumerate((2, 3)):
        size, before = shape_of(x)[dim], padding[at]
        spanned = (shape_of(node)[dim] - 1) * given.stride[at] + given.kernel_size[at]
        if spanned > size + 2 * before:
            rows, padding[at] = (torch.arange(spanned) - before).clamp(0, size - 1), 0
            x = edit.call(aten.index_select.default, x, dim, rows)
    return edit.call(aten.max_pool2d.default, x, given.kernel_size, given.stride, padding)


@rewrites("conv2d")
def around_faulty_paths(edit: Editor, node: Node) -> Replacement:
    """The rules one-row-remainder, one-row-edge and depthwise-padding, on whichever core."""
    if (conv := ConvolutionNode.of(node)) is None:
        return None
    is_deep = conv.groups == shape_of(conv.x)[1] and conv.padding[0] > conv.kernel[0]
    if not is_deep and not _meets_the_one_row_faults(conv):
        return None
    if is_deep or conv.padding[0] or conv.sizes[1] == 1:
        edit.note("its padding became a step of its own, since the kernel's is faulty here")
        conv = _padded_first(edit, conv, [(one, one) for one in conv.padding])
    if not _meets_the_one_row_faults(conv):
        return conv.call(edit)
    edit.note("it runs along the height, since the kernel for one row is faulty here")
    swapped = ConvolutionNode(
        *(edit.permute(conv.x, _SWAP), conv.weight.permute(_SWAP), conv.bias, conv.stride[::-1]),
        *(conv.padding[::-1], conv.dilation[::-1], conv.groups, None),
    )
    return edit.permute(swapped.call(edit), _SWAP)


def _meets_the_one_row_faults(conv: ConvolutionNode) -> bool:
    _, channels, height, width = shape_of(conv.x)
    (rows, columns), (above, beside), stride = conv.kernel, conv.padding, conv.stride[1]
    is_one_row = height == rows == conv.groups == conv.dilation[1] == 1
    if not is_one_row or stride * channels % 4 or (columns == 1 and not above and not beside):
        return False
    left_over = (width + 2 * beside - columns) % stride
    return bool(left_over or above or (beside and (beside - 1) % stride))


@rewrites("conv_transpose2d")
def dense_transposed_kernels(edit: Editor, node: Node) -> Replacement:
    """Zeros in the kernel stand for groups, dilation and output padding."""
    conv = ConvolutionNode.of(node)
    if conv is None or (conv.groups, conv.dilation, conv.output_padding) == (1, [1, 1], [0, 0]):
        return None
    edit.note("zeros in its kernel stand for its groups, dilation and output padding")
    assert conv.output_padding
    (given, made), (down, across) = conv.weight.shape[:2], conv.dilation
    spans = zip(conv.kernel, conv.dilation, conv.output_padding, strict=True)
    weight = torch.zeros(given, made * conv.groups, *((k - 1) * d + 1 + o for k, d, o in spans))
    for group, part in enumerate(conv.weight.chunk(conv.groups)):
        block = weight[group * len(part) :, group * made :, ::down, ::across]
        block[: len(part), :made, : conv.kernel[0], : conv.kernel[1]] = part
    return replace(conv, weight=weight, groups=1, dilation=[1, 1], output_padding=[0, 0]).call(edit)


@rewrites("conv_transpose2d")
def cropped_transposed_convolutions(edit: Editor, node: Node) -> Replacement:
    """The rules whose names begin with `transposed-`."""
    if (conv := ConvolutionNode.of(node)) is None:
        return None
    (rows, columns), (down, across), (above, beside) = conv.kernel, conv.stride, conv.padding
    if shape_of(conv.x)[1] > _MOST_ROLLING_CHANNELS and max(conv.stride) <= 2:
        longer, is_cropped = [0, 0], [above >= rows, beside >= columns]
    else:
        longer = [max(down - rows, 0), (across - columns) * (across > max(columns, down))]
        is_uneven = bool(above % down) and release_in_use() is Release.V1_5_0
        is_cropped = [above > min(rows - down, conv.sizes[0] * down) or is_uneven, longer[1] > 0]
    if not any(is_cropped):
        return None
    edit.note("its result is cropped afterwards, since the kernel's own padding is faulty here")
    weight = functional.pad(conv.weight, (0, longer[1], 0, longer[0]))
    padding = [0 if crops else one for one, crops in zip(conv.padding, is_cropped, strict=True)]
    x = replace(conv, weight=weight, padding=padding).call(edit)
    for at, dim in enumerate((2, 3)):
        start = conv.padding[at] - padding[at]
        x = edit.slice(x, dim, start, start + shape_of(node)[dim])
    return x


PASSES = (
    *(convolutions_of_images, pools_of_images, pools_that_round_up, around_faulty_paths),
    *(dense_transposed_kernels, cropped_transposed_convolutions),
)
