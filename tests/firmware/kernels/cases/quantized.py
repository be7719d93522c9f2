"""The cortex_m and quantized_decomposed operators, against ExecuTorch's Python versions."""

from functools import partial

# The pass manager registers the operators; importing them directly meets an import cycle.
import executorch.backends.cortex_m.passes.cortex_m_pass_manager
import executorch.exir.passes._quant_patterns_and_replacements
import executorch.kernels.quantized  # noqa: F401
import torch

from .case import covers

cortex_m = partial(covers, namespace="cortex_m")
decomposed = partial(covers, namespace="quantized_decomposed")
SCRATCH = torch.zeros(0, dtype=torch.uint8)


def zero_point(draw):
    return draw.int(-128, 127)


def multiplier(draw):
    return draw.pick(2**30, draw.int(2**30, 2**31 - 1))


def activation_range(draw):
    return draw.pick((-128, 127), (draw.int(-128, 0), draw.int(0, 127)))


def channel_count(draw):
    """The kernels sum channels in fours, within blocks of 64."""
    return draw.pick(draw.int(1, 3), draw.int(4, 9), draw.int(64, 70))


def code_range(draw):
    dtype = draw.pick(torch.int8, torch.int8, torch.uint8, torch.int16, torch.int32)
    limits = torch.iinfo(dtype)
    return limits.min + draw.int(0, 1), limits.max, dtype


def near_halves(draw, shape, scale):
    """Values on and around the points where rounding changes, some beyond int8."""
    halves = draw.between(shape, -400, 400, torch.float32) / 2
    return draw.laid_out((halves * scale).float())


@cortex_m("quantize_per_tensor.out")
@decomposed("quantize_per_tensor.out")
def quantize(draw):
    scale = draw.pick(0.25, draw.real(1e-3, 1))
    return near_halves(draw, draw.shape(), scale), scale, zero_point(draw), *code_range(draw)


@cortex_m("dequantize_per_tensor.out")
def dequantize(draw):
    *limits, dtype = code_range(draw)
    return draw.codes(draw.shape(), dtype), draw.real(1e-3, 1), zero_point(draw), *limits, dtype


@decomposed("dequantize_per_tensor.out")
def dequantize_to(draw):
    return *dequantize(draw), draw.pick(None, torch.float32, torch.float16, torch.float64)


def with_tensor_parameters(x, scale, zero, *rest):
    return x, torch.tensor([scale], dtype=torch.float64), torch.tensor([zero]), *rest


decomposed("quantize_per_tensor.Tensor_out")(lambda draw: with_tensor_parameters(*quantize(draw)))
decomposed("dequantize_per_tensor.Tensor_out")(
    lambda draw: with_tensor_parameters(*dequantize_to(draw))
)


def channel_parameters(draw, shape):
    axis = draw.int(0, len(shape) - 1)
    scales = draw.between([shape[axis]], 1, 4, draw.pick(torch.float32, torch.float64)) / 10
    return scales, draw.between([shape[axis]], -128, 127), axis


@decomposed("quantize_per_channel.out")
def quantize_per_channel(draw):
    shape = draw.shape(1)
    return near_halves(draw, shape, 0.1), *channel_parameters(draw, shape), *code_range(draw)


@decomposed("dequantize_per_channel.out")
def dequantize_per_channel(draw):
    shape, (*limits, dtype) = draw.shape(1), code_range(draw)
    scales, zeros, axis = channel_parameters(draw, shape)
    return draw.codes(shape, dtype), scales, draw.maybe(zeros), axis, *limits, dtype, None


def operand_pair(draw):
    if draw.flag():
        shape = draw.shape()
        return draw.codes(shape), draw.codes(shape)
    shape = draw.shape(4, 4, empty=False)
    return draw.codes(shape), draw.codes([1, shape[1], 1, 1])


def channels_last(name):
    """The Python versions broadcast only channels-last tensors."""

    def convert(value):
        image = isinstance(value, torch.Tensor) and value.dim() == 4
        return value.to(memory_format=torch.channels_last) if image else value

    return lambda *arguments: getattr(torch.ops.cortex_m, name)(*map(convert, arguments))


@cortex_m("quantized_add.out", reference=channels_last("quantized_add"))
def add(draw):
    a, b = operand_pair(draw)[:: draw.pick(1, -1)]
    first, second = ((zero_point(draw), multiplier(draw), draw.int(-2, 0)) for _ in range(2))
    out = zero_point(draw), multiplier(draw), draw.int(-21, -18)
    return a, *first, b, *second, *out, *activation_range(draw)


@cortex_m("quantized_mul.out", reference=channels_last("quantized_mul"))
def multiply(draw):
    a, b = operand_pair(draw)[:: draw.pick(1, -1)]
    out = zero_point(draw), multiplier(draw), draw.pick(draw.int(-9, -5), draw.int(-40, 2))
    return a, zero_point(draw), b, zero_point(draw), *out


@cortex_m("quantized_div.out")
def divide(draw):
    a = draw.codes(draw.shape(), draw.pick(torch.int8, torch.int16))
    zeros = draw.ints(3, -4, 4)
    return a, zeros[0], draw.like(a), zeros[1], zeros[2], draw.pick(0.5, draw.real(0.1, 50))


cortex_m("minimum.out maximum.out")(operand_pair)
cortex_m("quantized_activation.out")(lambda draw: (draw.codes(draw.shape(1)), draw.codes([256])))
cortex_m("transpose.out")(lambda draw: (x := draw.codes(draw.shape(1)), draw.order(x.dim())))


