"""Random calls of each operator, with the sizes and the data that networks have."""

import math
import random

import torch

from tests.rules.calls import CHANNELS_LAST, Laid, OneCall, Scratch, Spare, codes, floats

MOST_PRODUCTS = 400_000
SCRATCH = 24 << 10
HALF = 1 << 30  # As a multiplier.


class Sizes(random.Random):
    def size(self, low, high):
        """Small ones are as likely as large ones, and round numbers likelier than others."""
        drawn = round(math.exp(self.uniform(math.log(low - 0.45), math.log(high))))
        return max(drawn - drawn % 8, 8) if drawn > 6 and self.random() < 0.35 else max(drawn, low)

    def pick(self, *options):
        return self.choice(options)

    def shape(self, low=2, high=4):
        rank = self.randint(low, high)
        sizes = [self.size(1, round(3000 ** (1 / max(rank - 1, 1)) * 1.3)) for _ in range(rank)]
        return [self.pick(1, 1, 2), *sizes[1:]] if rank > 1 else sizes

    def image(self, channels=64, side=16):
        rows = self.pick(1, *[self.size(2, side)] * 3)
        return (
            self.pick(1, 1, 1, 2),
            self.size(1, channels),
            rows,
            self.size(2, side * (3 if rows == 1 else 1)),
        )

    def window(self, size):
        """A kernel, a stride and a padding."""
        kernel = min(self.pick(1, 2, 3, 3, 3, 3, 4, 5, 7), size)
        return kernel, self.pick(1, 1, 1, 2, 2, 3), self.pick(0, kernel // 2, kernel // 2)

    def data(self, shape, can_be_codes=False, order=None):
        make = codes if can_be_codes and self.random() < 0.5 else floats
        return make(*shape, order=order, seed=self.getrandbits(16))


def convolution(draw, core, kind):
    batch, channels, height, width = draw.image(160 if kind == "depthwise_" else 96)
    kernel, stride, padding = zip(draw.window(height), draw.window(width), strict=True)
    results, groups, dilation = draw.size(1, 64), 1, [1, 1]
    if kind == "depthwise_":
        channels = draw.pick(channels, channels, channels, channels, 1)
        results = channels * draw.pick(1, 1, 1, 1, 2, 3, 4, 8)
        if draw.random() < 0.3 and min(height, width) > 2:
            kernel, padding = (3, 3), draw.pick((1, 1), (0, 0))
    elif kind == "" and draw.random() < 0.3:
        kernel, padding, stride = (1, 1), (0, 0), draw.pick((1, 1), (1, 1), (2, 2))
    elif kind == "" and draw.random() < 0.2:
        groups = draw.pick(2, 3, 4)
        channels, results = (groups * -(-one // groups) for one in (channels, results))
    if kind != "transpose_" and draw.random() < 0.1:
        dilation = [2, 2]
    axes = list(zip((height, width), kernel, stride, padding, dilation, strict=True))
    sizes = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
    weight, middle, scratches = [results, *kernel, channels // groups], [dilation], []
    if kind == "depthwise_":
        weight, middle = [1, *kernel, results], [dilation, results // channels]
    elif kind == "transpose_":
        sizes = [(n - 1) * s - 2 * p + k for n, k, s, p, _ in axes]
        middle, scratches = [[0, 0], dilation], [Spare(math.prod(weight))]
    if min(sizes) < 1 or batch * math.prod((*sizes, *weight)) > MOST_PRODUCTS:
        raise ValueError
    each = torch.ones(results, dtype=torch.int32)
    shift = 6 + (math.prod(weight) // results).bit_length() // 2
    given = [codes(batch, channels, height, width, order=CHANNELS_LAST), codes(*weight), each * 900]
    given += [[*stride], [*padding], *middle, 3, -2, each * HALF, each * -shift, -128, 127]
    given += [Scratch(SCRATCH), *scratches]
    return given, CHANNELS_LAST, (batch, results, *sizes)


def linear(draw, core):
    rows, columns, depth = draw.pick(1, 1, draw.size(1, 16)), draw.size(1, 128), draw.size(1, 400)
    sums = torch.full([columns], 500, dtype=torch.int32)
    given = [
        codes(rows, depth),
        codes(columns, depth),
        *((None, sums) if core == "Helium" else (sums, None)),
    ]
    return [*given, 3, 0, -2, [HALF], [-9], 127, -128], None, (rows, columns)


def matrix_product(draw, core):
    batch, rows, columns, depth = draw.size(1, 4), *(draw.size(1, 40) for _ in range(3))
    given = [codes(batch, rows, depth), 3, codes(batch, columns, depth), 1, -2, HALF, -9]
    return [*given, Scratch(4 * columns)], None, (batch, rows, columns)


def pool(draw, core, is_max):
    shape = draw.image(128)
    kernel, stride, padding = map(list, zip(*map(draw.window, shape[2:]), strict=True))
    if draw.random() < 0.25:
        kernel, stride, padding = [*shape[2:]], [1, 1], [0, 0]
    padding = padding if is_max else [0, 0]
    axes = zip(shape[2:], kernel, stride, padding, strict=True)
    result = (*shape[:2], *((n + 2 * p - k) // s + 1 for n, k, s, p in axes))
    rest = [[1, 1], False, 0, 0, -128, 127] if is_max else [False, 0, HALF, 1, Scratch(1024)]
    return (
        [codes(*shape, order=CHANNELS_LAST), kernel, stride, padding, *rest],
        CHANNELS_LAST,
        result,
    )


def pair(draw, between, rest, can_broadcast=True):
    shape = draw.image()
    other = (1, shape[1], 1, 1) if can_broadcast and draw.random() < 0.4 else shape
    first, second = (
        codes(*one, order=CHANNELS_LAST, seed=at) for at, one in enumerate((shape, other))
    )
    return [first, *between, second, *rest], CHANNELS_LAST, shape


def extreme(draw, core):
    shape = draw.shape()
    other = draw.pick(shape, [1], shape[-1:], [*shape[:-1], 1])
    return [codes(*shape), codes(*other, seed=1)], None, shape


def transpose(draw, core):
    shape = draw.shape()
    order = draw.pick(
        draw.sample(range(len(shape)), len(shape)), [0, 1, 3, 2], [0, 2, 1, 3], [0, 2, 1]
    )
    if len(order) != len(shape) or order == sorted(order):
        raise ValueError
    return [codes(*shape), order], None, [shape[dim] for dim in order]


def pad(draw, core):
    shape = [size + bool(at) for at, size in enumerate(draw.shape(4, 4))]
    last = draw.pick(0, 1)
    before, after = (
        [0, draw.randint(0, 2), draw.randint(0, 2), last * draw.randint(0, 2)] for _ in range(2)
    )
    return (
        [codes(*shape), before, after, 0],
        None,
        [*map(sum, zip(shape, before, after, strict=True))],
    )


def same_shape(rest):
    return lambda draw, core: ([codes(*(shape := draw.shape())), *rest], None, shape)


INT8 = {
    **{
        f"quantized_{kind}conv2d": lambda draw, core, kind=kind: convolution(draw, core, kind)
        for kind in ("", "depthwise_", "transpose_")
    },
    "quantized_linear": linear,
    "quantized_batch_matmul": matrix_product,
    "quantized_avg_pool2d": lambda draw, core: pool(draw, core, False),
    "quantized_max_pool2d": lambda draw, core: pool(draw, core, True),
    "quantized_add": lambda draw, _: pair(
        draw, [1, HALF, 0], [2, HALF, -1, 0, HALF, -19, -128, 127]
    ),
    "quantized_mul": lambda draw, _: pair(draw, [1], [2, 0, HALF, -6]),
    "quantized_div": lambda draw, _: pair(draw, [1], [2, 0, 10.0], False),
    "minimum": extreme,
    "maximum": extreme,
    "transpose": transpose,
    "pad": pad,
    "quantized_activation": same_shape([codes(256)]),
    "softmax": same_shape([-1, 0, -128, HALF, 21, -992]),
    "quantize_per_tensor": lambda draw, _: (
        [floats(*(shape := draw.shape())), 0.03, 2, -128, 127, 1],
        None,
        shape,
    ),
    "dequantize_per_tensor": lambda draw, _: (
        [codes(*draw.shape()), 0.03, 2, -128, 127, torch.int8],
    ),
}


def unary(*rest, is_positive=False, can_be_codes=False):
    def drawn(draw, core):
        shape = draw.shape()
        order = CHANNELS_LAST if len(shape) == 4 and draw.random() < 0.4 else None
        x = draw.data(shape, can_be_codes, order)
        return [Laid(x.tensor.abs() + 0.1, x.order) if is_positive else x, *rest], order

    return drawn


def binary(*rest):
    def drawn(draw, core):
        shape = draw.shape()
        other = draw.pick(shape, shape, [], shape[-1:], [*shape[:2], *[1] * (len(shape) - 2)])
        return ([draw.data(shape), draw.data(other), *rest],)

    return drawn


def along(arguments, can_be_codes=False):
    """`arguments` takes the draw, the tensor, a dimension and its size."""

    def drawn(draw, core):
        shape = draw.shape()
        dim = draw.pick(len(shape) - 1, draw.randrange(1, len(shape)))
        return (arguments(draw, draw.data(shape, can_be_codes), dim, shape[dim]),)

    return drawn


def float_convolution(draw, core):
    batch, channels, *sizes = draw.image(16, 12)
    sizes = sizes[1:] if sizes[0] == 1 and draw.random() < 0.7 else sizes
    kernel, stride, padding = map(list, zip(*map(draw.window, sizes), strict=True))
    groups, is_transposed = draw.pick(1, 1, 1, channels), draw.random() < 0.25
    results = draw.size(1, 16) if groups == 1 else channels
    weight = (channels, results // groups) if is_transposed else (results, channels // groups)
    if math.prod((*weight, *kernel, *sizes)) > MOST_PRODUCTS / 20:
        raise ValueError
    given = [
        floats(batch, channels, *sizes),
        floats(*weight, *kernel),
        floats(results),
        stride,
        padding,
    ]
    return ([*given, [1] * len(sizes), is_transposed, [0] * len(sizes), groups],)


def float_pool(*rest):
    def drawn(draw, core):
        shape = draw.image(16, 12)
        return (
            [floats(*shape), *map(list, zip(*map(draw.window, shape[2:]), strict=True)), *rest],
        )

    return drawn


def product(batch=(), has_bias=False):
    def drawn(draw, core):
        rows, depth, columns = draw.size(1, 16), draw.size(1, 64), draw.size(1, 32)
        given = [floats(*batch, rows, depth), floats(*batch, depth, columns)]
        return ([floats(columns), *given, 1, 1] if has_bias else given,)

    return drawn


def reordered(draw, core):
    orders = [draw.pick(CHANNELS_LAST, (0, 1, 2, 3)) for _ in range(2)]
    return [draw.data(draw.image(), True, orders[0]), False, [*orders[1]]], orders[1]


def resized(*rest):
    def drawn(draw, core):
        order = draw.pick(None, CHANNELS_LAST)
        return [floats(*draw.image(16, 8), order=order), None, *rest, [2.0, 2.0]], order

    return drawn


def cat(draw, x, dim, size):
    return [[x] * draw.randint(2, 3), dim]


def expanded(draw, core):
    shape = draw.shape()
    return ([draw.data(draw.pick(shape, [*shape[:-1], 1], [1, *shape[1:]]), True), shape, False],)


def where(draw, core):
    x = draw.data(draw.shape())
    return ([Laid(x.tensor > 0, x.order), x, draw.pick(x, floats())],)


def of_flags(*rest):
    return lambda draw, core: ([Laid((x := draw.data(draw.shape())).tensor > 0, x.order), *rest],)


def _strided(draw, x, dim, size):
    return [x, [*x.tensor.shape], [*x.tensor.stride()], None]


PORTABLE = {
    **{
        f"{name}.out": unary()
        for name in ("sigmoid", "tanh", "exp", "erf", "abs", "neg", "sin", "cos")
    },
    **{f"{name}.out": unary(is_positive=True) for name in ("log", "sqrt", "rsqrt")},
    "relu.out": unary(can_be_codes=True),
    **{f"{name}.out": unary(0, 6, can_be_codes=True) for name in ("hardtanh", "clamp")},
    "gelu.out": unary("none"),
    "leaky_relu.out": unary(0.01),
    "elu.out": unary(1.0, 1, 1),
    "pow.Tensor_Scalar_out": unary(2),
    "eq.Scalar_out": unary(0.0),
    "mul.Scalar_out": unary(0.5),
    "full_like.out": unary(0.0, None),
    **{f"{name}.out": binary(1) for name in ("add", "sub")},
    **{f"{name}.out": binary() for name in ("mul", "div", "minimum", "maximum")},
    "where.self_out": where,
    "logical_not.out": of_flags(),
    "any.out": of_flags(-1, True),
    "full.out": lambda draw, _: ([draw.shape(), 0.5],),
    **{
        f"{name}.out": along(lambda _, x, dim, size: [x, dim, False])
        for name in ("_softmax", "_log_softmax", "argmax")
    },
    **dict.fromkeys(
        ("mean.out", "sum.IntList_out"),
        along(lambda draw, x, dim, _: [x, draw.pick([dim], [-1, -2]), True, None]),
    ),
    "amax.out": along(lambda _, x, dim, size: [x, [dim], True]),
    "native_layer_norm.out": along(
        lambda _, x, *__: [x, [n := x.tensor.shape[-1]], floats(n), floats(n), 1e-5]
    ),
    "_native_batch_norm_legit_no_training.out": along(
        lambda _, x, *__: [x, *[torch.ones(x.tensor.shape[1])] * 4, 0.1, 1e-5]
    ),
    "mm.out": product(),
    "addmm.out": product(has_bias=True),
    "bmm.out": product([2]),
    "convolution.out": float_convolution,
    "avg_pool2d.out": float_pool(False, True, None),
    "max_pool2d_with_indices.out": float_pool([1, 1], False),
    "upsample_nearest2d.vec_out": resized(),
    "upsample_bilinear2d.vec_out": resized(False),
    "permute_copy.out": along(lambda draw, x, *_: [x, draw.sample(x.order, len(x.order))], True),
    "cat.out": along(cat, True),
    "slice_copy.Tensor_out": along(
        lambda draw, x, dim, size: [x, dim, draw.randrange(size), size, draw.pick(1, 1, 2)], True
    ),
    "select_copy.int_out": along(lambda _, x, dim, size: [x, dim, size - 1], True),
    "split_with_sizes_copy.out": along(lambda _, x, dim, size: [x, [1, size - 1], dim], True),
    "constant_pad_nd.out": along(
        lambda draw, x, *_: [x, [draw.randint(0, 2) for _ in range(draw.pick(2, 4))], 0], True
    ),
    "view_copy.out": along(lambda _, x, *__: [x, [-1]], True),
    "unsqueeze_copy.out": along(lambda _, x, dim, size: [x, dim], True),
    "squeeze_copy.dims_out": along(lambda _, x, *__: [x, [0]], True),
    "as_strided_copy.out": along(_strided, True),
    "expand_copy.out": expanded,
    "embedding.out": lambda draw, _: (
        [
            floats(8, draw.size(4, 64)),
            torch.ones(1, draw.size(1, 32), dtype=torch.int64),
            -1,
            False,
            False,
        ],
    ),
}

DRAWS = {
    **{f"cortex_m::{name}.out": draw for name, draw in INT8.items()},
    **{f"aten::{name}": draw for name, draw in PORTABLE.items()},
    **{
        f"dim_order_ops::{name}.out": reordered
        for name in ("_clone_dim_order", "_to_dim_order_copy")
    },
}
COUNTS = {"conv2d": 480, "depthwise_conv2d": 360, "transpose_conv2d": 200, "linear": 120}


def calls_of(operator, core):
    """As many as the operator's loops need."""
    usual = 60 if operator.startswith("cortex_m::") or "conv" in operator else 24
    draw, calls = Sizes(operator), []
    wanted = COUNTS.get(operator.removeprefix("cortex_m::quantized_").removesuffix(".out"), usual)
    for _ in range(wanted * 20):
        try:
            call = OneCall(operator, *DRAWS[operator](draw, core))
            if call.expected()[0].numel():
                calls.append(call)
        except (ValueError, RuntimeError):
            continue
        if len(calls) == wanted:
            return calls
    raise RuntimeError(f"too few calls of {operator} could be drawn")
