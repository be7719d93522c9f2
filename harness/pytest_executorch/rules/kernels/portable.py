"""Rules about the layouts that ExecuTorch's portable kernels take."""

import math
from collections.abc import Sequence

from ...pte.method import TensorSpec
from . import orders
from .call import KernelCall, Malformed
from .layouts import TO_CONTIGUOUS
from .rule import Effect, Rule, aten

# These compare the dim orders of all their tensors.
_ELEMENTWISE = aten(
    "abs acos acosh add alias_copy amax amin any argmax argmin asin asinh atan atan2 atanh "
    "bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor cat "
    "ceil clamp clone copy cos cosh cumsum detach_copy div elu eq erf exp expm1 flip floor "
    "floor_divide fmod ge gelu glu gt hardtanh isinf isnan le leaky_relu lift_fresh_copy log log10 "
    "log1p log2 _log_softmax logical_and logical_not logical_or logical_xor logit lt masked_fill "
    "maximum minimum mul ne neg permute_copy pow reciprocal relu remainder roll round rsqrt rsub "
    "select_copy select_scatter sigmoid sign sin sinh slice_copy _softmax split_copy "
    "split_with_sizes_copy sqrt sub tan tanh transpose_copy trunc upsample_bilinear2d "
    "upsample_nearest2d where"
)
# These, only those of their input and their result.
_FIRST_AND_LAST = aten("constant_pad_nd convolution fill slice_scatter")
_ONLY_CONTIGUOUS = aten(
    "_adaptive_avg_pool2d addmm as_strided_copy avg_pool2d bmm _cdist_forward diagonal_copy "
    "embedding expand_copy full_like index index_put index_select max mean min mm "
    "_native_batch_norm_legit _native_batch_norm_legit_no_training native_group_norm "
    "native_layer_norm _pdist_forward pixel_shuffle reflection_pad1d reflection_pad2d "
    "reflection_pad3d repeat scatter_add squeeze_copy stack sum t_copy _to_copy tril unbind_copy "
    "unfold_copy view_copy"
)
# Where the dimension stands among the arguments of those that walk along one.
_ALONG = {"cat": 1, "slice_copy": 1, "narrow_copy": 1, "split_copy": 2, "split_with_sizes_copy": 2}
_ALONG |= {"cumsum": 1, "glu": 1, "slice_scatter": 2}
_BROADCASTING = aten(
    "add atan2 bitwise_and bitwise_or bitwise_xor clamp copy div eq floor_divide fmod ge gt le "
    "logical_and logical_or logical_xor lt masked_fill maximum minimum mul ne pow remainder sub "
    "where"
)
# They read their input in any layout, and write their result in a row.
_WRITING_IN_A_ROW = aten("amax amin any argmax argmin permute_copy transpose_copy")
_BLIND_TO_LAYOUT = aten(
    "flip gather pixel_unshuffle replication_pad1d replication_pad2d replication_pad3d scatter"
)


def _describe(call: KernelCall, tensors: Sequence[TensorSpec]) -> str:
    results = call.results
    operands = [one for one in tensors if not any(one is result for result in results)]
    return orders.describe(operands or results, results[0])


def _mixed(call: KernelCall) -> str | None:
    tensors = [call.input, call.output] if call.operator in _FIRST_AND_LAST else call.tensors
    if not call.results or not tensors:
        return None
    for is_in_order in (orders.is_exactly_plain, orders.is_exactly_channels_last):
        if all(map(is_in_order, tensors)):
            return None
    return _describe(call, tensors)


def _not_contiguous(call: KernelCall) -> str | None:
    tensors = [*call.tensor_list(0), *call.results[:1]]
    return None if all(map(orders.is_exactly_plain, tensors)) else _describe(call, tensors)


def _is_refused(call: KernelCall) -> bool:
    return call.operator in (*_ELEMENTWISE, *_FIRST_AND_LAST) and bool(_mixed(call))


def _along(call: KernelCall) -> str | None:
    tensors = [one for one in (*call.tensor_list(0), *call.results) if one.nbytes]
    if all(map(orders.is_plain, tensors)) or _is_refused(call):
        return None
    if len({len(one.shape) for one in tensors}) > 1:
        raise Malformed
    dim = call.integer(_ALONG[call.operator.partition("::")[2]]) % len(tensors[0].shape)
    is_copy = call.operator.endswith("_copy") and len(tensors) == 2
    if is_copy and tensors[0].shape == tensors[1].shape and orders.agree(tensors):
        return None
    return None if orders.is_walked_rightly(tensors, dim) else _describe(call, tensors)


