"""Random calls on ExecuTorch's own libraries: a rule fires exactly where the kernel goes wrong."""

import random

import pytest
import torch
from torch.utils._pytree import tree_map_only

from pytest_executorch.pte.releases import changed_operators
from pytest_executorch.rules.kernels.call import Chip, KernelCall
from pytest_executorch.rules.kernels.geometry import Convolution
from pytest_executorch.rules.kernels.scratch import used_bytes
from tests.firmware.kernels.cases import RECIPES
from tests.firmware.kernels.cases.draw import Draw
from tests.firmware.kernels.effort import EFFORT

from .calls import CHANNELS_LAST, TARGETS, Laid, OneCall, Scratch, codes, convolution, floats

CALLS = 40 * EFFORT


def any_order(draw, rank):
    usual = [tuple(range(rank))] * 2 + [CHANNELS_LAST] * 3 * (rank == 4)
    return draw.pick(*usual, tuple(draw.order(rank)))


def from_recipe(name):
    def drawn(draw, core):
        operator = f"cortex_m::{name}.out"
        arguments = list(RECIPES[operator].arguments(draw))
        if name == "quantized_linear":  # Only Helium takes a kernel sum, and only it needs one.
            sums = torch.full(arguments[1].shape[:1], 500, dtype=torch.int32)
            arguments[1] = codes(*arguments[1].shape)
            arguments[2:6] = [*((None, sums) if core == "Helium" else (sums, None)), 0, 0]
        if name in ("quantized_avg_pool2d", "quantized_batch_matmul"):
            arguments[-1] = Scratch(draw.pick(0, 2, 256, 256, 256))
        if name == "transpose" and arguments[1] == sorted(arguments[1]):
            raise ValueError("a permutation that changes nothing has an edge of its own")
        if name == "pad":
            for amounts in arguments[1:3]:  # A lower rank has no first dimensions to pad.
                amounts[: 4 - arguments[0].dim()] = [0] * (4 - arguments[0].dim())
            arguments[0] = Laid(
                arguments[0],
                CHANNELS_LAST
                if arguments.pop()["layout"] is torch.channels_last
                else tuple(range(arguments[0].dim())),
            )
        arguments = tree_map_only(
            torch.Tensor, lambda one: Laid(one, any_order(draw, one.dim())), arguments
        )
        call = OneCall(operator, arguments)
        call.order = any_order(draw, call.expected()[0].dim())
        return call

    return drawn


def extreme(draw, core):
    shape = draw.shape(1, 5, empty=False)
    pair = [draw.narrowed(shape), draw.pick(shape, draw.narrowed(shape))]
    return OneCall(
        "cortex_m::maximum.out", [codes(*one, seed=len(one) + at) for at, one in enumerate(pair)]
    )


def one_row(draw, core):
    channels, kind = draw.pick((4, "conv2d"), (2, "conv2d"), (1, "depthwise_conv2d"))
    return convolution(
        *(
            (draw.int(1, 2), channels, 1, draw.int(1, 24))
            if channels > 1
            else (1, 1, 1, draw.int(1, 24)),
            5,
        ),
        *((1, draw.int(1, 7)), (1, draw.int(1, 4)), (draw.pick(0, 0, 0, 1), draw.int(0, 5))),
        kind=kind,
    )


def plain(draw, core):
    groups = draw.pick(1, 1, 2)
    return convolution(
        *((draw.int(1, 2), groups * draw.int(1, 5), *draw.ints(2, 1, 6)), groups * draw.int(1, 3)),
        *(draw.ints(2, 1, 3), draw.ints(2, 1, 3), draw.ints(2, 0, 2)),
        dilation=draw.pick((1, 1), draw.ints(2, 1, 2)),
        groups=groups,
        bias=draw.flag(0.8),
    )


def depthwise(draw, core):
    channels = draw.pick(1, 3, 8, 130)
    return convolution(
        *((1, channels, *draw.ints(2, 1, 6)), channels * draw.pick(1, 1, 1, 2, 4)),
        *(draw.ints(2, 1, 3), draw.ints(2, 1, 3), draw.ints(2, 0, 3)),
        kind="depthwise_conv2d",
        dilation=draw.pick((1, 1), (1, 1), draw.ints(2, 1, 2)),
        bias=draw.flag(0.8),
    )


