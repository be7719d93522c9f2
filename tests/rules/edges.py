"""For each rule that the .pte decides: a call that breaks it, and a neighbour that does not."""

from dataclasses import dataclass

import torch

from pytest_executorch.releases import Release

from .calls import CHANNELS_LAST as LAST
from .calls import OneCall, Scratch, codes, convolution, floats

PLAIN, BY_COLUMN = (0, 1, 2, 3), (0, 3, 2, 1)
IMAGE, HALF = (1, 3, 4, 5), 2**30


@dataclass
class Edge:
    rule: str
    breaks: OneCall
    keeps: OneCall
    core: str = "Helium"
    release: Release = Release.V1_5_1


def int8(name, *arguments, order=None, shape=None):
    return OneCall(f"cortex_m::{name}.out", list(arguments), order, shape)


def portable(name, *arguments, order=None):
    return OneCall(f"aten::{name}", list(arguments), order)


def max_pool(image, kernel=(2, 2), order=LAST):
    rest = [1, 1], [0, 0], [1, 1], False, 0, 0, -128, 127
    return int8("quantized_max_pool2d", image, list(kernel), *rest, order=order)


def add(first, second, order=None, shift=-19, shape=None):
    arguments = first, 0, HALF, 0, second, 0, HALF, 0, 0, HALF, shift, -128, 127
    return int8("quantized_add", *arguments, order=order, shape=shape)


def maximum(first, second, order=None):
    return int8("maximum", codes(*first, order=order), codes(*second, order=order, seed=1))


def linear(order):
    arguments = codes(4, 5, seed=1), None, torch.zeros(4, dtype=torch.int32), 0, 0, 0, [HALF], [-7]
    return int8("quantized_linear", codes(*IMAGE, order=order), *arguments, 127, -128)


def matmul(order=None, scratch=64):
    left, right = codes(2, 3, 5, order=order), codes(2, 4, 5, seed=1)
    return int8("quantized_batch_matmul", left, 0, right, 0, 0, HALF, -7, Scratch(scratch))


def transpose(shape, permutation, order=None):
    return int8("transpose", codes(*shape, order=order), permutation)


def softmax(shape, dim, order=None):
    return int8("softmax", codes(*shape, order=order), dim, 0, -128, HALF, 22, -248, order=order)


def pad(after, order=None, given=None, shape=None):
    return int8("pad", codes(*IMAGE, order=given), [0] * 4, after, 0, order=order, shape=shape)


def dequantize(zero_point, dtype=torch.int8):
    values = codes(20).tensor.to(dtype)
    return int8("dequantize_per_tensor", values, 0.5, zero_point, -100, 100, dtype)


def row(width, kernel, stride, padding=(0, 0)):
    return convolution((1, 4, 1, width), 5, (1, kernel), (1, stride), padding)


def transposed(channels, kernel, stride, padding=(0, 0), batch=1, **more):
    shape = (batch, channels, 5, 5)
    return convolution(shape, 4, kernel, stride, padding, kind="transpose_conv2d", **more)


def depthwise(shape, kernel, padding=(0, 0), **more):
    return convolution(shape, shape[1], kernel, (1, 1), padding, kind="depthwise_conv2d", **more)


def both(name, *rest):
    """A portable operator on a channels-last image, and on a contiguous one."""
    return (portable(name, floats(*IMAGE, order=one), *rest, order=one) for one in (LAST, PLAIN))


def cat(dim):
    images = [floats(*IMAGE, order=LAST, seed=seed) for seed in range(2)]
    return portable("cat.out", images, dim, order=LAST)


def product(shape, order):
    image, other = floats(*IMAGE, order=LAST), floats(*shape, order=order, seed=1)
    return portable("mul.out", image, other, order=LAST)


