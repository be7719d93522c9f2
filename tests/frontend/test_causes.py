"""A model that cannot be checked gets a message with the cause, the place and a way out."""

import random

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchao.quantization.pt2e.constant_fold import constant_fold

from models.known_faults import CASES
from pytest_executorch import BuildError, CompileError, ConfigError, CortexMFlow, Harness
from pytest_executorch.firmware import bundled
from pytest_executorch.firmware.executorch.wheel import installed_wheel
from pytest_executorch.firmware.templates import c_name
from pytest_executorch.frontend.compiler import executorch_calls
from pytest_executorch.frontend.compiler.flows import PortableFlow
from pytest_executorch.frontend.compiler.operator_names import require_possible
from pytest_executorch.frontend.options import CompileOptions
from pytest_executorch.pte.explain import KEPT_FOR_INT8
from tests.support import Function, randn

HERE = r"test_causes\.py:\d+"


class Masked(nn.Linear):
    def forward(self, x):
        return functional.linear(x, self.weight * (self.weight.abs() > 0.1), self.bias)


class Either(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, is_left):
        return torch.cond(is_left, lambda v: self.left(v), lambda v: self.right(v), (x,))


@pytest.fixture
def no_quantizing(monkeypatch):
    monkeypatch.setattr(CortexMFlow, "quantizer", None)


@pytest.mark.parametrize(
    ("function", "source"),
    [
        (lambda x: functional.dropout(x, 0.5), r"aten::dropout from module '0'.*self\.training"),
        (lambda x: x + torch.randn_like(x), "aten::randn_like from module '0'"),
    ],
)
@pytest.mark.parametrize("flow", ["cortex-m", "portable"])
def test_a_random_model_is_called_random(corstone, no_quantizing, function, source, flow):
    with pytest.raises(ConfigError, match=f"the model is random.*{source}"):
        corstone.check(nn.Sequential(Function(function)), (randn(32),), flow=flow)


def test_a_draw_that_export_made_a_constant(corstone):
    with pytest.raises(ConfigError, match=r"the model is random.*Python code"):
        corstone.check(Function(lambda x: x * random.random()), (randn(4),), flow="portable")


def test_a_draw_that_changes_nothing_is_no_randomness(corstone):
    def function(x):
        torch.rand_like(x)
        return x.relu() if random.random() < 2 else x

    x = randn(12)
    model = nn.Sequential(nn.Dropout(), Function(function))
    assert torch.equal(corstone.check(model, (x,), flow="portable").outputs, x.relu())


def test_a_computed_weight_and_its_remedy(corstone):
    model, inputs = nn.Sequential(Masked(10, 6)), (randn(3, 10),)
    with pytest.raises(CompileError, match=rf"from module '0' \(Masked\), {HERE}") as caught:
        corstone.check(model, inputs)
    assert "before_quantize=[constant_fold]" in str(caught.value)
    assert constant_fold.__module__ in str(caught.value)
    corstone.check(model, inputs, before_quantize=[constant_fold], float_ops="forbid")


def test_a_channels_last_input_in_the_explicit_layout_and_its_remedy(corstone):
    model, (x,) = CASES["one_channel_nhwc"]()
    with pytest.raises(CompileError, match=r"convolution\.default was not\. Use the") as caught:
        corstone.compile(model, (x,), explicit_layout=True)
    assert "from module '0' (Conv2d)" in str(caught.value)
    assert "x.clone(memory_format=torch.contiguous_format)" in str(caught.value)
    contiguous = x.clone(memory_format=torch.contiguous_format)
    corstone.compile(model, (contiguous,), explicit_layout=True)


def test_errors_in_export_and_calibration_name_the_module(corstone):
    branching = nn.Sequential(nn.ReLU(), Function(lambda x: x if x.sum() > 0 else -x))
    with pytest.raises(CompileError, match=rf"from module '1' \(Function\), {HERE}"):
        corstone.check(branching, (randn(3),))
    table, ids = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4)), torch.tensor([1, 2])
    with pytest.raises(CompileError, match=r"(?s)'calibrate'.*from module '0' \(Embedding\)"):
        corstone.check(table, (ids,), calibration=[(ids + 7,)])


@pytest.mark.parametrize(
    ("build", "inputs", "origin"),
    [
        (lambda: nn.Sequential(nn.LSTM(4, 4)), (randn(1, 1, 4),), r"module '0' \(LSTM\)"),
        (Either, (randn(2, 4), torch.tensor(True)), f"Either.forward, {HERE}"),
    ],
)
def test_a_linear_layer_that_stayed_float_and_its_remedy(advising, build, inputs, origin):
    with pytest.raises(BuildError, match=f"aten::linear.out is from {origin}") as caught:
        advising.check(build(), inputs)
    assert "has no portable, quantized or Cortex-M kernel for aten::linear.out" in str(caught.value)
    assert "Tried for you: " in str(caught.value)
    assert "--target=host" not in str(caught.value)