def transposed(draw, core):
    stride = draw.ints(2, 1, 3)
    return convolution(
        *(
            (draw.pick(1, 1, 2), draw.pick(2, 5, 18), draw.int(2, 5), draw.int(1, 5)),
            draw.int(1, 5),
        ),
        *(draw.ints(2, 1, 4), stride, draw.ints(2, 0, 2)),
        kind="transpose_conv2d",
        output_padding=draw.pick((0, 0), (0, 0), [draw.int(0, step - 1) for step in stride]),
    )


def portable(draw, core):
    """Mostly those of which the host has another version, so that no cross-check can tell."""
    shape, order = draw.ints(4, 1, 4), draw.pick(CHANNELS_LAST, CHANNELS_LAST, (0, 1, 2, 3))
    x, other = floats(*shape, order=order), floats(*draw.narrowed(shape), seed=1)
    other = Laid(other.tensor, order if other.tensor.dim() == 4 else other.order)
    name, *rest = draw.pick(
        *(("add.out", other), ("sub.out", other), ("mul.out", other), ("div.out", other)),
        *(("exp.out",), ("gelu.out",), ("elu.out",), ("mul.Scalar_out", 2.0)),
        *((f"{name}.out", draw.int(0, 3), False) for name in ("_softmax", "_log_softmax")),
        ("cumsum.out", draw.int(0, 3), None),
        *(("slice_copy.Tensor_out", draw.int(0, 3), 1, 3, 1), ("amax.out", [draw.int(0, 3)], True)),
        ("upsample_nearest2d.vec_out", [2 * shape[2], 2 * shape[3]], None),
        ("sum.IntList_out", [draw.int(0, 3)], True, None),
        ("native_layer_norm.out", shape[-1:], None, None, 1e-5),
    )
    defaults = {"add.out": [1], "sub.out": [1], "gelu.out": ["none"], "elu.out": [1, 1, 1]}
    return OneCall(f"aten::{name}", [x, *rest, *defaults.get(name, ())], order)


def with_tight_scratch(drawn):
    """Exactly what the kernel is thought to use, or a few bytes less."""

    def tight(draw, core):
        call = drawn(draw, core)
        conv = Convolution.of(KernelCall(call.program().method(), 0, Chip(core, None)))
        size = Scratch(max(0, used_bytes(conv) - draw.pick(0, 0, 8)))
        call.arguments = [size if type(one) is Scratch else one for one in call.arguments]
        return call

    return tight


FAMILIES = {
    **{
        name: from_recipe(name)
        for name in (
            *("quantized_add", "quantized_mul", "quantized_div", "quantized_activation", "maximum"),
            *("quantize_per_tensor", "dequantize_per_tensor", "transpose", "softmax", "pad"),
            *("quantized_linear", "quantized_batch_matmul", "quantized_avg_pool2d"),
            *("quantized_max_pool2d", "quantized_max_pool2d_nhwc"),
        )
    },
    "extreme_broadcast": extreme,
    "portable": portable,
    **{one.__name__: one for one in (one_row, plain, depthwise, transposed)},
    **{
        f"{one.__name__}_scratch": with_tight_scratch(one)
        for one in (one_row, plain, depthwise, transposed)
    },
}


def valid_calls(family, core):
    draw = Draw(random.Random(f"{family} {core}"))
    while True:
        try:
            call = FAMILIES[family](draw, core)
            # Among a few values, a wrong order can come out right by chance.
            is_varied = all(len(one.unique()) > 5 for one in call.expected())
            if is_varied and not changed_operators(call.program().method()):
                yield call
        except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
            continue


def describe(call):
    shown = tree_map_only(
        (Laid, torch.Tensor),
        lambda one: f"{list(one.tensor.shape)}@{one.order}" if isinstance(one, Laid) else "tensor",
        call.arguments,
    )
    return f"{shown} -> {call.order}"


@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
@pytest.mark.parametrize("core", TARGETS)
@pytest.mark.parametrize("family", FAMILIES)
def test_rules_fire_where_the_kernel_goes_wrong(real, family, core):
    if family == "portable" and core != "Helium":
        pytest.skip("the portable kernels are the same on every core")
    harness, differences = real(core), []
    count = CALLS * (5 if family == "portable" else 1)
    for _, call in zip(range(count), valid_calls(family, core), strict=False):
        rules, outcome = call.broken_rules(core), call.outcome(harness)
        if bool(rules) != (outcome != "right"):
            differences.append(f"{outcome}, {[rule.name for rule in rules]}: {describe(call)}")
    assert not differences, "\n".join(differences)