def _softmax(call: KernelCall) -> str | None:
    """It counts the rows by the shape, and steps through them by the dim order."""
    spec = call.input
    if orders.is_exactly_plain(spec) or _mixed(call):
        return None
    dim = call.integer(1) % len(spec.shape)
    outer = spec.dim_order[: spec.dim_order.index(dim)]
    is_right = math.prod(spec.shape[:dim]) == math.prod(spec.shape[one] for one in outer)
    return None if is_right else f"It is along dimension {dim} of a channels-last tensor."


def _padded(call: KernelCall) -> str | None:
    given, made = call.input, call.output
    if _mixed(call) or given.shape[1:] == made.shape[1:] or orders.is_exactly_plain(given):
        return None
    return None if orders.is_plain(given) and orders.is_plain(made) else _describe(call, [given])


def _broadcast(call: KernelCall) -> str | None:
    result = call.output
    if orders.is_plain(result) or _mixed(call):
        return None
    smaller = [list(one.shape) for one in call.tensors if one.shape != result.shape]
    words = f"to a channels-last {list(result.shape)}"
    return f"It broadcasts {smaller[0]} {words}." if smaller else None


def _scrambled(call: KernelCall) -> str | None:
    if call.operator == "aten::unsqueeze_copy":  # A copy of the bytes.
        given, made = (
            [*map(sorted(one).index, one)] for one in map(orders.layout, (call.input, call.output))
        )
        return None if given == made else _describe(call, [call.input])
    read = [] if call.operator in _WRITING_IN_A_ROW else call.tensors
    if all(map(orders.is_plain, (*read, call.output))) or _is_refused(call):
        return None
    return _describe(call, [call.input])


RULES = (
    Rule(
        "portable-mixed-layouts",
        (*_ELEMENTWISE, *_FIRST_AND_LAST),
        Effect.REFUSES,
        when="Its tensors are not all contiguous or all channels-last, as when a channels-last "
        "image meets a number. Sizes of 1 excuse nothing, so a channels-last image of one "
        "channel may fail.",
        way_out="Call `.contiguous()` on the operator's inputs. For an image of one channel, use "
        "`x.clone(memory_format=torch.contiguous_format)`.",
        test=_mixed,
        is_about_layout=True,
    ),
    Rule(
        "portable-contiguous",
        _ONLY_CONTIGUOUS,
        Effect.REFUSES,
        when="The input or the output is not contiguous.",
        way_out=TO_CONTIGUOUS,
        test=_not_contiguous,
        is_about_layout=True,
    ),
    Rule(
        "portable-along",
        aten(" ".join(_ALONG)),
        Effect.MISCOMPUTES,
        when="Its tensors are channels-last, and it works along another dimension than the batch. "
        "From 1.6, `cat` refuses instead.",
        way_out="Call `.contiguous()` on the operator's inputs.",
        test=_along,
        is_about_layout=True,
    ),
    Rule(
        "portable-softmax",
        aten("_softmax _log_softmax"),
        Effect.MISCOMPUTES,
        when="The input is channels-last, and it is along another dimension than the batch. Along "
        "the height or the width, it also writes out of bounds.",
        way_out=TO_CONTIGUOUS,
        test=_softmax,
        is_about_layout=True,
    ),
    Rule(
        "portable-broadcast",
        _BROADCASTING,
        Effect.MISCOMPUTES,
        when="It broadcasts one channels-last tensor against another.",
        way_out="Call `.contiguous()` on the operator's inputs. For one of the shape (1, C, 1, 1), "
        "use `x.clone(memory_format=torch.contiguous_format)`.",
        test=_broadcast,
        is_about_layout=True,
    ),
    Rule(
        "portable-order",
        (*_WRITING_IN_A_ROW, *_BLIND_TO_LAYOUT, *aten("unsqueeze_copy")),
        Effect.MISCOMPUTES,
        when="It moves or reduces a channels-last tensor.",
        way_out=TO_CONTIGUOUS,
        test=_scrambled,
        is_about_layout=True,
    ),
    Rule(
        "portable-pad",
        aten("constant_pad_nd"),
        Effect.MISCOMPUTES,
        when="The input is channels-last.",
        way_out=TO_CONTIGUOUS,
        test=_padded,
        is_about_layout=True,
    ),
)
