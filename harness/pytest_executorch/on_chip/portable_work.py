"""The loops of ExecuTorch's portable kernels."""

import math
from collections.abc import Callable

from ..pte.method import TensorSpec, ValueList
from ..rules.kernels.call import KernelCall
from ..rules.kernels.geometry import Axis
from ..rules.kernels.orders import is_plain
from .work import Counts, Work, each, elements, runs, windows


def portable_work(call: KernelCall) -> Work:
    """Most visit each element once, and find its place anew if a tensor is broadcast."""
    way, counts = _KERNELS.get(call.operator.partition("::")[2], _each_element)(call)
    kind = "float" if call.tensors[0].is_float else "integer"
    return Work(f"{call.operator} {kind} {way}".strip(), counts)


def any_work(call: KernelCall) -> Counts:
    """For an operator of which nothing more is known."""
    return {"elements": max(map(elements, call.tensors), default=0)}


def _operands(call: KernelCall) -> list[TensorSpec]:
    values = (call.method.values[at] for at in call.method.operands(call.instruction))
    return [value for value in values if isinstance(value, TensorSpec)]


def _visits(call: KernelCall) -> Counts:
    result = call.results[0]
    count, rank = elements(result), len(result.shape)
    rows = math.prod(result.shape[:-1])
    return {"results": count, "places": count * rank, "rows": rows, "rank": rank}


def _each_element(call: KernelCall) -> Work:
    operands, count = _operands(call), elements(call.results[0])
    is_broadcast = any(elements(one) != count for one in operands)
    is_mixed = len({one.dtype for one in operands if one.dtype != "bool"}) > 1
    way = "mixed" if is_mixed else "broadcast" if is_broadcast else ""
    return Work(f"{len(operands)} {way}".strip(), _visits(call))


def _copy(call: KernelCall) -> Work:
    return Work("", runs("bytes", 1, call.output.nbytes))


def _reordering(call: KernelCall) -> Work:
    is_kept = call.input.dim_order == call.output.dim_order
    return Work("kept" if is_kept else "", _visits(call) | runs("bytes", 1, call.output.nbytes))


def _permute(call: KernelCall) -> Work:
    return Work("", _visits(call) | {"planes": math.prod(call.output.shape[:-2])})


def _copies(count: float, size: float) -> Counts:
    """Memory is copied by words only where both ends are aligned."""
    return {"copies": count, "aligned bytes" if size % 4 == 0 else "bytes": count * size}


def _cat(call: KernelCall) -> Work:
    result, pieces = call.output, len(call.tensor_list(0))
    outer = math.prod(result.shape[: call.integer(1) % len(result.shape)])
    return Work("", {"pieces": pieces} | _copies(outer * pieces, result.nbytes / outer / pieces))


def _slice(call: KernelCall) -> Work:
    result, dim = call.output, call.integer(1) % len(call.input.shape)
    outer = math.prod(result.shape[:dim])
    is_stepped = call.operator == "aten::slice_copy" and call.integer(4) > 1
    rows = outer * (1 if call.operator == "aten::select_copy" else result.shape[dim])
    counts = _copies(rows, result.nbytes / rows) | {"outer": outer}
    return Work("stepped" * is_stepped, counts)


def _split(call: KernelCall) -> Work:
    rows = math.prod(call.input.shape[: call.integer(2)]) * len(call.results)
    return Work("", {"results": elements(call.input), "pieces": len(call.results), "rows": rows})


