"""Rules about the paths that CMSIS-NN takes for a convolution."""

from collections.abc import Callable

from ...releases import Release
from .call import KernelCall
from .geometry import HELIUM_BLOCK_CHANNELS, Convolution, Route
from .rule import DSP, HELIUM, Effect, Rule, with_nhwc

_FORWARD = with_nhwc("quantized_conv2d", "quantized_depthwise_conv2d")
_DEPTHWISE = with_nhwc("quantized_depthwise_conv2d")
_TRANSPOSED = with_nhwc("quantized_transpose_conv2d")
_ONE_ROW = (
    "The input and the kernel have one row, as in every `Conv1d`, there is one group and no "
    "dilation, and the stride times the channels is a multiple of 4."
)
_LEAVE_THE_ROW = (
    "Run it along the height: use a `Conv2d` with the kernel (k, 1), on a channels-last input of "
    "the shape (N, C, length, 1)."
)


def _of(test: Callable[[Convolution], str | None]) -> Callable[[KernelCall], str | None]:
    return lambda call: test(Convolution.of(call))


def _row(conv: Convolution) -> str:
    width = conv.width
    return (
        f"It slides a kernel of {width.kernel} by {width.stride} along one row of {width.size}, "
        f"with a padding of ({conv.height.padding}, {width.padding})."
    )


def _row_refused(conv: Convolution) -> str | None:
    left_over = conv.width.left_over
    is_refused = left_over > 1 or (left_over == 1 and conv.width.padding > 0)
    return _row(conv) if conv.route is Route.ONE_ROW and is_refused else None


def _row_miscomputed(conv: Convolution) -> str | None:
    width = conv.width
    if not conv.splits_its_row or _row_refused(conv):
        return None
    is_misaligned = width.padding > 0 and (width.padding - 1) % width.stride and width.kernel > 1
    return _row(conv) if width.left_over == 1 or conv.height.padding or is_misaligned else None


def _second_row(call: KernelCall) -> str | None:
    """A second row takes it off the faulty path, and changes no result."""
    conv = Convolution.of(call)
    if call.is_nhwc:
        return None
    if rows := conv.height.padding:
        return (
            f"Pad its height by hand, with `F.pad(x, (0, 0, {rows}, {rows}))`, and give the layer "
            f"`padding=(0, {conv.width.padding})`. That computes the same."
        )
    return (
        "Add a row with `F.pad(x, (0, 0, 0, 1))`, and give the layer "
        f"`stride=(2, {conv.width.stride})`, which skips it. That computes the same."
    )


def _transposed(conv: Convolution) -> str:
    kernel, stride, padding = (
        (getattr(conv.height, name), getattr(conv.width, name))
        for name in ("kernel", "stride", "padding")
    )
    return (
        f"It has the kernel {kernel}, the stride {stride} and the padding {padding}, on "
        f"{conv.channels} channels of {conv.height.size} by {conv.width.size}."
    )


def _uneven_padding(conv: Convolution) -> str | None:
    is_uneven = conv.route is Route.ROLLING and conv.height.padding % conv.height.stride
    return _transposed(conv) if is_uneven else None


def _extra_rows(call: KernelCall) -> str | None:
    conv = Convolution.of(call)
    height = conv.height
    extra = height.size * height.stride - height.padding - height.result
    if conv.route is not Route.ROLLING or extra <= 0:
        return None
    written = call.output.nbytes + extra * conv.width.result * conv.results
    # In a batch, the extra rows of one image push the next one out of place.
    if conv.batch == 1 and not call.overrun_harms(call.output, written, is_last_deed=True):
        return None
    return f"{_transposed(conv)} It writes {height.result + extra} rows, for {height.result}."


def _without_extra_rows(call: KernelCall) -> str:
    conv = Convolution.of(call)
    height = conv.height
    extra = height.size * height.stride - height.padding - height.result
    if height.size == 1 and not height.padding:
        return f"Its input has one row, so `stride=(1, {conv.width.stride})` computes the same."
    return (
        f"Append {extra} row{'s' * (extra > 1)} of zeros to its kernel, and crop the result with "
        f"`y.contiguous()[:, :, :{height.result}]`. That computes the same."
    )


def _transposed_padding(conv: Convolution) -> str | None:
    height, width = conv.axes
    if conv.route is Route.REVERSED:
        is_wrong = any(axis.padding >= axis.kernel for axis in conv.axes)
    else:
        is_wrong = (
            height.padding > height.size * height.stride
            or height.output_padding > height.padding + max(0, height.stride - height.kernel)
            or width.output_padding > width.padding + max(0, width.stride - width.kernel)
        )
    is_dilated = any(axis.dilation != 1 and axis.kernel > 1 for axis in conv.axes)
    return _transposed(conv) if is_wrong or is_dilated else None


