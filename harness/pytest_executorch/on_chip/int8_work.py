"""The loops of each cortex_m:: kernel."""

import math
from collections import Counter
from collections.abc import Callable

from ..pte.method import TensorSpec
from ..rules.kernels.call import KernelCall
from ..rules.kernels.geometry import HELIUM_BLOCK_CHANNELS, Axis, Convolution, Route, nchw
from ..rules.kernels.rule import HELIUM
from .work import Counts, Work, each, elements, runs, up, windows


def int8_work(call: KernelCall) -> Work:
    name = call.operator.removesuffix("_nhwc")
    way, counts = _KERNELS[name.partition("::")[2]](call)
    return Work(f"{name} {way}".strip(), counts)


def _depth(core: str, length: int) -> Counts:
    if core == HELIUM:
        return {"": 1, "vectors": up(length, 16)}
    parts = {"sixteens": length // 16, "fours": length % 16 // 4, "ones": length % 4}
    return {"": 1, **parts, "ragged": length % 4 > 0}


def _product(core: str, rows: int, columns: int, depth: int, times: float = 1) -> Counts:
    """Of two matrices. Helium takes four rows at a time, and other cores two rows and columns."""
    blocks, others = divmod(rows, 4 if core == HELIUM else 2)
    across: Counts = {"": 1, "columns": columns}
    if core != HELIUM:
        across = {"": 1, "column pairs": columns // 2, "odd column": columns % 2}
    down = {"products": times, "row blocks": times * blocks, "last rows": times * others}
    return each(each(down, across), _depth(core, depth))


def _gathering(conv: Convolution, times: int, channels: int) -> Counts:
    """Each window is first copied into a column."""
    loops = each({"": times}, windows(*conv.axes))
    copies = runs("copies", loops.pop("taps"), channels)
    return loops | copies | runs("fills", loops.pop("padded taps"), channels)


def _convolution(call: KernelCall) -> Work:
    conv = Convolution.of(call)
    route, core, height, width = conv.route, conv.core, *conv.axes
    channels = conv.channels // conv.groups
    if route is Route.POINTWISE:
        is_strided = height.stride > 1 or width.stride > 1
        rows = width.result if is_strided else conv.batch * conv.pixels
        times = conv.batch * height.result if is_strided else 1
        counts = _product(core, rows, conv.results, channels, times)
    elif conv.splits_its_row:
        left = min(width.padded_results, width.result)
        right = min(up(max(width.padding - width.left_over, 0), width.stride), width.result - left)
        parts = Counter[str]()
        for rows in filter(None, (left, width.result - left - right, right)):
            parts.update(_product(core, rows, conv.results, width.kernel * channels, conv.batch))
        counts = dict(parts) | runs("edges", conv.batch * bool(left), width.kernel * channels)
    elif route in (Route.GENERAL, Route.ONE_ROW, Route.REVERSED):
        route = Route.REVERSED if conv.is_transposed else Route.GENERAL
        counts = _general(conv, channels)
    elif route is Route.ROLLING:
        counts = _rolling(conv)
    else:
        counts = _depthwise(conv)
    if conv.is_converted or route is Route.REVERSED:  # The weights are rearranged at each call.
        counts |= runs("weights", conv.results * conv.taps, channels)
    counts["channels"] = conv.results
    is_grouped = conv.groups > 1 and not conv.is_depthwise
    return Work(route.name.lower() + " in groups" * is_grouped, counts)


def _general(conv: Convolution, channels: int) -> Counts:
    groups = 1 if conv.is_depthwise else conv.groups
    times = conv.batch * groups
    counts = _product(conv.core, conv.pixels, conv.results // groups, conv.taps * channels, times)
    if not conv.is_transposed:
        return counts | _gathering(conv, times, channels)
    # It reads an image with gaps between the pixels.
    taps = times * conv.pixels * conv.taps
    inside = min(times * conv.height.size * conv.width.size * conv.taps, taps)
    loops = {"pixels": times * conv.pixels, "rows": times * conv.pixels * conv.height.kernel}
    return (
        counts | loops | runs("copies", inside, channels) | runs("fills", taps - inside, channels)
    )


def _rolling(conv: Convolution) -> Counts:
    height, width = conv.axes
    sources = conv.batch * height.size * width.size
    row = (width.size - 1) * width.stride + max(width.kernel, width.stride)
    ring = conv.batch * max(height.kernel, height.stride) + conv.batch * height.size * height.stride
    parts = {"": 1, "fours": conv.results // 4, "others": conv.results % 4}
    loops = {"sources": sources, "rows": sources * height.kernel, "taps": sources * conv.taps}
    counts = each(loops, {"results": conv.results} | parts)
    counts |= each(
        {"strips": sources * height.kernel * conv.results}, runs("depth", 1, conv.channels)
    )
    counts |= each({"sums": sources * conv.taps * conv.results}, runs("depth", 1, conv.channels))
    counts |= each({"pixels": conv.batch * conv.pixels}, parts)
    return counts | runs("ring", ring * row, conv.results) | {"lines": ring}


def _depthwise(conv: Convolution) -> Counts:
    loops, results = each({"": conv.batch}, windows(*conv.axes)), conv.results
    if conv.route is Route.DEPTHWISE_FAST and conv.core == HELIUM:
        blocks, others = divmod(conv.pixels, 4)
        down = {"row blocks": conv.batch * blocks, "last rows": conv.batch * others}
        sums = each(each(down, {"": 1, "quads": up(results, 4)}), {"": 1, "sums": conv.taps})
        parts = {"parts": up(results, HELIUM_BLOCK_CHANNELS), "vectors": up(results, 16)}
        return sums | each(loops, parts)
    across: Counts = {"": 1, "fours": results // 4, "others": results % 4}
    if conv.route in (Route.DEPTHWISE_GENERAL, Route.DEPTHWISE_BY_FOUR):
        across = {"": 1, "inputs": conv.channels, "results": results}
    loops["odd taps"] = loops["pixels"] * (conv.taps % 2)
    return each(loops, across)


def _vector_products(call: KernelCall, rows: int, columns: int, depth: int) -> Counts:
    across = {"": 1, "columns": columns, **{f"past {size}": columns % size for size in (2, 3, 4)}}
    across |= {f"by {size}": columns // size for size in (2, 3, 4)}
    return each(each({"rows": rows}, across), _depth(call.chip.core, depth))


def _linear(call: KernelCall) -> Work:
    columns, depth = call.tensor(1).shape
    return Work("", _vector_products(call, elements(call.output) // columns, columns, depth))


def _matrix_product(call: KernelCall) -> Work:
    batch, rows, depth = call.input.shape
    columns = call.output.shape[-1]
    sums = runs("sums", batch * columns, depth) | {"matrices": batch}
    return Work("", _vector_products(call, batch * rows, columns, depth) | sums)


def _pool(call: KernelCall) -> Work:
    (batch, channels, *sizes), results = nchw(call, call.input), nchw(call, call.output)[2:]
    kernel, stride, padding = ((call.integers(at) * 2)[:2] for at in (1, 2, 3))
    axes = zip(sizes, results, kernel, stride or kernel, padding, (1, 1), (0, 0), strict=True)
    loops = each({"": batch}, windows(*map(Axis._make, axes)))
    used = {name: loops[name] for name in ("pixels", "rows", "taps")}
    return Work("", {"lines": loops["lines"]} | each(used, runs("channels", 1, channels)))


def _pair(call: KernelCall) -> Work:
    """The smaller operand is one value for each channel, and is taken again for each pixel."""
    count = elements(call.output)
    length = min(elements(one) for one in call.tensors if elements(one))
    return Work("", runs("passes", count / length, length))


def _extreme(call: KernelCall) -> Work:
    count, first, second = elements(call.output), call.tensor(0), call.tensor(1)
    if first.shape == second.shape or min(elements(first), elements(second)) == 1:
        return Work(
            "whole" if first.shape == second.shape else "with a scalar", runs("all", 1, count)
        )
    return Work("broadcast", runs("rows", count / (last := _innermost(call.output)), last))


def _softmax(call: KernelCall) -> Work:
    length = call.input.shape[-1]
    return Work("", runs("rows", elements(call.input) / length, length))


def _transpose(call: KernelCall) -> Work:
    order, shape = call.integers(1), call.input.shape
    way = "".join(map(str, order))
    way = way if way in ("10", "021", "0132", "0213") else "any"
    counts: Counts = {f"dimension {at}": math.prod(shape[: at + 1]) for at in range(len(shape) - 1)}
    inner = runs("rows", math.prod(shape[:-1]), shape[-1])
    return Work(way, counts | inner | runs("columns", math.prod(shape) / shape[-2], shape[-2]))


def _pad(call: KernelCall) -> Work:
    given, padded = (_in_memory(one) for one in (call.input, call.output))
    way = "pixels" if given[-1] == padded[-1] else "channels"
    length = math.prod(given[-2 if way == "pixels" else -1 :])
    added = elements(call.output) - elements(call.input)
    counts = runs("copies", elements(call.input) / length, length)
    return Work(way, counts | {"fills": added, "lines": math.prod(padded[:-2])})


def _each_element(call: KernelCall) -> Work:
    count = elements(call.output)
    counts = runs("all", 1, count) | {"past a vector": count % 16}
    return Work("" if "int16" not in (call.input.dtype, call.output.dtype) else "int16", counts)


def _in_memory(spec: TensorSpec) -> list[int]:
    return [spec.shape[dim] for dim in spec.dim_order]


def _innermost(spec: TensorSpec) -> int:
    return _in_memory(spec)[-1]


_KERNELS: dict[str, Callable[[KernelCall], Work]] = {
    **dict.fromkeys(("quantize_per_tensor", "dequantize_per_tensor"), _each_element),
    **dict.fromkeys(("quantized_activation", "quantized_div"), _each_element),
    **dict.fromkeys(("quantized_add", "quantized_mul"), _pair),
    **dict.fromkeys(("minimum", "maximum"), _extreme),
    **dict.fromkeys(("quantized_avg_pool2d", "quantized_max_pool2d"), _pool),
    **{f"quantized_{kind}conv2d": _convolution for kind in ("", "depthwise_", "transpose_")},
    "quantized_linear": _linear,
    "quantized_batch_matmul": _matrix_product,
    "softmax": _softmax,
    "transpose": _transpose,
    "pad": _pad,
}