EDGES = [
    Edge("pool-layout", max_pool(codes(*IMAGE)), max_pool(codes(*IMAGE, order=LAST))),
    Edge("pool-layout", max_pool(codes(1, 2, 4, 5)), max_pool(codes(1, 1, 4, 5), order=PLAIN)),
    Edge(
        "convolution-layout",
        convolution((1, 3, 1, 9), 4, (1, 3), order=PLAIN),
        convolution((1, 3, 1, 9), 4, (1, 3)),
    ),
    Edge(
        "one-channel-layout",
        max_pool(codes(1, 1, 4, 5, order=BY_COLUMN)),
        max_pool(codes(1, 1, 4, 5, order=(0, 2, 1, 3))),
    ),
    Edge(
        "elementwise-layout",
        add(codes(*IMAGE, order=LAST), codes(*IMAGE, seed=1), LAST),
        add(codes(*IMAGE, order=LAST), codes(*IMAGE, order=LAST, seed=1), LAST),
    ),
    Edge(
        "channel-broadcast-layout",
        add(codes(*IMAGE), codes(1, 3, 1, 1, seed=1)),
        add(codes(*IMAGE, order=LAST), codes(1, 3, 1, 1, seed=1), LAST),
    ),
    Edge("extreme-layout", maximum(IMAGE, IMAGE, LAST), maximum(IMAGE, IMAGE)),
    Edge("linear-layout", linear(LAST), linear(PLAIN)),
    Edge("matmul-layout", matmul((0, 2, 1)), matmul()),
    Edge("transpose-layout", transpose(IMAGE, [0, 2, 3, 1], LAST), transpose(IMAGE, [0, 2, 3, 1])),
    Edge("softmax-layout", softmax(IMAGE, 3, LAST), softmax((1, 1, 4, 5), 3, LAST)),
    Edge("pad-layout", pad([0, 1, 1, 0], LAST), pad([0, 1, 1, 0], LAST, LAST)),
    Edge(
        "broadcast",
        add(codes(*IMAGE, order=LAST), codes(1, 1, 4, 5), LAST, shape=IMAGE),
        add(codes(*IMAGE, order=LAST), codes(1, 3, 1, 1), LAST),
    ),
    Edge("extreme-broadcast", maximum(IMAGE, (1, 3, 1, 1)), maximum(IMAGE, (1, 3, 4, 1))),
    Edge("extreme-rank", maximum((2, *IMAGE), (2, *IMAGE)), maximum((1, *IMAGE), (1, *IMAGE))),
    Edge("rank", transpose((2, *IMAGE), [0, 1, 2, 4, 3]), transpose(IMAGE, [0, 1, 3, 2])),
    Edge("transpose-identity", transpose((4, 5), [0, 1]), transpose((3, 4, 5), [0, 1, 2])),
    Edge("transpose-size", transpose((8, 9363), [1, 0]), transpose((8, 9362), [1, 0])),
    Edge("softmax-dimension", softmax((1, 9, 1, 1), 1), softmax((1, 9), 1)),
    Edge("negative-pad", pad([0, 0, 0, -2], shape=(1, 3, 4, 3)), pad([0, 0, 0, 2])),
    Edge("depthwise-batch", depthwise((2, 3, 4, 5), (2, 2)), depthwise(IMAGE, (2, 2))),
    Edge(
        "list-length",
        convolution(IMAGE, 4, (2, 2), stride=(1,)),
        convolution(IMAGE, 4, (2, 2), stride=(1, 1)),
    ),
    Edge(
        "shift",
        add(codes(9), codes(9), shift=-32, shape=(9,)),
        add(codes(9), codes(9), shift=-31),
    ),
    Edge("dtype", dequantize(0, torch.int32), dequantize(0, torch.int16)),
    Edge("zero-point", dequantize(101), dequantize(100)),
    Edge("one-row-remainder", row(16, 3, 2, (0, 1)), row(17, 3, 2, (0, 1))),
    Edge("one-row-remainder", row(17, 3, 3), row(18, 3, 3)),
    Edge("one-row-edge", row(16, 3, 2), row(17, 3, 2)),
    Edge("one-row-edge", row(16, 3, 1, (1, 1)), row(16, 3, 1, (0, 1))),
    Edge("one-row-edge", row(17, 5, 2, (0, 2)), row(17, 7, 2, (0, 3))),
    Edge(
        "transposed-uneven-padding",
        transposed(16, (4, 4), (2, 2), (1, 1)),
        transposed(17, (4, 4), (2, 2), (1, 1)),
        release=Release.V1_5_0,
    ),
    Edge(
        "transposed-extra-rows",
        transposed(4, (3, 3), (2, 2), (2, 2), batch=2),
        transposed(4, (4, 4), (2, 2), (2, 2), batch=2),
    ),
    Edge(
        "transposed-padding",
        transposed(17, (2, 2), (2, 2), (2, 2)),
        transposed(17, (2, 2), (2, 2), (1, 1)),
    ),
    Edge(
        "missing-bias",
        convolution((1, 4, 4, 5), 4, (2, 2), groups=2, bias=False),
        convolution((1, 4, 4, 5), 4, (2, 2), bias=False),
    ),
    Edge(
        "depthwise-padding",
        depthwise(IMAGE, (1, 2), (2, 0), scratch=12),
        depthwise(IMAGE, (1, 2), (1, 0), scratch=12),
        "DSP",
    ),
    Edge(
        "long-rows",
        depthwise((1, 2, 1, 32_771), (1, 2), dilation=(1, 2)),
        depthwise((1, 2, 1, 32_770), (1, 2), dilation=(1, 2)),
    ),
    Edge(
        "transposed-scratch",
        transposed(4, (1, 1), (1, 2), scratch=144),
        transposed(4, (1, 1), (1, 2), scratch=160),
    ),
    Edge("scratch", matmul(scratch=12), matmul(scratch=16)),
    Edge("portable-mixed-layouts", product(IMAGE, PLAIN), product(IMAGE, LAST)),
    Edge("portable-contiguous", *both("reflection_pad2d.out", [1, 1, 1, 1])),
    Edge("portable-along", cat(1), cat(0)),
    Edge("portable-broadcast", product((1, 1, 1, 1), LAST), product(IMAGE, LAST)),
    Edge("portable-softmax", *both("_log_softmax.out", 1, False)),
    Edge("portable-order", *both("flip.out", [3])),
    Edge("portable-pad", *both("constant_pad_nd.out", [1, 1], 0)),
]