def _missing_bias(conv: Convolution) -> str | None:
    is_grouped = conv.route is Route.GENERAL and conv.groups > 1
    is_in_blocks = conv.route is Route.DEPTHWISE_FAST and conv.core == HELIUM
    is_in_blocks = is_in_blocks and conv.channels > HELIUM_BLOCK_CHANNELS and conv.pixels >= 4
    if conv.has_bias or not (is_grouped or is_in_blocks):
        return None
    return f"It has {conv.groups} groups, and no bias."


def _deep_padding(call: KernelCall) -> str | None:
    conv = Convolution.of(call)
    height = conv.height
    written = 2 * conv.channels * conv.width.kernel * height.padding
    if conv.route is not Route.DEPTHWISE_FAST or height.padding <= height.kernel:
        return None
    if not call.overrun_harms(conv.scratch, written, is_last_deed=False):
        return None
    return f"It pads the height by {height.padding}, and its kernel is {height.kernel} high."


def _long_rows(conv: Convolution) -> str | None:
    is_signed = conv.route is Route.DEPTHWISE_GENERAL
    is_signed |= conv.route is Route.DEPTHWISE_FAST and conv.core == DSP
    is_unsigned = conv.route in (Route.GENERAL, Route.REVERSED)
    is_unsigned |= conv.route is Route.ONE_ROW and not conv.splits_its_row
    for axis in conv.axes:
        last_start = (axis.result - 1) * axis.stride - axis.padding
        spread = axis.size * (axis.stride if conv.is_transposed else 1)
        if (is_signed and last_start > 32_767) or (
            is_unsigned and max(spread, axis.result) > 65_535
        ):
            return f"Its input is {conv.height.size:,} by {conv.width.size:,}."
    return None


RULES = (
    Rule(
        "one-row-remainder",
        _FORWARD,
        Effect.REFUSES,
        when=f"{_ONE_ROW} The last window leaves two or more elements of the padded row over, or "
        "one if there is padding.",
        way_out=_LEAVE_THE_ROW,
        test=_of(_row_refused),
        advise=_second_row,
        cores=[HELIUM],
    ),
    Rule(
        "one-row-edge",
        _FORWARD,
        Effect.MISCOMPUTES,
        when=f"{_ONE_ROW} The last window leaves one element over, or the height is padded, or the "
        "padding is not one more than a multiple of the stride.",
        way_out=_LEAVE_THE_ROW,
        test=_of(_row_miscomputed),
        advise=_second_row,
        cores=[HELIUM],
    ),
    Rule(
        "transposed-uneven-padding",
        _TRANSPOSED,
        Effect.MISCOMPUTES,
        when="There are at most 16 input channels, or a stride is over 2. The padding in height "
        "is no multiple of the stride. CMSIS-NN 8.0.0 mends it.",
        way_out="Use ExecuTorch 1.5.1 or later, with the CMSIS-NN that it names.",
        test=_of(_uneven_padding),
        releases=[Release.V1_5_0],
    ),
    Rule(
        "transposed-extra-rows",
        _TRANSPOSED,
        Effect.OVERRUNS,
        when="There are at most 16 input channels, or a stride is over 2. In height, the padding "
        "is more than the kernel less the stride, as with a kernel of 1 and a stride of 2.",
        way_out="Append rows of zeros to the kernel until that no longer holds, and crop the "
        "result with a slice of `y.contiguous()`.",
        test=_extra_rows,
        advise=_without_extra_rows,
    ),
    Rule(
        "transposed-padding",
        _TRANSPOSED,
        Effect.MISCOMPUTES,
        when="With over 16 input channels and strides of at most 2, the padding is at least the "
        "kernel's size. Otherwise the padding is more than the height times the stride, or the "
        "output padding is more than the padding. A dilation is ignored.",
        way_out="Leave out the layer's padding, and crop the result with a slice of "
        "`y.contiguous()`.",
        test=_of(_transposed_padding),
    ),
    Rule(
        "missing-bias",
        _FORWARD,
        Effect.MISCOMPUTES,
        when="It has no bias and several groups, or on Helium it is depthwise with over 124 "
        "channels. The kernel then reads a bias from near address 0.",
        way_out="Export the model with ExecuTorch 1.5.1 or later, which adds a bias of zeros.",
        test=_of(_missing_bias),
    ),
    Rule(
        "depthwise-padding",
        _DEPTHWISE,
        Effect.OVERRUNS,
        when="It has one result for each channel and no dilation, and the padding in height is "
        "more than the kernel's height.",
        way_out="Pad the input with `F.pad`, and give the layer no padding.",
        test=_deep_padding,
        cores=[DSP],
    ),
    Rule(
        "long-rows",
        (*_FORWARD, *_TRANSPOSED),
        Effect.MISCOMPUTES,
        when="The height or the width is over 65,535, or in most depthwise convolutions over "
        "32,767, which one second of 48 kHz audio reaches. 1x1 kernels are spared.",
        way_out="Give the model shorter pieces of the signal.",
        test=_of(_long_rows),
    ),
)
