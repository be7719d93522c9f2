"""Element-wise operators on the portable flow."""

from functools import partial
from math import inf, nan

import torch
from torch.nn import functional

from .case import portable
from .inputs import between, bools, exactly, integers, nhwc, normal

half = partial(normal, dtype=torch.float16)
int32 = partial(integers, dtype=torch.int32)
uint8 = partial(integers, 0, 256, dtype=torch.uint8)
convert = partial(portable, "dim_order_ops::_to_dim_order_copy")

ties = exactly(-2.5, -1.5, -0.5, -0.2, 0.0, 0.5, 1.5, 2.5, 2.7)
specials = exactly(0.0, -1.0, nan, inf, -inf, 3e38)

UNARY = {
    name: portable(name, getattr(torch, name), draw)
    for name, draw in {
        "abs": normal(3, 7),
        "neg": nhwc(1, 3, 4, 5),
        "sign": ties,
        "floor": ties,
        "ceil": ties,
        "round": ties,
        "trunc": ties,
        "reciprocal": between(0.1, 9, 19),
        "sqrt": between(0, 99, 19),
        "rsqrt": between(0.1, 9, 19),
        "exp": between(-9, 9, 19),
        "expm1": normal(19),
        "log": between(0.01, 99, 19),
        "log10": between(0.01, 99, 19),
        "sin": between(-20, 20, 19),
        "cos": between(-20, 20, 19),
        "asin": between(-1, 1, 19),
        "atan": between(-9, 9, 19),
        "tanh": between(-12, 12, 19),
        "erf": normal(19),
        "sigmoid": between(-30, 30, 19),
        "relu": nhwc(2, 3, 2, 5),
        "isnan": specials,
        "isinf": specials,
    }.items()
}

ACTIVATIONS = {
    "gelu": portable("gelu", functional.gelu, normal(3, 11)),
    "gelu_tanh": portable("gelu", partial(functional.gelu, approximate="tanh"), normal(3, 11)),
    "leaky_relu": portable("leaky_relu", lambda x: functional.leaky_relu(x, 0.3), normal(23)),
    "elu": portable("elu", lambda x: functional.elu(x, 0.7), normal(23)),
    "hardtanh": portable("hardtanh", lambda x: functional.hardtanh(x, -0.3, 0.8), normal(23)),
    "clamp_below": portable("clamp", lambda x: x.clamp(min=-0.2), normal(23)),
    "clamp_tensors": portable(
        "clamp.Tensor_out", torch.clamp, normal(3, 5), between(-1, 0, 5), between(0, 1, 3, 1)
    ),
}

BINARY = {
    "add_broadcast": portable("add", torch.add, normal(2, 1, 5), normal(3, 1)),
    "add_alpha": portable("add", partial(torch.add, alpha=-2.5), normal(3, 5), normal(3, 5)),
    "add_rank_0": portable("add", torch.add, normal(), normal(7)),
    "add_nhwc": portable("add", torch.add, nhwc(1, 3, 4, 5), nhwc(1, 3, 4, 5)),
    "sub_broadcast": portable("sub", torch.sub, normal(5), normal(3, 5)),
    "mul_broadcast": portable("mul", torch.mul, normal(2, 3, 1, 5), normal(1, 3, 4, 1)),
    "mul_scalar": portable("mul", lambda x: x * 0.37, normal(3, 5)),
    "div_broadcast": portable("div", torch.div, normal(3, 5), between(0.5, 2, 3, 1)),
    "pow_tensors": portable("pow", torch.pow, between(0.5, 3, 3, 5), normal(5)),
    "pow_cube": portable("pow", lambda x: x**3, normal(13)),
    "atan2": portable("atan2", torch.atan2, normal(17), normal(17)),
    "fmod": portable("fmod", torch.fmod, between(-9, 9, 17), between(1, 2, 17)),
    "minimum": portable("minimum", torch.minimum, normal(3, 1), normal(1, 5)),
    "maximum": portable("maximum", torch.maximum, normal(3, 5), normal(5)),
    "less": portable("lt", torch.lt, normal(3, 5), normal(5)),
    "at_least_scalar": portable("ge", lambda x: x >= 0.5, ties),
    "where_broadcast": portable("where", torch.where, bools(3, 5), normal(3, 1), normal(5)),
}

OTHER_DTYPES = {
    "add_int32": portable("add", torch.add, int32(-999, 999, 3, 5), int32(-999, 999, 5)),
    "add_int64_beyond_32_bits": portable(
        "add", torch.add, integers(-(2**60), 2**60, 9), integers(0, 2**60, 9)
    ),
    "add_uint8_wraps": portable("add", torch.add, uint8(17), uint8(17)),
    "add_int_to_float": portable("add", torch.add, int32(-9, 9, 3, 5), normal(3, 5)),
    "add_half": portable("add", torch.add, half(3, 5), half(3, 5)),
    "mul_half": portable("mul", torch.mul, half(3, 5), half(5)),
    "mul_by_bool": portable("mul", torch.mul, normal(3, 5), bools(3, 5)),
    "relu_half": portable("relu", torch.relu, half(17)),
    "div_ints": portable("div", torch.div, int32(-99, 99, 17), int32(1, 9, 17)),
    "div_floor_ints": portable(
        "div", partial(torch.div, rounding_mode="floor"), int32(-99, 99, 17), int32(2, 9, 17)
    ),
    "div_trunc_ints": portable(
        "div", partial(torch.div, rounding_mode="trunc"), int32(-99, 99, 17), int32(2, 9, 17)
    ),
    "remainder_floats": portable(
        "remainder", torch.remainder, between(-9, 9, 17), between(1, 2, 17)
    ),
    "remainder_naturals": portable("remainder", torch.remainder, int32(0, 99, 17), int32(2, 9, 17)),
    "clamp_int8": portable(
        "clamp", lambda x: x.clamp(-20, 50), integers(-128, 128, 17, dtype=torch.int8)
    ),
    "equal_ints": portable("eq", torch.eq, integers(0, 3, 4, 5), integers(0, 3, 5)),
    "logical_and": portable("logical_and", torch.logical_and, bools(4, 5), bools(4, 5)),
    "logical_not": portable("logical_not", torch.logical_not, bools(17)),
    "bitwise_xor_uint8": portable("bitwise_xor", torch.bitwise_xor, uint8(3, 5), uint8(5)),
    "bitwise_not_int32": portable("bitwise_not", torch.bitwise_not, int32(-99, 99, 17)),
    "float_to_int32": convert(lambda x: x.to(torch.int32), between(-9, 9, 17)),
    "float_to_half": convert(lambda x: x.half(), between(-999, 999, 17)),
    "uint8_to_float": convert(lambda x: x.float(), uint8(17)),
}

TABLES = UNARY, ACTIVATIONS, BINARY, OTHER_DTYPES