def _pad(call: KernelCall) -> Work:
    given, amounts = call.input, call.integers(1)
    last = max((len(given.shape) - 1 - at // 2 for at, one in enumerate(amounts) if one), default=0)
    rows = math.prod(given.shape[:last])
    added = elements(call.output) - elements(given)
    outer = sum(math.prod(given.shape[:dim]) for dim in range(last))
    return Work("", _copies(rows, given.nbytes / rows) | {"fills": added, "outer": outer})


def _reduction(call: KernelCall) -> Work:
    given, count = call.input, elements(call.results[0])
    rank, terms = len(given.shape), elements(given)
    dims = call.integers(1) if isinstance(call.argument(1), ValueList) else []
    is_last = [dim % rank for dim in dims] == [rank - 1] and is_plain(given)
    counts: Counts = {
        "results": count,
        "terms": terms,
        "places": count * rank,
        "steps": terms * rank,
    }
    return Work("innermost" * is_last, counts)


def _along_a_dimension(call: KernelCall) -> Work:
    count = elements(call.input)
    return Work("", {"rows": count / call.input.shape[call.integer(1)], "terms": count})


def _layer_norm(call: KernelCall) -> Work:
    count = elements(call.input)
    return Work("", {"rows": count / math.prod(call.integers(1)), "terms": count})


def _batch_norm(call: KernelCall) -> Work:
    return Work("", {"rows": math.prod(call.input.shape[:2]), "terms": elements(call.input)})


def _product(call: KernelCall) -> Work:
    left = call.tensor(1 if call.operator == "aten::addmm" else 0)
    return Work("", _visits(call) | {"terms": elements(call.output) * left.shape[-1]})


def _axes(sizes: tuple[int, ...], results: tuple[int, ...], *lists: list[int]) -> list[Axis]:
    """`lists` are the kernel, stride, padding and dilation. A row counts as an image."""
    rows = [(one * 2)[: len(sizes)] for one in lists]
    axes = [Axis._make((*one, 0)) for one in zip(sizes, results, *rows, strict=True)]
    return [Axis(1, 1, 1, 1, 0, 1, 0), *axes][-2:]


def _convolution(call: KernelCall) -> Work:
    given, weight, result = call.input, call.tensor(1), call.output
    is_transposed = bool(call.integer(6))
    sides = (
        (result.shape[2:], given.shape[2:])
        if is_transposed
        else (given.shape[2:], result.shape[2:])
    )
    lists = ([*weight.shape[2:]], *map(call.integers, (3, 4, 5)))
    loops = windows(*_axes(*sides, *lists))
    planes = math.prod(result.shape[:2])
    pairs = given.shape[0] * weight.shape[0] * weight.shape[1]
    counts = each({"pairs": pairs}, loops) | {"planes": planes, "results": elements(result)}
    return Work("transposed" * is_transposed, counts)


def _pool(call: KernelCall) -> Work:
    given, result, kernel = call.input.shape, call.results[0].shape, call.integers(1)
    lists = kernel, call.integers(2) or kernel, call.integers(3), [1]
    loops = windows(*_axes(given[-2:], result[-2:], *lists))
    return Work("", each({"planes": math.prod(given[:-2])}, {"": 1} | loops))


def _resize(call: KernelCall) -> Work:
    batch, _, height, width = call.output.shape
    counts = _visits(call) | {"pixels": batch * height * width}
    return Work("" if is_plain(call.output) else "channels last", counts)


def _named(
    names: str, work: Callable[[KernelCall], Work]
) -> dict[str, Callable[[KernelCall], Work]]:
    return dict.fromkeys(names.split(), work)


_KERNELS = {
    **_named("view_copy squeeze_copy unsqueeze_copy alias_copy clone embedding", _copy),
    **_named("_clone_dim_order _to_dim_order_copy", _reordering),
    **_named("slice_copy select_copy", _slice),
    **_named("split_copy split_with_sizes_copy", _split),
    **_named("mean sum amax amin argmax argmin any", _reduction),
    **_named("_softmax _log_softmax", _along_a_dimension),
    **_named("mm addmm bmm", _product),
    **_named("avg_pool2d max_pool2d_with_indices", _pool),
    **_named("upsample_nearest2d upsample_bilinear2d", _resize),
    **_named("permute_copy as_strided_copy", _permute),
    "cat": _cat,
    "constant_pad_nd": _pad,
    "native_layer_norm": _layer_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "convolution": _convolution,
}