def test_the_operators_that_the_cortex_m_flow_keeps_whole():
    kept = executorch_calls.cortex_m_edge_compile_config().preserve_ops
    assert set(KEPT_FOR_INT8) <= {operator._schema.name for operator in kept}


def test_an_operator_that_no_runtime_has_gets_no_other_runtime_as_advice(corstone):
    model = nn.Sequential(nn.ReLU(), nn.MaxPool3d(2))
    with pytest.raises(BuildError, match=r"is from module '1' \(MaxPool3d\)") as caught:
        corstone.check(model, (randn(1, 2, 2, 2),), flow="portable")
    assert not any(advice in str(caught.value) for advice in ("--target", "--executorch", "flow="))


def test_a_kernel_that_only_executorch_has(monkeypatch):
    def refusal(*operators):
        with pytest.raises(BuildError) as caught:
            bundled.kernel_sources(operators)
        return str(caught.value)

    ours, theirs = bundled.kernel_files(), installed_wheel().operators
    operator = next(name for name in theirs if c_name(name) not in ours)
    assert "has one: give its libraries with --executorch-sdk, or use --target" in refusal(operator)
    assert "--" not in refusal(operator, "aten::linear.out")
    monkeypatch.setattr(bundled, "kernel_files", dict)
    assert refusal("cortex_m::quantized_add.out").endswith("with --executorch-sdk.")
    monkeypatch.setattr(bundled, "installed", lambda name: None)
    monkeypatch.setattr(bundled, "installed_wheel", None)
    assert "run this where its package is installed" in refusal(operator)


@pytest.mark.parametrize(
    ("build", "shape", "part"),
    [
        (
            lambda: nn.Linear(4200, 4200, device="meta").to_empty(device="cpu"),
            (4200,),
            "its weights",
        ),
        (nn.ReLU, (5_000_000,), "20,000,000 bytes or more for its inputs"),
        (lambda: Function(lambda x: x.repeat(10**8)), (1,), "its outputs"),
        (
            lambda: nn.Sequential(nn.Conv2d(1, 4096, 1), nn.AdaptiveAvgPool2d(1)),
            (1, 1, 99, 99),
            r"the result of module '0' \(Conv2d\)",
        ),
    ],
)
def test_a_model_far_too_large_is_refused_before_quantizing(
    cache_dir, no_quantizing, build, shape, part
):
    small = Harness("nucleo-f446re", launcher="qemu", cache_dir=cache_dir)
    with pytest.raises(BuildError, match=f"does not fit nucleo-f446re.*{part} alone"):
        small.check(build(), (torch.zeros(shape),))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cortexm::quantized_conv2d", "Did you mean 'cortex_m::quantized_conv2d'"),
        ("cortex_m::quantized_add.default", "Write 'cortex_m::quantized_add'"),
        ("EthosuBackend", "Did you mean 'EthosUBackend'"),
        ("aten::conv2d", "lowering replaces it.*Did you mean 'aten::convolution'"),
        ("aten::softmax", "Did you mean 'aten::_softmax'"),
        ("aten::view", "Did you mean 'aten::view_copy'"),
        ("aten::matmul", "This program has: .*cortex_m::quantized_conv2d.out"),
        ("aten::layer_norm", "Did you mean 'aten::native_layer_norm'"),
        ("aten::add.Tensor", "Write 'aten::add'"),
        ("cortex_m::conv2d", "Did you mean 'cortex_m::quantized_conv2d'"),
    ],
)
def test_a_name_that_no_pte_can_hold(corstone, name, message):
    for option, value in [("ops", {name: 0}), ("ops", {name: 1}), ("float_ops", [name])]:
        with pytest.raises(ConfigError, match=f"{option}: .*{message}"):
            corstone.check(*CASES["control_conv_relu"](), **{option: value})


def test_names_that_another_pte_could_hold(conv_program):
    def require(*names, **options):
        require_possible("ops", names, conv_program[0], PortableFlow(), CompileOptions(**options))

    require("aten::linear", "aten::max_pool3d_with_indices.out", "aten::sym_size", "EthosUBackend")
    require("executorch_prim::et_view", "aten::copy_", "cortex_m::softmax")
    keeping = executorch_calls.exir.EdgeCompileConfig(preserve_ops=[torch.ops.aten.matmul.default])
    require("aten::matmul", edge_config=keeping)
    with pytest.raises(ConfigError):
        require("aten::matmul")
