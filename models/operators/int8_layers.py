"""Convolutions, linear layers and pools on the Cortex-M flow."""

from functools import partial

import torch
from torch import nn

from .case import Layer, fallback, int8
from .inputs import between, nhwc, normal

Conv = partial(Layer, nn.Conv2d)
Conv1d = partial(Layer, nn.Conv1d)
Deconv = partial(Layer, nn.ConvTranspose2d)
Linear = partial(Layer, nn.Linear)
AvgPool = partial(Layer, nn.AvgPool2d)
MaxPool = partial(Layer, nn.MaxPool2d)

conv = partial(int8, "quantized_conv2d")
depthwise = partial(int8, "quantized_depthwise_conv2d")
deconv = partial(int8, "quantized_transpose_conv2d")
linear = partial(int8, "quantized_linear")
matmul = partial(int8, "quantized_batch_matmul")
avg_pool = partial(int8, "quantized_avg_pool2d")
max_pool = partial(int8, "quantized_max_pool2d")

explicit = partial(int8, explicit_layout=True)
explicit_conv = partial(explicit, "quantized_conv2d_nhwc")
explicit_depthwise = partial(explicit, "quantized_depthwise_conv2d_nhwc")
explicit_deconv = partial(explicit, "quantized_transpose_conv2d_nhwc")
explicit_avg_pool = partial(explicit, "quantized_avg_pool2d_nhwc")
explicit_max_pool = partial(explicit, "quantized_max_pool2d_nhwc")

CHANNELS_LAST = {
    "conv_3x3": conv(Conv(3, 5, 3), nhwc(1, 3, 9, 7)),
    "conv_1x1": conv(Conv(8, 12, 1), nhwc(1, 8, 5, 3)),
    "conv_1x1_stride_2": conv(Conv(5, 7, 1, stride=2), nhwc(1, 5, 7, 6)),
    "conv_1x5": conv(Conv(4, 3, (1, 5), padding=(0, 2)), nhwc(1, 4, 1, 19)),
    "conv_5x1": conv(Conv(3, 4, (5, 1)), nhwc(1, 3, 11, 2)),
    "conv_even_kernel": conv(Conv(2, 3, (2, 4), padding=1), nhwc(1, 2, 6, 7)),
    "conv_padded": conv(Conv(3, 4, 3, padding=1), nhwc(1, 3, 5, 7)),
    "conv_padded_beyond_kernel": conv(Conv(3, 2, 2, padding=3), nhwc(1, 3, 4, 5)),
    "conv_uneven_stride": conv(Conv(3, 4, 3, (3, 2), (0, 1)), nhwc(1, 3, 11, 10)),
    "conv_dilated": conv(Conv(3, 4, 3, padding=2, dilation=2), nhwc(1, 3, 9, 8)),
    "conv_uneven_dilation": conv(Conv(2, 5, 3, 2, dilation=(1, 3)), nhwc(1, 2, 7, 13)),
    "conv_grouped": conv(Conv(6, 4, 3, groups=2), nhwc(1, 6, 6, 5)),
    "conv_no_bias": conv(Conv(3, 4, 3, bias=False), nhwc(1, 3, 6, 6)),
    "conv_batch_3": conv(Conv(2, 3, 3), nhwc(3, 2, 5, 6)),
    "conv_whole_plane": conv(Conv(3, 9, (4, 5)), nhwc(1, 3, 4, 5)),
    "conv_33_channels": conv(Conv(33, 17, 3), nhwc(1, 33, 4, 5)),
    "conv_relu": conv(Conv(3, 4, 3).then(torch.relu), nhwc(1, 3, 7, 6)),
    "conv_hardtanh": conv(Conv(3, 4, 3).then(Layer(nn.Hardtanh, -0.3, 0.6)), nhwc(1, 3, 7, 6)),
    "conv_hardsigmoid": conv(Conv(3, 4, 3).then(Layer(nn.Hardsigmoid)), nhwc(1, 3, 7, 6)),
    "conv_hardswish": int8(
        "quantized_mul", Conv(3, 4, 3).then(Layer(nn.Hardswish)), nhwc(1, 3, 7, 6)
    ),
    "depthwise_3x3": depthwise(Conv(4, 4, 3, groups=4), nhwc(1, 4, 7, 6)),
    "depthwise_padded": depthwise(Conv(7, 7, 3, padding=1, groups=7), nhwc(1, 7, 5, 6)),
    "depthwise_stride_2": depthwise(Conv(8, 8, 3, 2, 1, groups=8), nhwc(1, 8, 9, 8)),
    "depthwise_5x3": depthwise(Conv(3, 3, (5, 3), (1, 2), (2, 0), groups=3), nhwc(1, 3, 6, 9)),
    "depthwise_dilated": depthwise(Conv(4, 4, 3, dilation=2, groups=4), nhwc(1, 4, 8, 9)),
    "depthwise_multiplier_3": depthwise(Conv(2, 6, 3, groups=2), nhwc(1, 2, 6, 5)),
    "depthwise_no_bias": depthwise(Conv(5, 5, 2, groups=5, bias=False), nhwc(1, 5, 4, 5)),
    "depthwise_relu": depthwise(Conv(17, 17, 3, groups=17).then(torch.relu), nhwc(1, 17, 5, 5)),
    "deconv_3x3": deconv(Deconv(3, 4, 3), nhwc(1, 3, 4, 5)),
    "deconv_stride_2": deconv(Deconv(4, 3, 2, stride=2), nhwc(1, 4, 3, 5)),
    "deconv_padded": deconv(Deconv(2, 3, 3, padding=1), nhwc(1, 2, 5, 4)),
    "deconv_uneven": deconv(Deconv(3, 2, (2, 3), (1, 2), bias=False), nhwc(1, 3, 4, 3)),
    "deconv_relu": deconv(Deconv(3, 4, 3).then(torch.relu), nhwc(1, 3, 3, 4)),
    "avg_pool_2x2": avg_pool(AvgPool(2), nhwc(1, 3, 6, 8)),
    "avg_pool_overlapping": avg_pool(AvgPool(3, 2), nhwc(1, 5, 9, 7)),
    "avg_pool_padded": avg_pool(AvgPool(3, 1, 1), nhwc(1, 4, 5, 6)),
    "avg_pool_pad_uncounted": avg_pool(AvgPool(3, 2, 1, count_include_pad=False), nhwc(1, 3, 7, 6)),
    "avg_pool_uneven": avg_pool(AvgPool((1, 3), (2, 1)), nhwc(1, 2, 5, 7)),
    "avg_pool_whole_plane": avg_pool(AvgPool((3, 5)), nhwc(1, 17, 3, 5)),
    "max_pool_2x2": max_pool(MaxPool(2), nhwc(1, 3, 7, 9)),
    "max_pool_overlapping": max_pool(MaxPool(3, 2), nhwc(1, 17, 7, 8)),
    "max_pool_padded": max_pool(MaxPool(3, 1, 1), nhwc(1, 4, 5, 6)),
    "max_pool_uneven": max_pool(MaxPool((2, 3), (1, 2), (1, 0)), nhwc(1, 2, 5, 8)),
    "max_pool_batch_2": max_pool(MaxPool(2), nhwc(2, 3, 4, 6)),
}

