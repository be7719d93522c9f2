"""Layers and reductions on the portable flow."""

from functools import partial

import torch
from torch import nn

from .case import Layer, portable
from .inputs import between, bools, integers, nhwc, normal

Conv = partial(Layer, nn.Conv2d)
Deconv = partial(Layer, nn.ConvTranspose2d)
AvgPool = partial(Layer, nn.AvgPool2d)
MaxPool = partial(Layer, nn.MaxPool2d)
Upsample = partial(Layer, nn.Upsample)

conv = partial(portable, "convolution")
avg_pool = partial(portable, "avg_pool2d")
max_pool = partial(portable, "max_pool2d_with_indices")
nearest = partial(portable, "upsample_nearest2d")
bilinear = partial(portable, "upsample_bilinear2d")
batch_norm = partial(portable, "_native_batch_norm_legit_no_training")
layer_norm = partial(portable, "native_layer_norm")


def _randomized(kind: type[nn.Module], *sizes: int | tuple[int, ...]) -> nn.Module:
    """A fresh norm scales by one and shifts by zero, which would hide an ignored argument."""
    norm = kind(*sizes)
    for tensor in norm.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return norm


Norm = partial(Layer, _randomized)

WINDOWS = {
    "conv_padded": conv(Conv(3, 4, 3, padding=1), normal(2, 3, 5, 7)),
    "conv_nhwc": conv(Conv(3, 4, (2, 3), (2, 1)), nhwc(1, 3, 7, 6)),
    "conv_dilated_grouped": conv(Conv(6, 4, 3, 1, 1, (2, 1), groups=2), normal(1, 6, 7, 5)),
    "conv_depthwise": conv(Conv(3, 6, 3, 2, groups=3, bias=False), normal(1, 3, 7, 8)),
    "conv1d": conv(Layer(nn.Conv1d, 3, 5, 4, 2, 3, 2), normal(2, 3, 15)),
    "deconv_output_padding": conv(Deconv(3, 2, 3, 2, 1, 1), normal(1, 3, 4, 3)),
    "deconv_dilated_grouped": conv(Deconv(4, 6, 2, groups=2, dilation=2), normal(1, 4, 3, 4)),
    "avg_pool_padded": avg_pool(AvgPool(3, 2, 1), normal(1, 2, 7, 6)),
    "avg_pool_ceil": avg_pool(AvgPool(3, 2, 1, True, False), normal(2, 2, 6, 8)),
    "max_pool_dilated": max_pool(MaxPool(2, 1, 1, 2), normal(1, 2, 5, 6)),
    "max_pool_ceil_indices": max_pool(MaxPool(3, 2, 0, 1, True, True), normal(1, 2, 6, 8)),
    "upsample_nearest": nearest(Upsample(scale_factor=(2, 1.5)), normal(1, 2, 3, 4)),
    "upsample_bilinear": bilinear(Upsample((5, 7), mode="bilinear"), normal(1, 2, 3, 4)),
    "upsample_corners_nhwc": bilinear(
        Upsample((5, 3), mode="bilinear", align_corners=True), nhwc(1, 3, 3, 4)
    ),
}

MATRICES = {
    "mm": portable("mm", torch.mm, normal(3, 17), normal(17, 5)),
    "bmm": portable("bmm", torch.bmm, normal(3, 2, 7), normal(3, 7, 5)),
    "linear": portable("addmm", Layer(nn.Linear, 11, 5), normal(2, 3, 11)),
    "addmm_scaled": portable(
        "addmm", partial(torch.addmm, beta=0.5, alpha=-2), normal(3, 1), normal(3, 4), normal(4, 5)
    ),
    "embedding": portable("embedding", Layer(nn.Embedding, 11, 5), integers(0, 11, 2, 3)),
}

NORMS = {
    "batch_norm": batch_norm(Norm(nn.BatchNorm2d, 3), normal(2, 3, 4, 5)),
    "batch_norm_1d": batch_norm(Norm(nn.BatchNorm1d, 7), normal(3, 7)),
    "layer_norm": layer_norm(Norm(nn.LayerNorm, 13), normal(2, 3, 13)),
    "layer_norm_two_dims": layer_norm(Norm(nn.LayerNorm, (3, 5)), between(1, 4, 2, 3, 5)),
    "group_norm": portable("native_group_norm", Norm(nn.GroupNorm, 2, 6), normal(2, 6, 3, 3)),
    "softmax_middle_dim": portable("_softmax", lambda x: x.softmax(1), normal(2, 5, 3)),
    "softmax_large_logits": portable("_softmax", lambda x: x.softmax(-1), between(200, 205, 3, 7)),
    "log_softmax": portable("_log_softmax", lambda x: x.log_softmax(0), normal(5, 3)),
}

REDUCTIONS = {
    "sum_two_dims": portable("sum", lambda x: x.sum((0, 2)), normal(2, 5, 3)),
    "sum_all": portable("sum", torch.sum, normal(7, 9)),
    "sum_bools": portable("sum", lambda x: x.sum(1), bools(5, 9)),
    "mean_plane": portable("mean", lambda x: x.mean((2, 3), keepdim=True), normal(2, 3, 4, 5)),
    "prod": portable("prod", lambda x: x.prod(1), normal(5, 4)),
    "var": portable("var", lambda x: x.var(1), normal(5, 7)),
    "amax": portable("amax", lambda x: x.amax((0, -1)), normal(2, 5, 3)),
    "amin_ints": portable("amin", lambda x: x.amin(1, keepdim=True), integers(-99, 99, 5, 4)),
    "argmax": portable("argmax", lambda x: x.argmax(-1), normal(6, 9)),
    "argmin_ties": portable("argmin", lambda x: x.argmin(0), integers(0, 3, 6, 9)),
    "max_with_indices": portable("max", lambda x: tuple(x.max(1)), normal(3, 5, 2)),
    "any": portable("any", lambda x: x.any(1), bools(12, 3, share=0.2)),
    "cumsum": portable("cumsum", lambda x: x.cumsum(1), normal(2, 7, 3)),
    "topk": portable("topk", lambda x: tuple(x.topk(3)), normal(2, 11)),
}

TABLES = WINDOWS, MATRICES, NORMS, REDUCTIONS
