"""Faults in ExecuTorch, as strict expected failures, each beside what does work.

A mark names the versions that it holds for. With a later one the case has to pass, so a fault
that outlives a release shows up and its mark is extended.
"""

from functools import partial

import pytest
import torch
from torch import nn

from .known_faults import CASES
from .operators.case import Case, Layer
from .operators.inputs import between, exactly, nhwc

pytestmark = pytest.mark.sample

fails_at = partial(pytest.mark.hil_xfail, executorch="<1.7")
fails_on_1_5_at = partial(pytest.mark.hil_xfail, executorch="<1.6")
CORTEX_M = ["corstone-*", "cortex-*", "mps3-*", "nucleo-*", "nrf*", "pico2"]
with_npu = pytest.mark.hil_targets("corstone-*")


def row(name, *marks, variant=None, **options):
    label = f"{name}-{variant}" if variant else name
    return pytest.param(name, {"flow": "cortex-m", **options}, marks=marks, id=label)


portable = partial(row, variant="portable", flow="portable")
explicit = partial(row, variant="explicit_layout", explicit_layout=True)
ethos_u = partial(row, variant="ethos_u", flow="ethos-u")

float_transpose = fails_at("compile", reason="the layout change before Conv1d gets a float tensor")
dropped_hardtanh = fails_at("lower", reason="an activation that feeds a cat is dropped")
cat_lacks_layout = (
    fails_on_1_5_at("device", reason="aten::cat.out ignores the dim order"),
    fails_at("firmware", executorch="==1.6.*", reason="aten::cat.out refuses the dim order"),
)
batch_of_1_to_8 = ({0: torch.export.Dim("batch", min=1, max=8)},)

FAULTS = [
    row(
        "control_conv_relu",
        variant="channels_last",
        ops={"cortex_m::quantized_conv2d": 1},
        float_ops="forbid",
    ),
    ethos_u("conv_hardtanh_cat", with_npu, dropped_hardtanh),
    ethos_u("conv_hardtanh_cat_1x1", with_npu, dropped_hardtanh, perturb=1),
    ethos_u(
        "conv_relu6_cat",
        with_npu,
        fails_at("audit", reason="relu6 stays float, between two delegates"),
        float_ops="forbid",
    ),
    explicit("relu_conv1d", float_ops="forbid"),
    explicit("tanh_conv1d", float_transpose),
    explicit("tanh_conv1d_view_conv1d", float_transpose),
    explicit("full_like_conv1d", float_transpose),
    row("tanh_conv1d", ops={"aten::convolution": 1}),
    row("tanh_conv1d_view_conv1d", ops={"aten::convolution": 2}),
    row("full_like_conv1d", ops={"aten::convolution": 1}),
    row("sigmoid_relu_conv1d", fails_at("lower", reason="relu clamps at code 0")),
    row("tanh_clamp_conv2d", fails_at("audit", reason="clamp hands float to an int8 kernel")),
    row("conv_silu_inplace_conv", float_ops="forbid"),
    row("attention_sdpa"),
    row(
        "attention_decomposed", fails_on_1_5_at("compile", reason="a matmul mixes int8 with int32")
    ),
    row("transformer_encoder_layer"),
    row("transformer_small", fails_at("compile", reason="unsupported param type")),
    portable("transformer_small"),
    row("nhwc_cat", *cat_lacks_layout),
    portable("nhwc_cat", *cat_lacks_layout),
    row("one_channel_nhwc", float_ops="forbid"),
    portable(
        "one_channel_nhwc",
        fails_on_1_5_at("firmware", reason="the convolution refuses the dim order (0, 2, 1, 3)"),
    ),
    row("maxpool_ceil"),
    row("linear_large_bias", float_ops="forbid"),
    row("gru_small", fails_at("build", reason="aten::linear.out has no portable kernel")),
    portable("gru_small"),
    row("big_activations", pytest.mark.hil_targets("corstone-*", "host"), float_ops="forbid"),
    row("int64_bool_io", fails_at("lower", reason="zeros_like and > 0 ignore the zero point")),
    portable("int64_bool_io"),
    row("nested_outputs"),
    portable("nested_outputs"),
    row("scalar_inputs"),
    portable("scalar_inputs"),
    portable(
        "stateful_accumulator",
        fails_at("device", reason="the buffer's initial value is not stored"),
    ),
    row(
        "dynamic_batch",
        fails_at("audit", targets=CORTEX_M, reason="the int8 kernels never resize a result"),
        dynamic_shapes=batch_of_1_to_8,
    ),
    portable("dynamic_batch", dynamic_shapes=batch_of_1_to_8),
    ethos_u(
        "dynamic_batch",
        with_npu,
        fails_at("audit", reason="nothing with a dynamic shape is delegated"),
        dynamic_shapes=batch_of_1_to_8,
    ),
]


@pytest.mark.parametrize(("name", "options"), FAULTS)
def test_reported_fault(hil, name, options):
    hil.check(*CASES[name](), **options)


@fails_at("device", reason="aten::remainder gives integers the sign of the dividend, as fmod does")
def test_remainder_of_negative_integers(hil):
    case = Case(torch.remainder, (exactly(-7, 7, -9, 8), exactly(3, 3, 4, 5)), {"flow": "portable"})
    hil.check(*case.build(), ops={"aten::remainder": 1}, **case.options)


@fails_at("build", reason="hardswish lowers only after a convolution or linear, and has no kernel")
def test_hardswish_alone(hil):
    case = Case(Layer(nn.Hardswish), (between(-5, 5, 3, 31),), {"flow": "cortex-m"})
    hil.check(*case.build(), **case.options)


# Only a Cortex-M build of ExecuTorch has CMSIS-NN.
@fails_at("device", runtime="executorch", targets=CORTEX_M, reason="CMSIS-NN gives wrong numbers")
def test_padded_and_strided_transposed_convolution(hil):
    layer = Layer(nn.ConvTranspose2d, 3, 2, 4, stride=2, padding=1)
    module, inputs = Case(layer, (nhwc(1, 3, 4, 5),), {}).build()
    hil.check(module, inputs, flow="cortex-m", ops={"cortex_m::quantized_transpose_conv2d": 1})


class Excited(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Conv2d(8, 8, 1)

    def forward(self, x):
        return x * self.gate(nn.functional.adaptive_avg_pool2d(x, 1)).sigmoid()


@pytest.mark.hil_targets("corstone-300*", "corstone-310*")
@fails_at("device", reason="Vela 5.1 gives a convolution of a batch the wrong padding")
@pytest.mark.parametrize(
    "layer",
    [Layer(Excited), Layer(nn.Conv2d, 8, 10, 3, padding=1, groups=2)],
    ids=["table", "groups"],
)
def test_a_batch_that_vela_pads_wrongly(hil, layer):
    hil.check(*Case(layer, (nhwc(2, 8, 5, 5),), {}).build(), flow="ethos-u")
