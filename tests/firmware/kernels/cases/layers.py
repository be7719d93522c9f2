"""Matrix products, convolution, pooling, upsampling and normalization."""

import math

import torch

from .case import Match, covers
from .draw import FLOATS, INTS


def matrices(draw, *batch):
    rows, depth, columns = draw.int(0, 4), draw.int(0, 9), draw.int(1, 4)
    left = draw.tensor([*batch, rows, depth], [*FLOATS, *INTS])
    return left, draw.like(left, [*batch, depth, columns])


covers("mm.out", Match.WIDE)(matrices)
covers("bmm.out", Match.WIDE)(lambda draw: matrices(draw, draw.int(1, 3)))


@covers("addmm.out", Match.WIDE)
def addmm(draw):
    left, right = matrices(draw)
    bias = draw.like(left, draw.narrowed([len(left), right.shape[1]]))
    factors = [0, 1, 1, 2, *([-0.5] if left.is_floating_point() else [])]
    return bias, left, right, draw.pick(*factors), draw.pick(*factors)


@covers("convolution.out", Match.WIDE)
def convolution(draw):
    sides, groups, transposed = draw.int(1, 2), draw.int(1, 3), draw.flag(0.4)
    depth, width = draw.int(1, 3), draw.int(1, 3)
    x = draw.tensor([draw.int(1, 2), groups * depth, *draw.ints(sides, 1, 7)], FLOATS + INTS)
    channels = [groups * depth, width] if transposed else [groups * width, depth]
    weight = draw.like(x, [*channels, *draw.ints(sides, 1, 3)])
    bias = draw.maybe(draw.like(x, [groups * width]))
    stride, padding, dilation = (draw.ints(sides, low, low + 2) for low in (1, 0, 1))
    extra = [draw.int(0, step - 1) * transposed for step in stride]
    return x, weight, bias, stride, padding, dilation, transposed, extra, groups


def image(draw, dtypes=FLOATS, batched=False, special=False):
    leading = draw.ints(2 if batched else draw.int(1, 2), 1, 3)
    return draw.tensor([*leading, *draw.ints(2, 1, 8)], dtypes, special)


def pool_window(draw):
    kernel = draw.ints(draw.pick(1, 2, 2), 1, 4)
    return kernel, draw.ints(draw.int(0, 2), 1, 3), [draw.int(0, side // 2) for side in kernel]


def max_pool_reference(x, *window):
    values, positions = torch.ops.aten.max_pool2d_with_indices(x.double(), *window)
    if values.isinf().any():
        raise RuntimeError("a dilated window holds only padding")
    return values.to(x.dtype), positions


@covers("max_pool2d_with_indices.out", reference=max_pool_reference)
def max_pool(draw):
    x = image(draw, [*FLOATS, torch.int8, torch.uint8, torch.int32])
    return x, *pool_window(draw), draw.ints(2, 1, 2), draw.flag()


@covers("avg_pool2d.out", Match.WIDE)
def average_pool(draw):
    return image(draw), *pool_window(draw), draw.flag(), draw.flag(), draw.pick(None, None, 3)


covers("_adaptive_avg_pool2d.out", Match.WIDE)(lambda draw: (image(draw), draw.ints(2, 1, 6)))


def size_or_factors(draw):
    factors = [draw.pick(0.5, 1.0, 1.3, 1.5, 2.0, 2.2, 3.0) for _ in range(2)]
    return draw.pick((draw.ints(2, 1, 12), None), (None, factors))


@covers("upsample_nearest2d.vec_out")
def nearest(draw):
    return image(draw, [*FLOATS, torch.uint8], batched=True), *size_or_factors(draw)


@covers("upsample_bilinear2d.vec_out", Match.WIDE)
def bilinear(draw):
    size, factors = size_or_factors(draw)
    return image(draw, batched=True), size, draw.flag(), factors


@covers("_softmax.out _log_softmax.out", Match.WIDE)
def softmax(draw):
    x = draw.tensor(None, FLOATS, special=draw.flag(0.3))
    return x * draw.pick(1, 100), draw.dim(x.dim()), False


def affine(draw, min_rank=2):
    x = draw.tensor(draw.shape(min_rank, empty=False), FLOATS)
    return x, *(draw.maybe(draw.like(x, x.shape[1:2])) for _ in range(2))


@covers("_native_batch_norm_legit_no_training.out", Match.WIDE)
def batch_norm(draw):
    x, weight, bias = affine(draw)
    mean, variance = draw.like(x, x.shape[1:2]), draw.like(x, x.shape[1:2]).abs()
    return x, weight, bias, mean, variance, 0.1, 1e-3


covers("_native_batch_norm_legit.no_stats_out", Match.WIDE)(
    lambda draw: (*affine(draw), True, 0.1, 1e-3)
)


@covers("native_layer_norm.out", Match.WIDE)
def layer_norm(draw):
    x = draw.tensor(draw.shape(1, empty=False), FLOATS)
    shape = list(x.shape[draw.int(0, x.dim() - 1) :])
    return x, shape, draw.maybe(draw.like(x, shape)), draw.maybe(draw.like(x, shape)), 1e-5


@covers("native_group_norm.out", Match.WIDE)
def group_norm(draw):
    x, weight, bias = affine(draw)
    groups = draw.pick(*(count for count in range(1, 5) if x.shape[1] % count == 0))
    return x, weight, bias, *x.shape[:2], math.prod(x.shape[2:]), groups, 1e-5