MATRICES = {
    "linear_vector": linear(Linear(16, 8), normal(1, 16)),
    "linear_odd": linear(Linear(37, 11), normal(1, 37)),
    "linear_batch_5": linear(Linear(9, 7), normal(5, 9)),
    "linear_rank_1": linear(Linear(12, 6), normal(12)),
    "linear_rank_3": linear(Linear(6, 5), normal(2, 3, 6)),
    "linear_one_input": linear(Linear(1, 6), normal(4, 1)),
    "linear_one_output": linear(Linear(13, 1), normal(8, 13)),
    "linear_no_bias": linear(Linear(10, 6, bias=False), normal(2, 10)),
    "linear_1000_inputs": linear(Linear(1000, 9), normal(1, 1000)),
    "linear_offset_input": linear(Linear(15, 8), between(2, 5, 3, 15)),
    "linear_relu": linear(Linear(8, 12).then(torch.relu), normal(3, 8)),
    "linear_clamp": linear(Linear(8, 12).then(lambda x: x.clamp(-0.2, 0.7)), normal(3, 8)),
    "bmm_square": matmul(torch.bmm, normal(2, 4, 4), normal(2, 4, 4)),
    "bmm_odd": matmul(torch.bmm, normal(3, 5, 17), normal(3, 17, 3)),
    "bmm_outer": matmul(torch.bmm, normal(1, 6, 1), normal(1, 1, 7)),
    "bmm_offset_inputs": matmul(torch.bmm, between(0, 2, 2, 3, 6), between(-3, 1, 2, 6, 5)),
}

EXPLICIT_LAYOUT = {
    "explicit_conv_3x3": explicit_conv(Conv(3, 5, 3), normal(1, 3, 9, 7)),
    "explicit_conv_strided": explicit_conv(Conv(4, 3, (2, 3), (2, 1), 1), normal(2, 4, 6, 5)),
    "explicit_conv_grouped": explicit_conv(Conv(6, 9, 2, dilation=2, groups=3), normal(1, 6, 6, 7)),
    "explicit_conv1d": explicit_conv(Conv1d(3, 5, 3), normal(1, 3, 17)),
    "explicit_conv1d_strided": explicit_conv(Conv1d(4, 6, 5, 2, 1), normal(1, 4, 19)),
    "explicit_conv1d_dilated": explicit_conv(Conv1d(2, 4, 3, dilation=4), normal(1, 2, 21)),
    "explicit_depthwise": explicit_depthwise(Conv(5, 5, 3, 2, 1, groups=5), normal(1, 5, 7, 8)),
    "explicit_depthwise1d": explicit_depthwise(Conv1d(6, 6, 5, groups=6), normal(1, 6, 13)),
    "explicit_deconv": explicit_deconv(Deconv(3, 4, 2, stride=2), normal(1, 3, 3, 4)),
    "explicit_avg_pool": explicit_avg_pool(AvgPool(3, 2), normal(1, 3, 7, 9)),
    "explicit_avg_pool_padded": explicit_avg_pool(AvgPool(3, 1, 1), normal(1, 2, 4, 5)),
    "explicit_max_pool": explicit_max_pool(MaxPool(3, 2, 1), normal(1, 5, 7, 6)),
}

FALLBACKS = {
    "fallback_conv_contiguous": fallback("convolution", Conv(3, 4, 3), normal(1, 3, 6, 7)),
    "fallback_conv1d": fallback("convolution", Conv1d(3, 4, 3), normal(1, 3, 11)),
    "fallback_deconv_grouped": fallback("convolution", Deconv(4, 6, 2, groups=2), nhwc(1, 4, 3, 4)),
    "fallback_avg_pool": fallback("avg_pool2d", AvgPool(2, divisor_override=3), normal(1, 2, 4, 6)),
}

TABLES = CHANNELS_LAST, MATRICES, EXPLICIT_LAYOUT, FALLBACKS
