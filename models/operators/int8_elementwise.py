"""Arithmetic, activations and data movement on the Cortex-M flow."""

from functools import partial

import torch
from torch.nn import functional

from .case import fallback, int8
from .inputs import between, nhwc, normal

add = partial(int8, "quantized_add")
mul = partial(int8, "quantized_mul")
div = partial(int8, "quantized_div")
lookup = partial(int8, "quantized_activation")
softmax = partial(int8, "softmax")
transpose = partial(int8, "transpose")
pad = partial(int8, "pad")

ARITHMETIC = {
    "add_vectors": add(torch.add, normal(37), normal(37)),
    "add_rank_5": add(torch.add, normal(2, 1, 3, 2, 5), normal(2, 1, 3, 2, 5)),
    "add_nhwc": add(torch.add, nhwc(1, 3, 4, 5), nhwc(1, 3, 4, 5)),
    "add_self": add(lambda x: x + x, normal(3, 7)),
    "add_unlike_ranges": add(torch.add, between(-50, 20, 4, 9), between(0, 2, 4, 9)),
    "add_per_channel": add(torch.add, nhwc(1, 5, 3, 4), nhwc(1, 5, 1, 1)),
    "add_per_channel_first": add(torch.add, nhwc(1, 5, 1, 1), nhwc(1, 5, 3, 4)),
    "add_relu": add(lambda x, y: (x + y).relu(), normal(5, 7), normal(5, 7)),
    "add_clamp": add(lambda x, y: (x + y).clamp(-0.5, 1.5), normal(5, 7), normal(5, 7)),
    "sub_matrices": add(torch.sub, normal(5, 7), between(-1, 3, 5, 7)),
    "sub_per_channel": add(torch.sub, nhwc(1, 3, 4, 5), nhwc(1, 3, 1, 1)),
    "mul_vectors": mul(torch.mul, normal(35), normal(35)),
    "mul_nhwc": mul(torch.mul, nhwc(2, 3, 4, 5), nhwc(2, 3, 4, 5)),
    "mul_self": mul(lambda x: x * x, normal(3, 11)),
    "mul_unlike_ranges": mul(torch.mul, between(-40, 5, 4, 9), between(0, 0.1, 4, 9)),
    "mul_per_channel": mul(torch.mul, nhwc(1, 7, 3, 2), nhwc(1, 7, 1, 1)),
    "div_positive": div(torch.div, normal(5, 7), between(1, 3, 5, 7)),
    "div_negative": div(torch.div, between(0, 9, 33), between(-4, -1, 33)),
    "minimum_matrices": int8("minimum", torch.minimum, normal(5, 7), normal(5, 7)),
    "minimum_broadcast": int8("minimum", torch.minimum, normal(2, 3, 5), normal(2, 1, 5)),
    "maximum_matrices": int8("maximum", torch.maximum, normal(5, 7), between(-1, 1, 5, 7)),
    "maximum_broadcast": int8("maximum", torch.maximum, normal(4, 1), normal(1, 9)),
}

ACTIVATIONS = {
    "sigmoid": lookup(torch.sigmoid, between(-7, 7, 3, 43)),
    "sigmoid_nhwc": lookup(torch.sigmoid, nhwc(1, 3, 5, 4)),
    "tanh": lookup(torch.tanh, between(-4, 3, 129)),
    "silu": lookup(functional.silu, between(-6, 4, 2, 5, 13)),
    "gelu": lookup(functional.gelu, between(-4, 3, 7, 19)),
    "gelu_tanh": lookup(partial(functional.gelu, approximate="tanh"), normal(7, 19)),
    "log": lookup(torch.log, between(0.5, 9, 67)),
    "log1p": lookup(torch.log1p, between(0, 20, 67)),
    "sqrt": lookup(torch.sqrt, between(0, 30, 67)),
    "rsqrt": lookup(torch.rsqrt, between(0.5, 4, 67)),
    "softmax_vector": softmax(lambda x: x.softmax(-1), normal(1, 10)),
    "softmax_rows": softmax(lambda x: x.softmax(-1), normal(2, 3, 17)),
    "softmax_two_classes": softmax(lambda x: x.softmax(1), normal(9, 2)),
    "softmax_peaked": softmax(lambda x: x.softmax(-1), between(-12, 12, 6, 5)),
}

MOVEMENT = {
    "transpose_matrix": transpose(lambda x: x.transpose(0, 1), normal(5, 7)),
    "transpose_rank_3": transpose(lambda x: x.permute(2, 0, 1), normal(2, 3, 5)),
    "transpose_rank_4": transpose(lambda x: x.permute(0, 2, 3, 1), normal(2, 3, 4, 5)),
    "transpose_reversed": transpose(lambda x: x.permute(3, 2, 1, 0), normal(2, 3, 4, 5)),
    "pad_vector": pad(lambda x: functional.pad(x, (2, 3)), normal(7)),
    "pad_plane": pad(lambda x: functional.pad(x, (1, 0, 2, 3)), normal(1, 2, 3, 4)),
    "pad_nhwc": pad(lambda x: functional.pad(x, (1, 2, 0, 1, 1, 0)), nhwc(1, 3, 4, 5)),
    "pad_with_value": pad(lambda x: functional.pad(x, (1, 1, 2, 0), value=0.75), normal(4, 5)),
}

FALLBACKS = {
    "fallback_add_broadcast": fallback("add", torch.add, normal(3, 1, 5), normal(4, 1)),
    "fallback_div_broadcast": fallback("div", torch.div, normal(3, 5), between(1, 2, 5)),
    "fallback_softmax_first_dim": fallback("_softmax", lambda x: x.softmax(0), normal(4, 5)),
    "fallback_cat": fallback("cat", lambda x, y: torch.cat([x, y], 1), normal(2, 3), normal(2, 5)),
    "fallback_slice": fallback("slice_copy", lambda x: x[:, 1:8:3], normal(3, 9)),
}

TABLES = ARITHMETIC, ACTIVATIONS, MOVEMENT, FALLBACKS
