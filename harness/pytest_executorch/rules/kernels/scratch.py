"""Rules about the scratch memory that the compiler plans for a kernel."""

from ...releases import Release
from .call import KernelCall
from .geometry import HELIUM_BLOCK_CHANNELS, Convolution, Route, nchw
from .rule import DSP, HELIUM, Effect, Rule, cortex_m, with_nhwc

_CONVOLUTIONS = "quantized_conv2d", "quantized_depthwise_conv2d", "quantized_transpose_conv2d"


def used_bytes(conv: Convolution) -> int:
    """What the kernel touches, which can be less than CMSIS-NN asks for."""
    height, width = conv.axes
    route, own_weights = conv.route, conv.taps * conv.results * conv.is_converted
    if route is Route.ROLLING:
        row = (width.size - 1) * width.stride + max(width.kernel, width.stride)
        return 4 * conv.results * max(height.kernel, height.stride) * row
    if route is Route.DEPTHWISE_FAST and conv.core == HELIUM:
        blocks = min(conv.pixels, 4) * conv.taps
        return (blocks - 1) * HELIUM_BLOCK_CHANNELS + min(conv.channels, HELIUM_BLOCK_CHANNELS)
    if route is Route.DEPTHWISE_FAST:
        return 2 * conv.channels * conv.taps
    if conv.splits_its_row:
        return (width.kernel + width.padding) * conv.channels + own_weights
    if route not in (Route.GENERAL, Route.ONE_ROW, Route.REVERSED):
        return own_weights
    patch = conv.taps * conv.channels // conv.groups
    if own_weights:
        return 4 * (patch + -patch % 16) + own_weights
    if conv.core == HELIUM:
        return (min(conv.pixels, 4) - 1) * (patch + -patch % 4) + patch
    return 4 * (patch + -patch % 4) if conv.pixels > 1 else 2 * (patch + -patch % 4) + patch


def _too_small(call: KernelCall, position: int, needed: int) -> str | None:
    scratch = call.tensor(position)
    is_missing = needed > 0 and not scratch.nbytes
    if not (is_missing or call.overrun_harms(scratch, needed, is_last_deed=False)):
        return None
    return f"Its scratch has {scratch.nbytes:,} bytes, and the kernel uses {needed:,}."


def _convolution(call: KernelCall) -> str | None:
    conv = Convolution.of(call)
    return _too_small(call, 13 if conv.is_depthwise or conv.is_transposed else 12, used_bytes(conv))


def _is_wide_stride(call: KernelCall) -> bool:
    conv = Convolution.of(call)
    return conv.width.stride > max(conv.width.kernel, conv.height.stride)


def _for_another_core(call: KernelCall) -> str | None:
    if "avg_pool2d" in call.operator:
        return _too_small(call, 8, 4 * nchw(call, call.input)[1] * (call.chip.core == DSP))
    if "matmul" in call.operator:
        columns = sum(call.output.shape[-1:])
        return _too_small(call, 7, 4 * columns * (call.chip.core == HELIUM))
    is_other_rule = "transpose" in call.operator and call.chip.release is not Release.V1_6
    return None if is_other_rule and _is_wide_stride(call) else _convolution(call)


def _wider_kernel(call: KernelCall) -> str:
    width = Convolution.of(call).width
    return (
        f"Widen its kernel to {width.stride} with columns of zeros, and crop the result with "
        f"`y.contiguous()[..., :{width.result}]`. That computes the same."
    )


RULES = (
    Rule(
        "transposed-scratch",
        with_nhwc("quantized_transpose_conv2d"),
        Effect.OVERRUNS,
        when="There are at most 16 input channels, or a stride is over 2. The stride in width is "
        "more than both the kernel's width and the stride in height, so the compiler plans too "
        "little scratch.",
        way_out="Widen the kernel to the stride with zeros, and crop the result with a slice of "
        "`y.contiguous()`.",
        test=lambda call: _convolution(call) if _is_wide_stride(call) else None,
        advise=_wider_kernel,
        releases=[Release.V1_5_0, Release.V1_5_1],
    ),
    Rule(
        "scratch",
        (*with_nhwc(*_CONVOLUTIONS, "quantized_avg_pool2d"), *cortex_m("quantized_batch_matmul")),
        Effect.OVERRUNS,
        when="The scratch is smaller than this core's kernel uses, as in a program that was "
        "compiled for another core. An empty one is refused.",
        way_out="Compile the model for this CPU.",
        test=_for_another_core,
    ),
)