@cortex_m("softmax.out")
def softmax(draw):
    x = draw.codes(draw.shape(1))
    return x, draw.dim(x.dim()), zero_point(draw), -128, multiplier(draw), draw.int(17, 24), -248


def pad_reference(x, *amounts, layout):
    return torch.ops.cortex_m.pad(x.to(memory_format=layout), *amounts)


@cortex_m("pad.out", reference=pad_reference)
def pad(draw):
    x = draw.codes(draw.shape(1, empty=False))
    layout = torch.channels_last if x.dim() == 4 and draw.flag(0.7) else torch.contiguous_format
    x = torch.empty(x.shape, dtype=x.dtype, memory_format=layout).copy_(x)
    return x, draw.ints(4, 0, 2), draw.ints(4, 0, 2), zero_point(draw), {"layout": layout}


@cortex_m("quantized_linear.out")
def linear(draw):
    depth, width = draw.int(1, 19), channel_count(draw)
    sums = draw.between([width], -9000, 9000, torch.int32)
    return (
        draw.codes([*draw.shape(0, 2, empty=False), depth]),
        draw.codes([width, depth]),
        *draw.pick((sums, None), (None, sums), (None, None), (sums + 999, sums)),
        -zero_point(draw),
        draw.pick(0, draw.int(-9, 9)),
        zero_point(draw),
        [multiplier(draw)],
        [draw.int(-11, -7)],
        *reversed(activation_range(draw)),
    )


@cortex_m("quantized_batch_matmul.out")
def batch_matmul(draw):
    batch, depth = draw.int(1, 3), draw.int(1, 19)
    left, right = (draw.codes([batch, draw.int(1, 4), depth]) for _ in range(2))
    out = zero_point(draw), multiplier(draw), draw.int(-11, -8)
    return left, -zero_point(draw), right, -zero_point(draw), *out, SCRATCH


def undilated(function):
    """The Python versions cannot dilate int32, so this spreads the weights out with zeros."""

    def reference(x, weight, bias, stride, padding, dilation, *rest):
        outputs, height, width, depth = weight.shape
        down, across = dilation
        spread = weight.new_zeros(outputs, (height - 1) * down + 1, (width - 1) * across + 1, depth)
        spread[:, ::down, ::across] = weight
        return function(x, spread, bias, stride, padding, [1, 1], *rest)

    return reference


def in_both_layouts(name, adapt=lambda function: function):
    def register(arguments):
        def explicit(draw):
            x, *rest = arguments(draw)
            return draw.laid_out(x.permute(0, 2, 3, 1)), *rest

        for variant, draws in [(name, arguments), (f"{name}_nhwc", explicit)]:
            cortex_m(f"{variant}.out", reference=adapt(getattr(torch.ops.cortex_m, variant)))(draws)
        return arguments

    return register


def image(draw, channels):
    return draw.codes([draw.int(1, 2), channels, *draw.ints(2, 1, 7)])


def convolution_parts(draw, channels):
    """The bias, the stride and padding, and everything from the input's offset on."""
    bias = draw.maybe(draw.between([channels], -9000, 9000, torch.int32))
    multipliers = draw.between([channels], 2**30, 2**31 - 1, torch.int32)
    shifts = draw.between([channels], -11, -7, torch.int32)
    tail = -zero_point(draw), zero_point(draw), multipliers, shifts, *activation_range(draw)
    return (bias, draw.ints(2, 1, 3), draw.ints(2, 0, 2)), (*tail, SCRATCH)


@in_both_layouts("quantized_conv2d", undilated)
def convolution(draw):
    groups, depth = draw.pick(1, 1, 2), draw.int(1, 9)
    channels = groups * channel_count(draw)
    head, tail = convolution_parts(draw, channels)
    weight = draw.codes([channels, *draw.ints(2, 1, 3), depth])
    x = image(draw, groups * depth)
    if draw.flag():  # As the compiler lays them out.
        x, weight = x.contiguous(memory_format=torch.channels_last), weight.contiguous()
    return x, weight, *head, draw.ints(2, 1, 2), *tail


@in_both_layouts("quantized_depthwise_conv2d", undilated)
def depthwise_convolution(draw):
    inputs, copies = channel_count(draw), draw.int(1, 3)
    head, tail = convolution_parts(draw, inputs * copies)
    weight = draw.codes([1, *draw.ints(2, 1, 5), inputs * copies])
    return image(draw, inputs), weight, *head, draw.ints(2, 1, 2), copies, *tail


@in_both_layouts("quantized_transpose_conv2d")
def transposed_convolution(draw):
    depth, channels = draw.int(1, 6), draw.int(1, 3)
    head, tail = convolution_parts(draw, channels)
    weight = draw.codes([channels, *draw.ints(2, 1, 4), depth])
    extra = [draw.int(0, step - 1) for step in head[1]]
    return image(draw, depth), weight, *head, extra, draw.ints(2, 1, 2), *tail, SCRATCH


def pool(draw):
    kernel = draw.ints(2, 1, 4)
    padding = [draw.int(0, side // 2) for side in kernel]
    return image(draw, draw.int(1, 4)), kernel, draw.ints(2, 1, 3), padding


@in_both_layouts("quantized_avg_pool2d")
def average_pool(draw):
    return *pool(draw), draw.flag(), zero_point(draw), multiplier(draw), draw.int(-9, 0), SCRATCH


@in_both_layouts("quantized_max_pool2d")
def max_pool(draw):
    return *pool(draw), [1, 1], False, *[zero_point(draw)] * 2, *activation_range(draw)
